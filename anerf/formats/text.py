"""Text files, however they are encoded."""

import math
from pathlib import Path
from typing import TextIO

from charset_normalizer import from_bytes

_HEAD_BYTES = 1 << 14


def open_text(path: Path) -> TextIO:
    """Unicode as its first lines show it, or else Windows' own."""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    if len(head) == _HEAD_BYTES:
        head = head[: (head.rfind(b"\n") + 1) // 2 * 2]  # Not in the midst of a character.
    found = from_bytes(head, cp_isolation=["utf_8", "utf_16"], threshold=math.inf).best()
    encoding = "cp1252" if found is None else "utf-8-sig" if found.encoding == "utf_8" else found.encoding
    return path.open(encoding=encoding, errors="replace")
