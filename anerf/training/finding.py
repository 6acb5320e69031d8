"""The survey of a model that holds the object alone."""

from collections.abc import Sequence
from functools import partial

import torch

from anerf.capture.types import View
from anerf.geometry.bounds import Bounds
from anerf.kernels import Backend
from anerf.preflight.shape.finding import find_object
from anerf.rendering.scene import Scene
from anerf.training.rough import rough_depths
from anerf.training.survey import survey_scene


def survey_object(
    views: Sequence[View], box: Bounds | None, active: bool, seed: int, backend: Backend, device: torch.device
) -> Scene:
    """Where an imager has no mask, the scene gets the object's rough solid, and its table."""
    needs_solid = any(view.mask is None or view.right for view in views)
    guess = partial(rough_depths, use_flash=active, seed=seed, backend=backend, device=device)
    return survey_scene(views, box, find_object(views, box, active, guess) if needs_solid else None)
