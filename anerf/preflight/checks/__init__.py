"""Finds the faults that leave every file readable. The checks see images and calibration, never truth."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from jaxtyping import Float

from anerf.capture.config import Check
from anerf.capture.conventions import PoseConvention
from anerf.capture.types import Split, View
from anerf.errors import require
from anerf.findings import Finding
from anerf.preflight.checks.masks import check_masks
from anerf.preflight.checks.pairs import check_pairs
from anerf.preflight.checks.poses import check_poses
from anerf.preflight.checks.rig import check_intrinsics, check_units, working_distance

logger = logging.getLogger(__name__)

_MOST_OUTVOTED = 0.25  # Of the training views.


@dataclass(frozen=True, eq=False)
class Diagnosis:
    views: dict[str, View]  # By labels such as "train/3".
    findings: list[Finding]
    centre: Float[np.ndarray, "3"] | None  # What the cameras face, if they converge.

    @property
    def faults(self) -> list[Finding]:
        """Those that stop training. A correction that is not to be believed only spoils the verdict."""
        return [finding for finding in self.findings if finding.is_fault and not finding.done]

    @property
    def training_views(self) -> list[View]:
        return [view for label, view in self.views.items() if label.startswith("train/")]

    @property
    def can_be_outvoted(self) -> bool:
        """Whether there are faults, all of them in a few training views."""
        culprits = {label for fault in self.faults for label in fault.views or ["all"]}
        is_few = 0 < len(culprits) <= _MOST_OUTVOTED * len(self.training_views)
        return is_few and all(label.startswith("train/") for label in culprits)

    def require_sound(self) -> None:
        """Logs the warnings, and raises the faults."""
        for finding in self.findings:
            if finding not in self.faults:
                logger.warning("%s: %s", "corrected" if finding.done else "warning", finding)
        checks = ",".join(dict.fromkeys(fault.check for fault in self.faults))
        way_on = f"If the capture is right as it is, add {checks} to data.ignore_checks=[...]."
        lines = ["the capture has faults:", *(f"  {fault}" for fault in self.faults), way_on]
        require(not self.faults, "\n".join(lines))


def diagnose(
    splits: Mapping[Split, Sequence[View]],
    convention: PoseConvention,
    ignored: Collection[Check] = (),
    active: bool = True,
    known: Sequence[Finding] = (),
) -> Diagnosis:
    """A check is left out while an earlier fault would mislead it, so that each fault is named once."""
    views = {f"{split}/{view.name}": view for split in splits for view in splits[split]}

    def judged(findings: list[Finding]) -> list[Finding]:
        return [replace(found, is_fault=False) if found.check in ignored else found for found in findings]

    geometry = judged(check_masks(views) + check_intrinsics(views))
    faulty = {label for finding in geometry if finding.check == "masks" for label in finding.views}
    trusted = {label: replace(view, mask=None) if label in faulty else view for label, view in views.items()}
    centre = None
    if not any(finding.is_fault and finding.check == "intrinsics" for finding in geometry):
        aim = check_poses(trusted, convention)
        geometry, centre = geometry + judged(aim.findings), aim.centre
        if centre is not None and not any(finding.is_fault for finding in judged(aim.findings)):
            geometry += judged(check_units(views, working_distance(views, centre), convention, active))
    pairs = [finding for finding in check_pairs(views) if active or finding.check == "dark"]
    return Diagnosis(views, [*known, *judged(pairs), *geometry], centre)


def diagnose_and_outvote(splits: Mapping[Split, Sequence[View]], *settings: Any) -> Diagnosis:
    """`diagnose`, of what is left once a few faulty training views, or just their masks, are taken away."""
    first = diagnose(splits, *settings)
    if not first.can_be_outvoted:
        return first
    views, cured = dict(first.views), []
    for fault in sorted(first.faults, key=lambda fault: fault.check != "masks"):
        of_mask = fault.check == "masks"
        cured.append(replace(fault, is_fault=False, done="mask not used" if of_mask else "left out"))
        for label in views.keys() & set(fault.views):
            if of_mask:
                views[label] = replace(views[label], mask=None)
            else:
                del views[label]
    second = diagnose({**splits, "train": replace(first, views=views).training_views}, *settings)
    return replace(second, findings=[*cured, *second.findings])
