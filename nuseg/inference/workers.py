"""Tiles worked on side by side, so that reading and measuring overlap with the network."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import torch

# Each holds a tile's activations, so more would break the promise of bounded memory.
MOST_WORKERS = 2

OrderedMap = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]


@contextmanager
def ordered_map(tasks: int) -> Iterator[OrderedMap]:
    """A `map` whose workers share out torch's threads, and run only just ahead of its reader."""
    threads = torch.get_num_threads()
    workers = min(MOST_WORKERS, threads, tasks)
    if workers < 2:
        yield map
        return
    pool = ThreadPoolExecutor(workers, "tile", torch.set_num_threads, (threads // workers,))

    def mapped(function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        running: deque[Future[Any]] = deque()
        for item in items:
            running.append(pool.submit(function, item))
            while running and (running[0].done() or len(running) > workers):
                yield running.popleft().result()
        while running:
            yield running.popleft().result()

    try:
        yield mapped
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)  # The workers' setting is also the default of new threads.
