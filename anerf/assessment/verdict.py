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
    has_failed, own = _faults(evidence)
    findings = sorted([*own, *earlier], key=lambda finding: not finding.is_fault)
    return "failed" if has_failed else "doubtful" if any(
        one.is_fault for one in findings
    ) else "good", findings


def _faults(evidence: Evidence) -> tuple[bool, list[Finding]]:
    """Whether the run failed, and why or what else is in doubt. What follows from a cause is not repeated."""
    fit = f"the surface explains only {evidence.fit:.0%} of the dots that stand clear of the noise"
    if evidence.parallax < _LEAST_PARALLAX:
        cure = "move the projector further from the camera, or correct data.projector.position"
        return False, [
            Finding(
                "baseline", [], f"the dots hardly move with depth, so nothing confirms the surface: {cure}"
            )
        ]
    if evidence.lit < _LEAST_LIT:
        faint = f"only {evidence.lit:.0%} of the surface shows dots above the noise, so the rest is a guess"
        return False, [
            Finding("pattern", [], f"{faint}: raise the projector's power or the exposure, or dim the room")
        ]
    if not evidence.is_active and (evidence.fit < _POOR_FIT or evidence.error > _MOST_ERROR):
        return False, [
            Finding("passive", [], f"{fit}, as it was trained without them: leave out experiment=passive")
        ]
    if evidence.fit < _POOR_FIT and evidence.steps is not None and evidence.steps < _TRIAL_STEPS:
        return False, [Finding("steps", [], f"{fit}, after {evidence.steps} steps: raise train.steps")]
    if evidence.fit < _FAILED_FIT:
        causes = (
            "check the projector's position, that each pose belongs to its images, that neither the scene "
            "nor the projector's pattern changed between views, and that train.steps is not too few"
        )
        return True, [Finding("fit", [], f"{fit}: {causes}")]
    return False, _doubts(evidence, fit)


def _doubts(evidence: Evidence, fit: str) -> list[Finding]:
    findings = []
    if odd := [
        label
        for label, own in zip(evidence.labels, evidence.view_fits, strict=True)
        if own < evidence.fit / 2
    ]:
        cause = "most dots are not where other views put them, so the pose is wrong or the scene moved"
        findings.append(
            Finding(
                "fit",
                odd,
                f"{cause}: correct it, or leave the view out with data.views",
            )
        )
    elif evidence.fit < _POOR_FIT:
        causes = (
            "check the poses, the lens and the projector's position, and that the object is still and opaque"
        )
        findings.append(Finding("fit", [], f"{fit}: {causes}"))
    if moved := list(compress(evidence.labels, evidence.moved_together)):
        cause = "these poses all needed the same correction, so the object or the stand moved"
        findings.append(
            Finding("moved", moved, f"{cause}: only a rigid motion is undone, so capture it again")
        )
    if evidence.thinly_seen > _MOST_THINLY_SEEN:
        few = f"{evidence.thinly_seen:.0%} of the surface is seen by one or two views, which prove little"
        findings.append(Finding("coverage", [], f"{few}: add views; the report shows where"))
    if evidence.missing > _MOST_MISSING:
        missing = f"{evidence.missing:.0%} of the typical mask has no surface, so a part is missing"
        findings.append(
            Finding(
                "masks", [], f"{missing}: check the masks and data.box; for thin parts, lower data.downscale"
            )
        )
    if evidence.error > _MOST_ERROR and not findings:
        large = f"the expected error is {evidence.error:.1f} times the width of a pixel"
        findings.append(
            Finding("uncertainty", [], f"{large}: the report shows where; add views of those places")
        )
    return findings
