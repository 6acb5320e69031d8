"""What a check, a correction or a verdict has to say about a capture."""

from collections.abc import Sequence
from dataclasses import dataclass

from anerf.errors import first_few


@dataclass(frozen=True)
class Finding:
    check: str  # What it is about, such as "poses".
    views: Sequence[str]  # Such as "train/3"; none if it concerns the whole capture.
    message: str  # What is wrong, then the cure.
    is_fault: bool = True  # False if it does no harm, or has been cured.
    done: str = ""  # What was done about it, such as "left out".

    def __str__(self) -> str:
        done = f" ({self.done})" if self.done else ""
        return f"[{self.check}] {first_few(self.views) or 'all views'}{done}: {self.message}"
