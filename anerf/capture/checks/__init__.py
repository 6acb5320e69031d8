"""Finds the faults that leave every file readable. The checks see images and calibration, never truth."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float

from anerf.capture.checks.findings import Finding
from anerf.capture.checks.masks import check_masks
from anerf.capture.checks.pairs import check_pairs
from anerf.capture.checks.poses import check_poses
from anerf.capture.checks.rig import check_intrinsics, check_units, working_distance
from anerf.capture.config import Check
from anerf.capture.conventions import PoseConvention
from anerf.capture.types import Split, View
from anerf.errors import require

logger = logging.getLogger(__name__)

# Not "swapped": that puts the pattern into the off images.
_OF_ON_IMAGES: tuple[Check, ...] = ("pattern", "moved")


@dataclass(frozen=True, eq=False)
class Diagnosis:
    views: dict[str, View]  # By labels such as "train/3".
    findings: list[Finding]
    centre: Float[np.ndarray, "3"] | None  # What the cameras face, if they converge.

    @property
    def faults(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.is_fault]

    def require_sound(self) -> None:
        """Logs the warnings, and raises the faults."""
        for finding in self.findings:
            if not finding.is_fault:
                logger.warning("warning: %s", finding)
        checks = ",".join(dict.fromkeys(fault.check for fault in self.faults))
        way_on = f"If the capture is right as it is, add {checks} to data.ignore_checks=[...]."
        lines = ["the capture has faults:", *(f"  {fault}" for fault in self.faults), way_on]
        require(not self.faults, "\n".join(lines))


def diagnose(
    splits: Mapping[Split, Sequence[View]],
    convention: PoseConvention,
    ignored: Collection[Check] = (),
    needs_on: bool = True,
    known: Sequence[Finding] = (),
) -> Diagnosis:
    """A check is left out while an earlier fault would mislead it, so that each fault is named once."""
    views = {f"{split}/{view.name}": view for split in splits for view in splits[split]}
    ignored = [*ignored, *(() if needs_on else _OF_ON_IMAGES)]

    def judged(findings: list[Finding]) -> list[Finding]:
        return [replace(found, is_fault=False) if found.check in ignored else found for found in findings]

    geometry = judged(check_masks(views) + check_intrinsics(views))
    doubted = {label for finding in geometry if finding.check == "masks" for label in finding.views}
    trusted = {label: replace(view, mask=None) if label in doubted else view for label, view in views.items()}
    centre = None
    if not any(finding.is_fault and finding.check == "intrinsics" for finding in geometry):
        aim = check_poses(trusted, convention)
        geometry, centre = geometry + judged(aim.findings), aim.centre
        if centre is not None and not any(finding.is_fault for finding in judged(aim.findings)):
            geometry += judged(check_units(views, working_distance(views, centre), convention))
    return Diagnosis(views, [*known, *judged(check_pairs(views)), *geometry], centre)
