"""What a check has to say."""

from collections.abc import Sequence
from dataclasses import dataclass

from anerf.capture.config import Check

_MOST_VIEWS_NAMED = 8


@dataclass(frozen=True)
class Finding:
    check: Check
    views: Sequence[str]  # Such as "train/3"; none if it concerns the whole capture.
    message: str  # What is wrong, then the cure.
    is_fault: bool = True

    def __str__(self) -> str:
        named = ", ".join(self.views[:_MOST_VIEWS_NAMED])
        if len(self.views) > _MOST_VIEWS_NAMED:
            named += f" and {len(self.views) - _MOST_VIEWS_NAMED} more"
        return f"[{self.check}] {named or 'all views'}: {self.message}"


def about(check: Check, views: Sequence[str], message: str) -> list[Finding]:
    """One fault for all of `views`, if there are any."""
    return [Finding(check, views, message)] if views else []
