"""Decoding and OpenCV let go of Python's lock, so a capture's images are worked on side by side."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import cv2
from tqdm import tqdm

Item = TypeVar("Item")
Result = TypeVar("Result")


def on_threads(work: Callable[[Item], Result], items: Iterable[Item], doing: str) -> list[Result]:
    items = list(items)
    with ThreadPoolExecutor(min(4, cv2.getNumThreads())) as pool:
        return list(shown(pool.map(work, items), doing, len(items)))


def shown(items: Iterable[Item], doing: str, count: int | None = None) -> Iterator[Item]:
    """With a progress bar. Standard error itself is muted while any thread decodes."""
    with os.fdopen(os.dup(2), "w") as terminal:
        yield from tqdm(items, doing, count, file=terminal, delay=3, mininterval=0.5)


def ahead(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """In order, and only a few items ahead of whoever takes them."""
    threads, begun = min(4, cv2.getNumThreads()), deque[Future[Result]]()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            begun.append(pool.submit(work, item))
            if len(begun) > 2 * (threads - 1):
                yield begun.popleft().result()
        yield from (future.result() for future in begun)
