"""The exceptions that users are meant to see."""

from collections.abc import Sequence
from typing import Any

_MOST_NAMED = 8


class AnerfError(Exception):
    """A fault that the user can cure. The message names the file or key, and the cure."""


class FailedRun(AnerfError):
    """A run that finished, and wrote all its files, but whose surface does not explain its capture."""

    EXIT_STATUS = 3

    def __init__(self, message: str, metrics: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.metrics = metrics or {}


def require(condition: object, message: str) -> None:
    if not condition:
        raise AnerfError(message)


def first_few(names: Sequence[str]) -> str:
    """A list of any length, short enough for a message."""
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
