"""Learned corrections to what the capture says about its own rig."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from jaxtyping import Float
from scipy.spatial.transform import Rotation
from torch import Tensor, nn

from anerf.geometry.camera import Camera
from anerf.geometry.rays import RigMotion
from anerf.geometry.vectors import dot, unit
from anerf.rendering.scene import Scene

TYPICAL_INCIDENCE = 0.8  # The cosine between a surface and the rays that measure it.


@dataclass(frozen=True)
class Mount:
    """Where an emitter sits on the rig."""

    across_baseline: Float[Tensor, "3"]
    along_baseline: Float[Tensor, ""]
    own_shift: Float[Tensor, "3"] | None  # Of a further emitter, within the projector's frame.
    baseline: Float[Tensor, "3"]
    projector_from_camera: Float[Tensor, "3 3"]
    distance: Float[Tensor, ""]
    is_stereo: bool

    def shift(self) -> Float[Tensor, "3"]:
        """The projector's, in two parts: only one along the baseline can be mistaken for a wrong shape."""
        along = unit(self.baseline)
        return self.across_baseline + (self.along_baseline - dot(self.across_baseline, along)) * along

    def alignment(self, inflation: Float[Tensor, ""]) -> tuple[Float[Tensor, ""], Float[Tensor, "2"]]:
        """The scale and offset from the projector's (x / z, y / z) to where the pattern is stored.

        They keep the dots still at the object's distance while the projector moves, or the whole surface
        inflates. Otherwise either would shift all dots at once, and the pattern so far would hold it back.
        """
        shift = self.projector_from_camera @ self.shift()
        shift = (shift if self.own_shift is None else shift + self.own_shift) / self.distance
        if self.is_stereo:  # The dots move opposite ways in the two imagers, and settle it.
            return 1 - shift[2], shift[:2]
        baseline = self.projector_from_camera @ self.baseline
        return 1 - shift[2], shift[:2] + inflation / TYPICAL_INCIDENCE * baseline[:2] / self.distance**2


class Calibration(nn.Module):
    """Poses turn about the scene's centre, so that turning and shifting are nearly independent."""

    distance: Float[Tensor, ""]
    common_shifts: Float[Tensor, "3*views 4"]
    common_readers: Float[Tensor, "4 3*views"]
    projector_from_camera: Float[Tensor, "3 3"]
    baseline: Float[Tensor, "3"]

    def __init__(self, scene: Scene, axial_weight: float) -> None:
        super().__init__()
        self.scene = scene
        # The typical z-depth of the surface, which training measures at its first step.
        self.register_buffer("distance", torch.tensor(scene.camera_distance))
        views = len(scene.cameras)
        self.turns = nn.Parameter(torch.zeros(views, 3))
        self.shifts = nn.Parameter(torch.zeros(views, 3))
        self.across_baseline = nn.Parameter(torch.zeros(3))
        self.along_baseline = nn.Parameter(torch.zeros(()))
        further = len(scene.projectors[0].further_emitters)
        self.further_shifts = nn.Parameter(torch.zeros(further, 3)) if further else None
        self.log_exposures = nn.Parameter(torch.zeros(len(scene.imagers)))

        positions = scene.bounds.to_normalised(np.array([camera.position for camera in scene.cameras]))
        common_shifts, common_readers = _common_shifts(positions, axial_weight, not scene.is_tracked)
        constants = {
            "common_shifts": common_shifts,
            "common_readers": common_readers,
            "projector_from_camera": scene.projectors[0].rotation.T @ scene.cameras[0].rotation,
            "baseline": (scene.projectors[0].position - scene.cameras[0].position)
            @ scene.cameras[0].rotation
            / scene.bounds.scale,
        }
        for name, array in constants.items():
            self.register_buffer(name, torch.tensor(array, dtype=torch.float32), persistent=False)

    def motion(self) -> RigMotion:
        """Without any motion of all views together: the images cannot tell that from the object's own.

        That holds for a common turn, a common shift, and cameras that all move outwards, which is scale.
        Only two imagers can tell that, and do so where nothing else has.
        """
        turns, shifts = self.turns - self.turns.mean(0), self.shifts.flatten()
        shifts = torch.addmv(shifts, self.common_shifts, self.common_readers @ shifts, alpha=-1).view(-1, 3)
        if self.scene.right_cameras:  # A view's imagers move as one.
            turns, shifts = torch.cat([turns, turns]), torch.cat([shifts, shifts])
        return RigMotion(turns, shifts, self.mount().shift(), self.further_shifts)

    def mount(self, emitter: int = 0) -> Mount:
        own = self.further_shifts[emitter - 1] if emitter and self.further_shifts is not None else None
        parts = self.across_baseline, self.along_baseline, own, self.baseline, self.projector_from_camera
        return Mount(*parts, self.distance, bool(self.scene.right_cameras))

    def exposures(self) -> Float[Tensor, "imagers"]:
        return (self.log_exposures - self.log_exposures.mean()).exp()

    @torch.no_grad()
    def refined(self, view: int | None, camera: Camera, projector: Camera) -> tuple[Camera, Camera]:
        """A view's camera and projector, in the capture's world. Only a training view's pose moves."""
        motion, bounds = self.motion(), self.scene.bounds
        within_rig, of_rig = np.eye(4), np.eye(4)
        within_rig[:3, 3] = camera.rotation @ motion.projector_shift.detach().cpu().numpy() * bounds.scale
        if view is not None:
            rotation = Rotation.from_matrix(motion.rotations[view].cpu().double().numpy()).as_matrix()
            shift = bounds.scale * motion.translations[view].cpu().numpy()
            of_rig[:3] = np.column_stack([rotation, bounds.centre + shift - rotation @ bounds.centre])
        if self.further_shifts is not None:
            offsets = projector.further_emitters + bounds.scale * self.further_shifts.detach().cpu().numpy()
            projector = replace(projector, further_emitters=offsets.tolist())
        return camera.moved(of_rig), projector.moved(of_rig @ within_rig)


def _common_shifts(
    positions: Float[np.ndarray, "views 3"], axial_weight: float, with_scale: bool
) -> tuple[Float[np.ndarray, "3*views 4"], Float[np.ndarray, "4 3*views"]]:
    """The shifts that only move or scale the world, and what reads their amounts off any shifts.

    Images fix a view's shift across its axis far better than along it, which counts by `axial_weight`.
    """
    axes = positions / np.linalg.norm(positions, axis=1, keepdims=True).clip(min=1e-9)
    shifts = np.concatenate([np.broadcast_to(np.eye(3), (len(axes), 3, 3)), positions[..., None]], 2)
    shifts[..., 3] *= with_scale
    weights = np.eye(3) - (1 - axial_weight) * axes[:, :, None] * axes[:, None]
    shifts, weighted = shifts.reshape(-1, 4), (weights @ shifts).reshape(-1, 4)
    return shifts, np.linalg.pinv(weighted.T @ shifts) @ weighted.T
