"""Which device a job uses, and what it says when that device is too small."""

import logging
import os
import re
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import cache
from pathlib import Path

import torch

from nuseg.errors import NusegError
from nuseg.specs.runs import Recipe

log = logging.getLogger(__name__)


def default_device() -> torch.device:
    gpus = usable_gpus()
    return torch.device("cuda", gpus[0]) if gpus else torch.device("cpu")


@cache
def usable_gpus() -> tuple[int, ...]:
    """The indices of the GPUs that this build of torch runs on. Says why any other is left out."""
    # torch reports a driver that is too old as a warning, and then as no GPU at all.
    with warnings.catch_warnings(record=True) as complaints:
        warnings.simplefilter("always")
        count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    for complaint in () if count else complaints:
        log.warning("Running on the CPU, since torch cannot use the GPU. %s", complaint.message)

    usable, builds = [], torch.cuda.get_arch_list() if count else []
    for index in range(count):
        capability = torch.cuda.get_device_capability(index)
        if torch.version.hip or any(_runs_on(capability, build) for build in builds):
            usable.append(index)
        else:
            log.warning(
                "Not using GPU %d (%s): torch %s has no kernels for its compute capability, %d.%d. "
                "Install a build that has, from https://pytorch.org/get-started/locally/.",
                *(index, torch.cuda.get_device_name(index), torch.__version__, *capability),
            )
    return tuple(usable)


def _runs_on(capability: tuple[int, int], build: str) -> bool:
    """Machine code (`sm_86`) serves later GPUs of its major version, PTX (`compute_86`) all."""
    built_for = divmod(int(re.sub(r"\D", "", build)), 10)
    return capability >= built_for and (
        build.startswith("compute") or capability[0] == built_for[0]
    )


def work_clock(device: torch.device) -> Callable[[], float]:
    """Seconds of work. For one CPU thread, those that other jobs took from it are left out."""
    alone = device.type == "cpu" and torch.get_num_threads() == 1
    return time.process_time if alone else time.monotonic


@contextmanager
def training_device() -> Iterator[torch.device]:
    """The default device or, if NUSEG_GPU_LOCKS names a folder, a GPU that no other job holds."""
    gpus, locks = usable_gpus(), os.environ.get("NUSEG_GPU_LOCKS")
    if not gpus:
        yield torch.device("cpu")
        return
    turn = free_gpu(Path(locks), len(gpus)) if locks else nullcontext(0)
    with turn as place, torch.cuda.device(gpus[place]):
        yield torch.device("cuda", gpus[place])


@contextmanager
def free_gpu(locks: Path, count: int) -> Iterator[int]:
    """Wait for one of `count` GPUs and hold it. The system frees the lock of a killed job."""
    from filelock import FileLock, Timeout

    locks.mkdir(parents=True, exist_ok=True)
    while True:
        for index in range(count):
            lock = FileLock(locks / f"gpu{index}.lock")
            with suppress(Timeout):
                lock.acquire(blocking=False)
            if lock.is_locked:
                try:
                    yield index
                finally:
                    lock.release()
                return
        time.sleep(0.2)


@contextmanager
def memory_advice(recipe: Recipe) -> Iterator[None]:
    """Turn running out of memory into a message that names the settings to change."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        # The CPU allocator has no exception type of its own.
        exhausted = isinstance(error, MemoryError | torch.OutOfMemoryError)
        if not exhausted and "can't allocate memory" not in str(error):
            raise
        raise NusegError(
            f"Out of memory with the recipe's batch of {recipe.batch} and crop of {recipe.crop}. "
            "Lower `crop` or `batch` under `recipes` in config.yaml, or give the job more memory."
        ) from error
