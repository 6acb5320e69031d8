"""What a check, a correction or a verdict has to say about a capture."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from anerf.errors import FailedRun, first_few

Verdict = Literal["good", "doubtful", "failed"]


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


def verdict_text(metrics: Mapping[str, Any]) -> str:
    """A run's findings, and then its verdict. A run from before there were verdicts says how to get one."""
    if "verdict" not in metrics:
        return "verdict: none yet; `anerf eval run=` gives one"
    verdict = (
        f"verdict: {metrics['verdict']}, with an expected error of {metrics['expected_error_mm']:.2g} mm"
    )
    return "\n".join([*metrics["findings"], verdict])


def unless_failed(metrics: dict[str, Any]) -> dict[str, Any]:
    if metrics.get("verdict") == "failed":
        raise FailedRun(verdict_text(metrics), metrics)
    return metrics


def about(check: str, views: Sequence[str], message: str) -> list[Finding]:
    """One fault for all of `views`, if there are any."""
    return [Finding(check, views, message)] if views else []
