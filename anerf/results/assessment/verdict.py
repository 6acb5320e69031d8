"""From what was measured to findings: the likely cause of each, and its cure."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
from jaxtyping import Bool, Float

from anerf.findings import Finding, Verdict

_FAILED_FIT, _POOR_FIT = 0.5, 0.7
_LEAST_LIT = 0.25
_MOST_THINLY_SEEN, _MOST_MISSING = 0.3, 0.02
_MOST_ERROR = 1.5  # Pixels.
_LEAST_PARALLAX = 2.0  # Pixels.
_TRIAL_STEPS = 200  # A poor fit after fewer says nothing about the capture.

_POOR = "the surface explains only {fit:.0%} of the dots that stand clear of the noise"
_MESSAGES = {
    "baseline": "the dots hardly move with depth, so nothing confirms the surface: "
    "move the projector further from the camera, or correct data.projector.position",
    "pattern": "only {lit:.0%} of the surface shows dots above the noise, so the rest is a guess: "
    "raise the projector's power or the exposure, or dim the room",
    "passive": _POOR + ", as it was trained without them: leave out experiment=passive",
    "steps": _POOR + ", after {steps} steps: raise train.steps",
    "fit": _POOR + ": check the projector's position, that each pose belongs to its images, that neither "
    "the scene nor the pattern changed between views, and that train.steps is not too few",
    "views": "most dots are not where other views put them, so the pose is wrong or the scene moved: "
    "correct it, or leave the view out with data.views",
    "moved": "these poses all needed the same correction, so the object or the stand moved: "
    "only a rigid motion is undone, so capture it again",
    "coverage": "{thinly_seen:.0%} of the surface is seen by one or two views, which prove little: "
    "add views; the report shows where",
    "masks": "{missing:.0%} of the typical mask has no surface, so a part is missing: "
    "check the masks and data.box; for thin parts, lower data.downscale",
    "uncertainty": "the expected error is {error:.1f} times the width of a pixel: "
    "the report shows where; add views of those places",
}


@dataclass(frozen=True, eq=False)
class Evidence:
    """Shares are from 0 to 1."""

    labels: Sequence[str]
    lit: float  # The share of the patches whose dots stand clear of the noise.
    fit: float  # The share of those that the model explains.
    view_fits: Float[np.ndarray, "views"]  # NaN for a view with too few.
    moved_together: Bool[np.ndarray, "views"]
    thinly_seen: float  # The share of the surface that fewer than three views see.
    missing: float  # The share of the typical mask that has no surface near.
    error: float  # The expected error, in pixels.
    parallax: float  # Pixels by which a dot moves between the front and the back of the object.
    is_active: bool
    steps: int | None  # In which the pattern was learned, if it was.


def judge(evidence: Evidence, earlier: Sequence[Finding]) -> tuple[Verdict, list[Finding]]:
    """`earlier` are those of checks and corrections. Faults come first."""
    excuse = _excuse(evidence)
    has_failed = not excuse and evidence.fit < _FAILED_FIT
    # What only follows from one cause is not listed beside it.
    causes = {excuse or "fit": []} if excuse or has_failed else _doubts(evidence)
    own = [Finding(name, views, _MESSAGES[name].format(**vars(evidence))) for name, views in causes.items()]
    findings = sorted([*own, *earlier], key=lambda finding: not finding.is_fault)
    if has_failed:
        return "failed", findings
    return "doubtful" if any(finding.is_fault for finding in findings) else "good", findings


def _excuse(evidence: Evidence) -> str | None:
    """Why the dots cannot confirm this run, though its capture may be all that it was meant to be."""
    if evidence.parallax < _LEAST_PARALLAX:
        return "baseline"
    if evidence.lit < _LEAST_LIT:
        return "pattern"
    if not evidence.is_active and (evidence.fit < _POOR_FIT or evidence.error > _MOST_ERROR):
        return "passive"
    if evidence.steps is not None and evidence.steps < _TRIAL_STEPS and evidence.fit < _POOR_FIT:
        return "steps"
    return None


def _doubts(evidence: Evidence) -> dict[str, list[str]]:
    """Each with the views that it concerns, if not all."""
    doubts = {}
    for name, chosen in (
        ("views", evidence.view_fits < evidence.fit / 2),
        ("moved", evidence.moved_together),
    ):
        if chosen.any():
            doubts[name] = list(compress(evidence.labels, chosen))
    of_all = {
        "fit": evidence.fit < _POOR_FIT,
        "coverage": evidence.thinly_seen > _MOST_THINLY_SEEN,
        "masks": evidence.missing > _MOST_MISSING,
    }
    doubts |= {name: [] for name, holds in of_all.items() if holds}
    return doubts or ({"uncertainty": []} if evidence.error > _MOST_ERROR else {})
