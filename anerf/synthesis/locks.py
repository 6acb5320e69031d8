"""Taking turns with other jobs."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

logger = logging.getLogger(__name__)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Makes `folder`, and waits until no other job is writing in it."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".synth.lock")
    try:
        lock.acquire(timeout=1)
    except Timeout:
        logger.info("waiting for another job that is writing in %s", folder)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
