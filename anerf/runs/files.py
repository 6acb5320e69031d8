"""Writing files so that a crash never leaves half of one, and telling files apart."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def content_hash(path: Path) -> str:
    with path.open("rb") as file:
        return f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}"


def short_hash(values: object, digits: int = 8) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:digits]


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yields a sibling path, with the same suffix, that becomes `path` if the block succeeds."""
    partial = path.with_name(f".partial-{path.name}")
    try:
        yield partial
        with partial.open("r+b") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
