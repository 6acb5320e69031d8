"""Decoding and OpenCV let go of Python's lock, so a capture's images are worked on side by side."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import cv2

Item = TypeVar("Item")
Result = TypeVar("Result")


def on_threads(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    with ThreadPoolExecutor(max_workers=min(4, cv2.getNumThreads())) as pool:
        return list(pool.map(work, items))
