"""The one exception that users are meant to see."""


class AnerfError(Exception):
    """A fault that the user can cure. The message names the file or key, and the cure."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise AnerfError(message)
