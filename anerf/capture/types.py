"""What a capture is: on disk, before any image is decoded, and in memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, get_args

import cv2
import numpy as np
from jaxtyping import Bool, Float

from anerf.adjustment.optics import Optics
from anerf.capture.config import Layout, Orientation
from anerf.capture.conventions import PoseConvention
from anerf.capture.distortion import Distortion
from anerf.capture.images import Sensor
from anerf.capture.outlines import outline_distance
from anerf.capture.posing.poses import FoundRig
from anerf.capture.recording.frames import Frames
from anerf.findings import Finding
from anerf.geometry.camera import Camera

Split = Literal["train", "val", "test"]
SPLITS: tuple[Split, ...] = get_args(Split)


@dataclass(frozen=True, eq=False)
class ViewFiles:
    """One view on disk. Camera and projector are at full resolution."""

    name: str
    camera: Camera
    projector: Camera
    on: Path
    off: Path | None  # None if the projector was never off.
    mask: Path | None
    mask_is_depth: bool = False  # Then only object or background is read: the values are truth.
    is_cutout: bool = False  # If its images have alpha, they are laid over black,
    uses_alpha: bool = True  # and that is the mask.
    far_is_background: bool = True  # In such a depth.
    distortion: Distortion | None = None
    sensor: Sensor = field(default_factory=Sensor)
    orientation: Orientation = "upright"
    needs_on: bool = True  # If not, the off image stands in for an on image that cannot be read.
    right: "ViewFiles | None" = None
    projector_is_known: bool = True
    velocity: list[float] | None = None  # Of a recording's frame, as `Optics.imager` takes it.

    @property
    def imagers(self) -> list["ViewFiles"]:
        return [self] if self.right is None else [self, self.right]

    @property
    def images(self) -> list[Path]:
        """On and off, of every imager."""
        return [path for imager in self.imagers for path in (imager.on, imager.off) if path is not None]

    def with_fields(self, **fields: Any) -> "ViewFiles":
        """Changed for every imager."""
        return replace(self, **fields, right=self.right and replace(self.right, **fields))

    def through(self, optics: Optics) -> "ViewFiles":
        """With every imager as it really is."""
        velocity = None if self.velocity is None else np.array(self.velocity)
        right = self.right and replace(
            self.right, camera=optics.imager(self.right.camera, self.camera, velocity)
        )
        return replace(self, camera=optics.imager(self.camera, None, velocity), right=right)

    def at(self, world_from_camera: Float[np.ndarray, "4 4"]) -> "ViewFiles":
        """The whole rig, moved so that this camera has that pose."""
        motion = world_from_camera @ np.linalg.inv(self.camera.world_from_camera)
        return replace(
            self,
            camera=replace(self.camera, world_from_camera=world_from_camera),
            projector=self.projector.moved(motion),
            right=self.right and self.right.at(motion @ self.right.camera.world_from_camera),
        )


@dataclass(frozen=True, eq=False)
class CaptureFiles:
    folder: Path  # Or the recording.
    splits: dict[Split, list[ViewFiles]]  # In natural order; a missing split is empty.
    layout: Layout | Literal["recording"]
    convention: PoseConvention  # How the files' poses were read.
    has_poses: bool = True  # If not, a layout leaves every camera at the origin.
    found: FoundRig | None = None  # If the poses came from the images.
    optics: Optics = field(
        default_factory=Optics
    )  # What was found or given, against the files' own calibration.
    frames: Frames | None = None  # If the views came from a recording.
    findings: Sequence[Finding] = ()  # What reading it left out, and why.

    @property
    def views(self) -> list[ViewFiles]:
        return [view for views in self.splits.values() for view in views]

    def with_each(self, change: Callable[[ViewFiles], ViewFiles]) -> "CaptureFiles":
        return replace(self, splits={split: list(map(change, views)) for split, views in self.splits.items()})

    @property
    def truth(self) -> Path | None:
        path = self.folder / "truth.ply"
        return path if path.exists() else None


@dataclass(frozen=True, eq=False)
class View:
    """One view in memory, through a pinhole camera. Images are linear, and 1 is the sensor's full scale."""

    name: str
    camera: Camera
    projector: Camera
    on: Float[np.ndarray, "height width"]
    off: Float[np.ndarray, "height width"]
    saturated: Bool[np.ndarray, "height width"]  # Some of the on pixel was clipped.
    mask: Float[np.ndarray, "height width"] | None  # The share of each pixel that the object covers.
    valid: Bool[np.ndarray, "height width"] | None = None  # False where undistortion left no data.
    has_off: bool = True  # If not, `off` is black, and `on` holds the room's light too.
    right: "View | None" = None  # The same moment through the rig's second imager, under the same projector.
    projector_is_known: bool = True  # If not, it is put halfway between the imagers, as a guess.

    @property
    def imagers(self) -> list["View"]:
        return [self] if self.right is None else [self, self.right]

    @property
    def room_light(self) -> Float[np.ndarray, "height width"]:
        """The off image. Without one, a guess at it that is fit for rough uses: on, with its dots cut off."""
        if self.has_off:
            return self.off
        return 0.8 * cv2.morphologyEx(self.on, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))

    @cached_property
    def outline_distance(self) -> Float[np.ndarray, "height width"]:
        assert self.mask is not None
        return outline_distance(self.mask)


def imagers_of(views: Sequence[View]) -> list[View]:
    """All the left ones and then all the right ones, as `Scene.imagers` has their cameras."""
    return [*views, *(view.right for view in views if view.right)]
