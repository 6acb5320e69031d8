"""Learned corrections to what the capture says about its own rig."""

import numpy as np
import torch
from jaxtyping import Float
from scipy.spatial.transform import Rotation
from torch import Tensor, nn

from anerf.geometry.camera import Camera
from anerf.geometry.rays import RigMotion
from anerf.rendering.scene import Scene


class Calibration(nn.Module):
    """Poses turn about the scene's centre, so that turning and shifting are nearly independent."""

    outwards: Float[Tensor, "views 3"]
    projector_from_camera: Float[Tensor, "3 3"]
    cross_product: Float[Tensor, "3 9"]

    def __init__(self, scene: Scene) -> None:
        super().__init__()
        self.scene, self.distance = scene, scene.camera_distance
        views = len(scene.cameras)
        self.turns = nn.Parameter(torch.zeros(views, 3))
        self.shifts = nn.Parameter(torch.zeros(views, 3))
        self.projector_shift = nn.Parameter(torch.zeros(3))
        self.pattern_slide = nn.Parameter(torch.zeros(2))
        self.log_exposures = nn.Parameter(torch.zeros(views))

        positions = scene.bounds.to_normalised(np.array([camera.position for camera in scene.cameras]))
        outwards = positions - positions.mean(0)
        constants = {
            "outwards": outwards / np.linalg.norm(outwards),
            "projector_from_camera": scene.projectors[0].rotation.T @ scene.cameras[0].rotation,
            "cross_product": np.cross(np.eye(3)[None], np.eye(3)[:, None]).reshape(3, 9),
        }
        for name, array in constants.items():
            self.register_buffer(name, torch.tensor(array, dtype=torch.float32), persistent=False)

    def motion(self) -> RigMotion:
        """Without any motion of all views together: the images cannot tell that from the object's own.

        That holds for a common turn, a common shift, and cameras that all move outwards, which is scale.
        """
        turns, shifts = self.turns - self.turns.mean(0), self.shifts - self.shifts.mean(0)
        shifts = shifts - (shifts * self.outwards).sum() * self.outwards
        cross = (turns @ self.cross_product).view(-1, 3, 3)
        identity = torch.eye(3, device=cross.device)
        return RigMotion(identity + cross + cross @ cross / 2, shifts, self.projector_shift)

    def exposures(self) -> Float[Tensor, "views"]:
        return (self.log_exposures - self.log_exposures.mean()).exp()

    def pattern_alignment(self) -> tuple[Float[Tensor, ""], Float[Tensor, "2"]]:
        """The scale and offset from the projector's (x / z, y / z) to where the pattern is stored.

        They keep the dots still at the object's distance while the projector moves. Otherwise every move
        would shift all dots at once, and the pattern learned so far would hold the projector in place.
        """
        shift = self.projector_from_camera @ self.projector_shift / self.distance
        return 1 - shift[2], shift[:2] + self.pattern_slide

    @torch.no_grad()
    def refined(self) -> list[tuple[Camera, Camera]]:
        """Each training view's camera and projector, in the capture's world."""
        motion, bounds = self.motion(), self.scene.bounds
        rotations = Rotation.from_matrix(motion.rotations.cpu().double().numpy()).as_matrix()
        shifts = bounds.scale * motion.translations.cpu().double().numpy()
        pairs = []
        for camera, projector, rotation, shift in zip(
            self.scene.cameras, self.scene.projectors, rotations, shifts, strict=True
        ):
            moved = np.eye(4)
            moved[:3] = np.column_stack([rotation, bounds.centre + shift - rotation @ bounds.centre])
            pairs.append((camera.moved(moved), self.shifted_projector(camera, projector).moved(moved)))
        return pairs

    def shifted_projector(self, camera: Camera, projector: Camera) -> Camera:
        shift = np.eye(4)
        shift[:3, 3] = camera.rotation @ self.projector_shift.detach().cpu().numpy() * self.scene.bounds.scale
        return projector.moved(shift)
