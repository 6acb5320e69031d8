"""Shares one machine among a sweep's jobs: each takes a GPU, or a group of cores, for as long as it runs."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from anerf.runs.process import available_cores

_USUAL_CORES = 4  # More hardly speed a run up, and fewer would mean more runs in memory.


@dataclass(frozen=True)
class Slot:
    """Left empty, it is whatever this process has."""

    cores: tuple[int, ...] = ()
    gpu: str | None = None

    def environment(self) -> dict[str, str]:
        threads = {"OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"} if self.cores else ()
        gpu = {} if self.gpu is None else {"CUDA_VISIBLE_DEVICES": self.gpu}
        return dict.fromkeys(threads, str(len(self.cores))) | gpu

    def confine(self) -> None:
        """Keeps this process, and every library's threads, on the slot's cores."""
        if self.cores and hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(0, self.cores)


def divide_machine(gpus: int, jobs: int | None, threads: int | None) -> list[Slot]:
    """As many slots as `jobs`; or else one for each GPU, or for each group of `threads` cores."""
    cores = available_cores()
    count = jobs or gpus or max(1, len(cores) // (threads or _USUAL_CORES))
    size = min(threads or max(1, len(cores) // count), len(cores))
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = visible.split(",")[:gpus] if visible else [str(index) for index in range(gpus)]
    return [
        Slot(
            tuple(cores[(index * size + offset) % len(cores)] for offset in range(size)),
            names[index % gpus] if gpus else None,
        )
        for index in range(count)
    ]


@contextmanager
def free_slot(slots: Sequence[Slot], locks: Path) -> Iterator[Slot]:
    """Waits for one. The system frees it if its holder dies. Without any, nothing is shared."""
    if not slots:
        yield Slot()
    while slots:
        for index, slot in enumerate(slots):
            lock = FileLock(locks / f"slot-{index}.lock")
            with suppress(Timeout):
                lock.acquire(blocking=False)
            if lock.is_locked:
                try:
                    yield slot
                finally:
                    lock.release()
                return
        time.sleep(0.5)
