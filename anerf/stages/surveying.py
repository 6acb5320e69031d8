"""Corrects a new run's capture, and measures its scene."""

import logging
from collections.abc import Sequence
from dataclasses import fields, replace

import numpy as np
import torch

from anerf.capture.refined import read_calibration
from anerf.capture.types import View
from anerf.geometry.bounds import Bounds
from anerf.geometry.solid import Solid
from anerf.preflight.rig.corrections import Corrections
from anerf.preflight.rig.search import Allowed, find_corrections
from anerf.rendering.scene import Scene
from anerf.stages.config import TrainConfig

logger = logging.getLogger(__name__)


def corrected_survey(
    config: TrainConfig, views: Sequence[View], device: torch.device
) -> tuple[Corrections, Scene]:
    """The scene is that of the corrected views."""
    logger.info("checking the rig, and finding the object")
    surveyed: list[Scene] = []

    def survey(views: Sequence[View], scale: float = 1.0) -> Scene:
        box = config.data.box
        bounds = None if box is None else Bounds.between(*scale * np.reshape(box, (2, 3)))
        return config.method.survey(views, bounds, config.seed, config.backend, device)

    def find_solid(views: Sequence[View]) -> Solid | None:
        surveyed.append(survey(views))
        return surveyed[0].solid

    # What a model is told not to refine is not corrected either.
    refine = getattr(config.model, "refine", None)
    allowed = Allowed(**{part.name: getattr(refine, part.name, True) for part in fields(Allowed)})
    corrections = find_corrections(views, allowed, config.model.active, find_solid)
    if config.data.calibration is not None:
        corrections = replace(corrections, given_focal=read_calibration(config.data.calibration).focal_factor)
    if surveyed and corrections.projector_shift is None:
        return corrections, surveyed[0]
    return corrections, survey(corrections.applied_to(views), corrections.scale)
