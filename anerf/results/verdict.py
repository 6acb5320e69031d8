"""From what was measured to findings: the likely cause of each, and its cure."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
from jaxtyping import Bool, Float

from anerf.findings import Finding, Verdict
from anerf.results.patches import Predictor
from anerf.results.silhouettes import MASK_SLACK

_FAILED_FIT, _POOR_FIT = 0.5, 0.7
_LEAST_WITH_CONTRAST = 0.25
_MOST_THINLY_SEEN, _MOST_MISSING = 0.3, 0.02
_SOME_LEFT_OUT, _MOST_DAMAGED, _FAILED_DAMAGED = 0.005, 0.04, 0.5
_MOST_OPEN = 0.12
_MOST_ERROR = 1.5  # Pixels.
_MOST_INFLATION = 0.4  # Pixels.
_LEAST_PARALLAX = 2.0  # Pixels.
_TRIAL_STEPS = 200  # A poor fit after fewer says nothing about the capture.

_POOR = "the surface explains only {fit:.0%} of the dots that stand clear of the noise"
_MESSAGES = {
    "baseline": "the dots hardly move with depth, so nothing confirms the surface: "
    "move the projector further from the camera, or correct data.projector.position",
    "pattern": "only {with_contrast:.0%} of the surface shows dots above the noise, so the rest is a guess: "
    "raise the projector's power or the exposure, or dim the room",
    "texture": "the views agree on texture at only {confirmed:.0%} of the surface, so the rest is a guess: "
    "leave out experiment=passive, or give the object more texture",
    "steps": _POOR + ", after {steps} steps: raise train.steps",
    "fit": _POOR + ": check the projector's position, that each pose belongs to its images, that neither "
    "the scene nor the pattern changed between views, and that train.steps is not too few",
    "views": "most patches disagree with the other views, so the pose is wrong or the scene moved: "
    "correct it, or leave the view out with data.views",
    "moved": "these poses all needed the same correction, so the object or the stand moved: "
    "only a rigid motion is undone, so capture it again",
    "coverage": "{thinly_seen:.0%} of the surface is seen by one or two views, which prove little: "
    "add views; the report shows where",
    "orbit": "no view saw one side of the object, so the mesh is open there, and a solid is a guess: "
    "go all the way round it",
    "damage": "{damaged:.0%} of the surface that the cameras saw is left out as unmeasured, or may be over "
    "two pixels out: the report shows where. Spray what is black, shiny or clear, and check train.steps",
    "unmeasured": "{left_out:.1%} of the surface that the cameras saw was not measured, and is left out",
    "masks": "{missing:.0%} of the typical mask has no surface, so a part is missing: "
    "check the masks and data.box; for thin parts, lower data.downscale",
    "size": "the mesh is too {build} all round, by {inflation:.1f} times the width of a pixel, as its "
    "silhouettes show: raise train.steps; if it was fused, choose another extract.fusion.depth",
    "uncertainty": "the expected error is {error:.1f} times the width of a pixel: "
    "the report shows where; add views of those places",
}


@dataclass(frozen=True, eq=False)
class RunStatistics:
    """Shares are from 0 to 1."""

    labels: Sequence[str]
    with_contrast: float  # The share of the patches whose dots or texture stand clear of the noise.
    fit: float  # The share of those that the model explains.
    view_fits: Float[np.ndarray, "views"]  # NaN for a view with too few.
    moved_together: Bool[np.ndarray, "views"]
    thinly_seen: float  # The share of the surface that fewer than three views see.
    missing: float  # The share of the typical mask that has no surface near.
    left_out: float  # The share of the seen surface that nothing measured, and that the mesh lacks.
    far_out: float  # The share of the mesh that may be pixels out, for want of a measurement.
    unmasked: float  # The share of the views.
    open_side: float  # The area of a side that the mesh lacks, over its own.
    too_fat: float  # Pixels by which the mesh's silhouettes lie outside the capture's.
    error: float  # The expected error, in pixels.
    stride: int  # Between a patch's pixels. It is 2 where the pixels are much finer than the dots.
    parallax: float | None  # Pixels by which a learned dot moves between the object's front and its back.
    predictor: Predictor
    steps: int | None  # In which the pattern was learned, if it was.

    @property
    def damaged(self) -> float:
        return self.left_out + self.far_out

    @property
    def is_misfit(self) -> bool:
        return abs(self.too_fat) > _MOST_INFLATION

    @property
    def is_uncertain(self) -> bool:
        """Beyond what a finding on its size accounts for."""
        return self.error - abs(self.too_fat) * self.is_misfit > _MOST_ERROR * self.stride


def judge(run: RunStatistics, earlier: Sequence[Finding]) -> tuple[Verdict, list[Finding]]:
    """`earlier` are those of checks and corrections. Faults come first."""
    missing = _missing_signal(run)
    has_failed = not missing and run.fit < _FAILED_FIT
    # What only follows from one cause is not listed beside it.
    causes = {missing or "fit": []} if missing or has_failed else _faults(run)
    if run.is_misfit:
        causes["size"] = []
    if not (missing or has_failed) and run.damaged * run.unmasked > _FAILED_DAMAGED:  # Masks bound a guess.
        has_failed, causes["damage"] = True, []
    figures = vars(run) | {
        "damaged": run.damaged,
        "confirmed": run.with_contrast * run.fit,
        "build": "fat" if run.too_fat > 0 else "thin",
        "inflation": abs(run.too_fat),
    }
    own = [Finding(name, views, _MESSAGES[name].format(**figures)) for name, views in causes.items()]
    if run.left_out > _SOME_LEFT_OUT and "damage" not in causes:
        own.append(Finding("unmeasured", [], _MESSAGES["unmeasured"].format(**figures), is_fault=False))
    findings = sorted([*own, *earlier], key=lambda finding: not finding.is_fault)
    if has_failed:
        return "failed", findings
    return "doubtful" if any(finding.is_fault for finding in findings) else "good", findings


def _missing_signal(run: RunStatistics) -> str | None:
    """Why the images cannot confirm this run, though its capture may be all that it was meant to be."""
    if run.predictor == "views":
        return "texture" if run.fit < _POOR_FIT or run.is_uncertain else None
    if run.parallax is not None and run.parallax < _LEAST_PARALLAX:
        return "baseline"
    if run.with_contrast < _LEAST_WITH_CONTRAST:
        return "pattern"
    if run.steps is not None and run.steps < _TRIAL_STEPS and run.fit < _POOR_FIT:
        return "steps"
    return None


def _faults(run: RunStatistics) -> dict[str, list[str]]:
    """Each with the views that it concerns, if not all."""
    faults = {}
    for name, chosen in (
        ("views", run.view_fits < run.fit / 2),
        ("moved", run.moved_together),
    ):
        if chosen.any():
            faults[name] = list(compress(run.labels, chosen))
    of_all = {
        "fit": run.fit < _POOR_FIT,
        "coverage": run.thinly_seen > _MOST_THINLY_SEEN,
        "orbit": run.open_side > _MOST_OPEN,
        "masks": run.missing > _MOST_MISSING and run.too_fat > -MASK_SLACK,  # Or its size is the cause.
    }
    faults |= {name: [] for name, holds in of_all.items() if holds}
    if run.damaged > _MOST_DAMAGED and not (faults or run.is_misfit):
        return {"damage": []}
    return faults or ({"uncertainty": []} if run.is_uncertain else {})
