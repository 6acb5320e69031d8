"""A video of a trained model, from a rig that circles it."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import UInt8
from scipy.spatial.transform import Rotation
from tqdm import tqdm

from anerf.errors import require
from anerf.geometry.camera import Camera, look_at
from anerf.geometry.upright import up_from
from anerf.rendering.images import Images, render_images
from anerf.rendering.model import Model
from anerf.reports.pictures import (
    SEQUENTIAL,
    bright_level,
    colours_of,
    lens_around,
    normal_colours,
    to_bytes,
    typical_camera,
)
from anerf.reports.video import captioned_grid, write_video

_GLIMPSES, _GLIMPSE_SIZE = 8, 96  # They fix the framing and the levels, so that the video does not flicker.
_HEADROOM = 1.1


@dataclass(frozen=True)
class OrbitConfig:
    frames: int
    size: int

    def __post_init__(self) -> None:
        require(self.frames >= 2, "orbit.frames must be 2 or more")
        require(64 <= self.size <= 2048, "orbit.size must be from 64 to 2048")


def write_orbit(model: Model, config: OrbitConfig, out: Path) -> None:
    write_video(out, _frames(model, config), 2 * config.size, 2 * config.size)


def orbit_rigs(model: Model, count: int) -> list[tuple[Camera, Camera]]:
    """The training rig of median height, turned about the vertical. Its camera is levelled on the object."""
    scene, centre = model.scene, model.scene.bounds.centre
    up = up_from(scene.cameras)[0] if scene.table is None else scene.table[:3]
    view = typical_camera(scene.cameras, centre, up)
    camera, projector = model.calibrated(scene.view_names[view], scene.cameras[view], scene.projectors[view])
    camera = Camera(camera.intrinsics, look_at(camera.position, centre, tuple(up)))
    rigs = []
    for angle in np.linspace(0, 2 * np.pi, count, endpoint=False):
        turn = np.eye(4)
        turn[:3, :3] = Rotation.from_rotvec(angle * up).as_matrix()
        turn[:3, 3] = centre - turn[:3, :3] @ centre
        rigs.append((camera.moved(turn), projector.moved(turn)))
    return rigs


def _frames(model: Model, config: OrbitConfig) -> Iterator[UInt8[np.ndarray, "height width 3"]]:
    rigs = orbit_rigs(model, _GLIMPSES)
    corners = [(model.scene.bounds.corners - camera.position) @ camera.rotation for camera, _ in rigs]
    wide = lens_around(np.concatenate(corners), _GLIMPSE_SIZE)
    glimpses = [
        render_images(model, Camera(wide, camera.world_from_camera), projector)
        for camera, projector in tqdm(rigs, "framing", unit="view", delay=2, leave=False)
    ]
    off, on, depth = np.stack([(one.off, one.on, one.depth) for one in glimpses], 1)
    seen = depth > 0
    require(seen.any(), "the run's model shows nothing: train it for longer")
    lens = lens_around((wide.unproject(wide.pixel_grid()) * depth[..., None])[seen], config.size)
    white_off, white_on = (_HEADROOM * bright_level(image[seen]) for image in (off, on))
    near, far = np.percentile(depth[seen], [0.5, 99.5])

    def panels(images: Images) -> dict[str, UInt8[np.ndarray, "size size 3"]]:
        depths = colours_of(images.depth, near, far, SEQUENTIAL[::-1]) * (images.depth > 0)[..., None]
        return {
            "off": to_bytes(np.dstack([images.off / white_off] * 3)),
            "on": to_bytes(np.dstack([images.on / white_on] * 3)),
            f"depth, {1000 * near:.0f} to {1000 * far:.0f} mm": depths,
            "normals": to_bytes(normal_colours(images.normal)),
        }

    for camera, projector in tqdm(orbit_rigs(model, config.frames), "rendering", unit="frame"):
        yield captioned_grid(panels(render_images(model, Camera(lens, camera.world_from_camera), projector)))
