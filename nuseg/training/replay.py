"""Replays a training step as a CUDA graph: launching its kernels takes longer than running them."""

import gc
import logging
import pickle
import random
import warnings
from collections import Counter
from collections.abc import Callable

import numpy as np
import torch

from nuseg.methods.base import Terms

log = logging.getLogger(__name__)

# Steps run as usual before recording, while cuDNN picks algorithms and Adam makes its state.
REHEARSALS = 3


class Replayer:
    """Calls `update(warming_up)`, through one graph per phase where that gives the same result."""

    def __init__(self, update: Callable[[bool], Terms]) -> None:
        self._update = update
        self._stream = torch.cuda.Stream()
        self._rehearsed: Counter[bool] = Counter()
        self._graphs: dict[bool, tuple[torch.cuda.CUDAGraph, Terms]] = {}
        self.replayable = True

    def __call__(self, phase: bool) -> Terms:
        if not self.replayable:
            return self._update(phase)
        if self._rehearsed[phase] < REHEARSALS:
            return self._rehearse(phase)
        if phase not in self._graphs:
            # Collecting an earlier training's graph in mid-recording would spoil this one.
            gc.collect()
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, stream=self._stream):
                terms = self._update(phase)
            self._graphs = {phase: (graph, terms)}
        graph, terms = self._graphs[phase]
        graph.replay()
        values = torch.stack(list(terms.values()))
        return dict(zip(terms, values, strict=True))

    def _rehearse(self, phase: bool) -> Terms:
        """A real step, watched for what a graph would freeze: host reads and host randomness."""
        self._rehearsed[phase] += 1
        before = _host_random_state()
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            torch.cuda.set_sync_debug_mode("warn")
            try:
                terms = self._update(phase)
            finally:
                torch.cuda.set_sync_debug_mode("default")
        torch.cuda.current_stream().wait_stream(self._stream)

        waits = [w for w in caught if "called a synchronizing" in str(w.message)]
        if self._rehearsed[phase] == REHEARSALS and (waits or before != _host_random_state()):
            self.replayable = False
            cause = (
                f"waits for the GPU at {waits[0].filename}:{waits[0].lineno}"
                if waits
                else "draws random numbers on the CPU"
            )
            log.info("Training without a CUDA graph, since the method's step %s.", cause)
        return terms


def _host_random_state() -> bytes:
    numpy_state = np.random.get_state()  # noqa: NPY002
    return pickle.dumps((random.getstate(), numpy_state, torch.get_rng_state().numpy()))
