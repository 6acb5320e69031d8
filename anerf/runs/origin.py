"""What a run records of what made it, in its checkpoint and its metrics."""

from pathlib import Path
from typing import TypedDict

from anerf.errors import require

UNRECORDED = "0.1.0"  # The only release whose runs have no origin.


class Origin(TypedDict):
    model: str  # Its config's class, for people to read.
    source: (
        str | None
    )  # A hash of that class's name and files. None for a stock model, which upgrades may change.
    anerf: list[str]  # Each version of the package's code that worked on the run.
    capture: str  # A hash of its images, masks and cameras.


def continued(earlier: Origin | None, now: Origin) -> Origin:
    versions = earlier["anerf"] if earlier else [UNRECORDED]
    return {**now, "anerf": list(dict.fromkeys(versions + now["anerf"]))}


def require_same_model(run: Path, earlier: Origin, now: Origin) -> None:
    other = "before it was edited" if earlier["model"] == now["model"] else f"not of {now['model']}"
    require(
        earlier["source"] == now["source"],
        f"{run} holds a run of {earlier['model']}, {other}: give another out=",
    )


def require_same_capture(run: Path, is_same: bool, capture: Path | None) -> None:
    require(is_same, f"{run} holds a run on other images or poses than {capture}: give another out=")
