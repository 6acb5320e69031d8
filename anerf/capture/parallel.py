"""Decoding and OpenCV let go of Python's lock, so a capture's images are worked on side by side."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import cv2
from tqdm import tqdm

Item = TypeVar("Item")
Result = TypeVar("Result")


def on_threads(work: Callable[[Item], Result], items: Iterable[Item], doing: str) -> list[Result]:
    items = list(items)
    with (
        os.fdopen(os.dup(2), "w") as terminal,  # Standard error itself is muted while any thread decodes.
        ThreadPoolExecutor(max_workers=min(4, cv2.getNumThreads())) as pool,
    ):
        return list(tqdm(pool.map(work, items), doing, len(items), file=terminal, delay=3, mininterval=0.5))
