"""This process's cores and memory, and where its time goes."""

import ctypes
import gc
import os
import platform
import resource
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

_WINDOW = 0.2  # Seconds. The system counts in hundredths.


class Stopwatch:
    """Seconds spent in each named part of a job."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}

    @contextmanager
    def __call__(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[name] = self.seconds.get(name, 0.0) + time.perf_counter() - start


@contextmanager
def lasting_imports() -> Iterator[None]:
    """Libraries make a million lasting objects. Searching them for garbage, then and later, takes seconds."""
    modules, was_enabled = len(sys.modules), gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if len(sys.modules) > modules:
            gc.freeze()
        if was_enabled:
            gc.enable()


def available_cores() -> list[int]:
    has_affinity = hasattr(os, "sched_getaffinity")
    return sorted(os.sched_getaffinity(0) if has_affinity else range(os.cpu_count() or 1))


class FreeCores:
    """How many of this process's cores other processes have lately left alone."""

    def __init__(self) -> None:
        self._count, self._last = len(available_cores()), self._look()

    def __call__(self) -> int:
        if time.monotonic() - self._last[0] > _WINDOW:
            (then, taken_then), (now, taken) = self._last, (self._look())
            self._count = max(round(len(available_cores()) - (taken - taken_then) / (now - then)), 1)
            self._last = now, taken
        return self._count

    @staticmethod
    def _look() -> tuple[float, float]:
        """The time, and the seconds that others have taken of these cores."""
        cores = set(available_cores())
        own = [times for core, times in enumerate(psutil.cpu_times(percpu=True)) if core in cores]
        return time.monotonic(), sum(one.user + one.nice + one.system for one in own) - time.process_time()


def peak_memory_gb() -> float:
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9
    # Linux's ru_maxrss starts from that of the process that launched this one.
    kibibytes = Path("/proc/self/status").read_bytes().split(b"VmHWM:")[1].split()[0]
    return int(kibibytes) * 1024 / 1e9


def usable_memory() -> int:
    """Bytes that this process may still take: of the machine, of its container, and under `ulimit -v`."""
    used = psutil.Process().memory_info()
    room = [psutil.virtual_memory().available + psutil.swap_memory().free]
    if (limit := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
        room.append(limit - used.vms)
    with suppress(OSError, ValueError):  # There is no such file, or it says "max".
        room.append(int(Path("/sys/fs/cgroup/memory.max").read_bytes()) - used.rss)
    return min(room)


def prepare_for_torch() -> None:
    """Torch and NumPy read these once, as they load. What the user has set stays."""
    # By default OpenMP's threads spin for milliseconds, and a run beside other work takes ten times as long.
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    # NumPy's matrices are small here, and its idle threads would spin beside torch's.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if Path("/sys/kernel/mm/transparent_hugepage").exists():
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # Grids are read at random, and miss the TLB.


def reuse_freed_memory() -> None:
    """By default glibc returns every large temporary to the system, and each step then pays page faults."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold, most_arenas = -1, -3, -8
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 512 << 20)
        libc.mallopt(mmap_threshold, 256 << 20)
        libc.mallopt(most_arenas, 1)  # Or what one thread frees would be lost to the others.
