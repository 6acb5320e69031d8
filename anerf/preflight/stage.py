"""The preflight, whole: the checks, then the rig, then the first shape. `check` and `train` both run this."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np

from anerf.capture.config import DataConfig
from anerf.capture.fingerprint import views_digest
from anerf.capture.reading import load_views
from anerf.capture.selection import select_views
from anerf.capture.types import CaptureFiles, Split, View
from anerf.errors import require
from anerf.findings import Finding
from anerf.geometry.solid import Solid
from anerf.kernels import Backend
from anerf.preflight.checks import Diagnosis, diagnose_and_outvote
from anerf.preflight.rig.corrections import Corrections, Refinement
from anerf.preflight.rig.search import find_corrections
from anerf.preflight.shape.sources import first_shape

logger = logging.getLogger(__name__)

_VIEWS_METERED = 24
_SOME_CLIPPED, _MOST_CLIPPED = 0.1, 0.3  # Of the object's pixels: worth a note, and a fault.


@dataclass(frozen=True, eq=False)
class LoadedCapture:
    files: CaptureFiles
    splits: dict[Split, list[View]]  # Of the training views, those that were chosen.
    data: DataConfig
    active: bool
    digest: str  # Of those training views, so that a run never resumes on others.

    @classmethod
    def of(cls, files: CaptureFiles, data: DataConfig, active: bool) -> Self:
        chosen = {**files.splits, "train": select_views(files.splits["train"], data.views)}
        splits = {split: load_views(views, data.downscale) for split, views in chosen.items()}
        given = splits if active else {split: [*map(_passive, views)] for split, views in splits.items()}
        return cls(files, given, data, active, views_digest(splits["train"]))

    def diagnosis(self) -> Diagnosis:
        settings = self.files.convention, self.data.ignore_checks, self.active, self.files.findings
        return diagnose_and_outvote(self.splits, *settings)


@dataclass(frozen=True, eq=False)
class Preflight:
    corrections: Corrections  # With every finding, and the views and masks that are not to be used.
    solid: Solid  # The first shape, of the corrected views.


def run_preflight(
    capture: LoadedCapture,
    refine: Refinement,
    backend: Backend = "numba",
    show: Callable[[Diagnosis], None] = lambda _: None,
) -> Preflight:
    """Raises if the capture cannot be trained on. Before that, `show` is given what the checks say."""
    diagnosis, data, active = capture.diagnosis(), capture.data, capture.active
    show(diagnosis)
    diagnosis.require_sound()
    logger.info("checking the rig, and finding the object")
    views = diagnosis.training_views

    @cache
    def shape_of(views: tuple[View, ...], scale: float) -> Solid:
        return first_shape(views, data.bounds(scale), active, backend)

    rig = capture.files.found
    found = find_corrections(
        views,
        refine,
        active,
        lambda views: shape_of(tuple(views), 1.0),
        bool(rig),
        data.projector.further_emitters is None,
    )
    corrections = with_checks(found, diagnosis, capture.splits["train"])
    size_doubt = rig.size_doubt if rig else found.size_doubt
    corrections = replace(corrections, given_optics=capture.files.optics, size_doubt=size_doubt)
    views = found.applied_to(views)
    solid = shape_of(tuple(views), found.scale)
    some = views[:: len(views) // _VIEWS_METERED + 1]
    regions = [solid.silhouette(view.camera) if view.mask is None else view.mask >= 0.5 for view in some]
    require(
        any(view.on[region].any() for view, region in zip(some, regions, strict=True)),
        "the images are black where the object is: capture it with a longer exposure",
    )
    clipped = np.concatenate(
        [view.saturated[region] for view, region in zip(some, regions, strict=True)]
    ).mean()
    if clipped > _SOME_CLIPPED:
        message = f"{clipped:.0%} of the object is saturated, and tells no depth: lower the exposure or gain"
        finding = Finding("exposure", [], message, is_fault=bool(clipped > _MOST_CLIPPED))
        logger.warning("warning: %s", finding)
        corrections = replace(corrections, findings=[*corrections.findings, finding])
    return Preflight(corrections, solid)


def with_checks(corrections: Corrections, diagnosis: Diagnosis, given: Sequence[View]) -> Corrections:
    """With what the checks found in the `given` training views, and took away from them."""
    masks = {view.name: view.mask for view in diagnosis.training_views}
    unmasked = [view.name for view in given if masks.get(view.name, view.mask) is not view.mask]
    return replace(
        corrections,
        is_checked=True,
        findings=[*diagnosis.findings, *corrections.findings],
        unmasked=[*unmasked, *corrections.unmasked],
        left_out=[*(view.name for view in given if view.name not in masks), *corrections.left_out],
    )


def _passive(view: View) -> View:
    """All that a passive run is given: the off images stand in for the on images."""
    right = view.right and _passive(view.right)
    return replace(view, on=view.off, saturated=np.zeros_like(view.saturated), right=right)
