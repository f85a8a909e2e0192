"""How work is spread over threads and processes."""

import collections
import ctypes
import os
import platform
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import joblib

_MXFAST, _TRIM_THRESHOLD, _MMAP_MAX, _ARENA_MAX = 1, -1, -4, -8  # from glibc's malloc.h


def read_ahead[T, R](function: Callable[[T], R], items: Iterable[T], depth: int = 0) -> Iterator[R]:
    """`map` on a thread for each core, which runs `depth` items, or two a core, ahead of whoever takes the results."""
    pending, cores = collections.deque[Future[R]](), joblib.cpu_count()
    with ThreadPoolExecutor(cores) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > (depth or 2 * cores):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def keep_freed_memory() -> None:
    """A training step frees large arrays and asks for them again. glibc would have the kernel zero them every time."""
    if platform.libc_ver()[0] == "glibc":
        # Without fast bins, fewer scraps lie between freed arrays and keep them from merging.
        for setting, value in ((_TRIM_THRESHOLD, 2**31 - 1), (_MMAP_MAX, 0), (_ARENA_MAX, 1), (_MXFAST, 0)):
            ctypes.CDLL(None).mallopt(setting, value)


def return_freed_memory() -> None:
    """Between stages, so that a child process can have it."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def end_with_parent() -> None:
    """Call it in a worker. Without it, one whose parent is killed goes on working, or waits for more work."""

    def watch(parent: int) -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, args=(os.getppid(),), daemon=True).start()
