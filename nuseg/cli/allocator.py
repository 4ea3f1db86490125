"""How the command manages its memory. The library sets neither the allocator nor the collector."""

import ctypes
import gc
import platform

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8


def keep_freed_memory() -> None:
    """From now on, have glibc keep freed memory for the next array. Elsewhere, do nothing.

    By default it hands each large array back to the system, and a network on a CPU then spends
    much of its time in page faults.
    """
    if platform.libc_ver()[0] != "glibc":
        return
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_MMAP_MAX, 0)
    mallopt(_M_TRIM_THRESHOLD, 2**30)
    # A thread's own arena would still hand back whatever exceeds 64 MB.
    mallopt(_M_ARENA_MAX, 1)


def collect_garbage_seldom() -> None:
    """By default Python searches torch's modules many times over while it imports them.

    The search at exit must stay, or Triton prints pages about leaked objects.
    """
    gc.set_threshold(100_000)
