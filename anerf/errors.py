"""The one exception that users are meant to see."""

from collections.abc import Sequence

_MOST_NAMED = 8


class AnerfError(Exception):
    """A fault that the user can cure. The message names the file or key, and the cure."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise AnerfError(message)


def first_few(names: Sequence[str]) -> str:
    """A list of any length, short enough for a message."""
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
