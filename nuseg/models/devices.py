"""Which device a job uses, and what it says when that device is too small."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import torch

from nuseg.errors import NusegError
from nuseg.specs.runs import Recipe


def default_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def work_clock(device: torch.device) -> Callable[[], float]:
    """Seconds of work. For one CPU thread, those that other jobs took from it are left out."""
    alone = device.type == "cpu" and torch.get_num_threads() == 1
    return time.process_time if alone else time.monotonic


@contextmanager
def training_device() -> Iterator[torch.device]:
    """The default device or, if NUSEG_GPU_LOCKS names a folder, a GPU that no other job holds."""
    device = default_device()
    locks = os.environ.get("NUSEG_GPU_LOCKS")
    if device.type == "cuda" and locks:
        with free_gpu(Path(locks), torch.cuda.device_count()) as index, torch.cuda.device(index):
            yield torch.device("cuda", index)
    else:
        yield device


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
