"""A run as an object, for scripts and notebooks. Lengths are in metres, in the capture's world."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from anerf.capture.calibration import as_array, pinhole_matrix, rigid_pose
from anerf.capture.projector import rides_on_camera
from anerf.errors import require
from anerf.formats.reading import read_surface
from anerf.geometry.camera import Camera, Intrinsics
from anerf.geometry.surface import Surface
from anerf.runs.folder import RunFolder
from anerf.runs.settings import as_path

if TYPE_CHECKING:
    from torch import Tensor

    from anerf.rendering.images import Images
    from anerf.rendering.model import Model
    from anerf.stages.fitting import TrainedRun


@dataclass(frozen=True, eq=False)
class Reconstruction:
    """Each part is read when it is first asked for. The mesh and the metrics need no torch."""

    folder: Path
    plugin: Path | None = None
    device: str = "cpu"

    @cached_property
    def mesh(self) -> Surface:
        if (path := RunFolder(self.folder).mesh).exists():
            return read_surface(path)
        from anerf.stages.surfaces import extract_mesh

        return extract_mesh(self.model, self._run.config.extract)

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """Empty if the run has not finished."""
        return RunFolder(self.folder).stored_metrics()

    @property
    def model(self) -> "Model":
        return self._run.model

    @property
    def patterns(self) -> list[Float[np.ndarray, "height width"]]:
        """Each emitter's, as in pattern.png; none in a passive run."""
        return self._run.pattern_pictures[: len(self.model.patterns)]

    @property
    def pattern(self) -> Float[np.ndarray, "height width"] | None:
        return next(iter(self.patterns), None)

    @property
    def poses(self) -> dict[str, Float[np.ndarray, "4 4"]]:
        """Of the training views, as they were refined: camera-to-world, with OpenCV axes."""
        return {name: camera.world_from_camera.copy() for name, (camera, _) in self._rigs.items()}

    def render(
        self, pose: ArrayLike | str, intrinsics: ArrayLike | None = None, size: tuple[int, int] | None = None
    ) -> "Images":
        """From any pose, or from the training view of that name.

        Without a 3×3 matrix of `intrinsics` it has training's field of view, and without a (width, height)
        its size. The projector comes along, unless it was fixed in the room.
        """
        from anerf.rendering.images import render_images

        rigs, view = self._rigs, None
        names = list(rigs)
        if isinstance(pose, str):
            require(pose in names, f"{self.folder} has no training view {pose}: choose one of run.poses")
            view, (camera, projector) = names.index(pose), rigs[pose]
        else:
            (first, projector), scene = rigs[names[0]], self.model.scene
            camera = Camera(first.intrinsics, rigid_pose(as_array(pose, (4, 4), "the pose"), "the pose"))
            if rides_on_camera(scene.cameras, scene.projectors):
                projector = projector.moved(camera.world_from_camera @ np.linalg.inv(first.world_from_camera))
        lens = camera.intrinsics
        size = (lens.width, lens.height) if size is None else size
        width, height = map(round, as_array(size, (2,), "size"))
        require(min(width, height) >= 1, "size must be (width, height), in pixels")
        if intrinsics is None:
            lens = lens.resized(width / lens.width)
            lens = replace(lens, cy=lens.cy + (height - lens.height) / 2, height=height)
        else:
            matrix = pinhole_matrix(as_array(intrinsics, (3, 3), "intrinsics"), "intrinsics")
            lens = Intrinsics.from_matrix(matrix, width, height)
        return render_images(self.model, replace(camera, intrinsics=lens), projector, view)

    def distance(self, points: "Tensor | ArrayLike") -> Any:
        """Signed, and negative inside. A tensor gives a tensor, with gradients to it; else it is an array.

        It is a true distance only near the surface that the cameras saw.
        """
        import torch

        from anerf.training.surface.model import following

        field, bounds = self.model.level_set(), self.model.scene.bounds
        require(field, f"{self.folder} holds no signed distance, as model=surface does: use its mesh")
        assert field is not None
        given = points if isinstance(points, torch.Tensor) else torch.from_numpy(np.array(points, float))
        require(given.shape[-1:] == (3,), f"the points have shape {tuple(given.shape)}: give (..., 3)")
        offsets = (given.double() - given.new_tensor(bounds.centre, dtype=torch.double)) / bounds.scale
        offsets, half = (
            offsets.reshape(-1, 3).to(field.grid),
            field.grid.new_tensor(bounds.normalised_half_size),
        )
        within = offsets.clamp(-half, half)
        with torch.no_grad():
            values, gradients = field(within)
        # Training leaves the field steeper than a distance. Where it is flatter, it is left as it is.
        slopes = torch.linalg.vector_norm(gradients, dim=1).clamp(min=1)
        inside_box = following(within, values, gradients) / slopes
        beyond = torch.linalg.vector_norm(offsets - within, dim=1)
        metres = (bounds.scale * (inside_box + beyond)).reshape(given.shape[:-1])
        return metres.to(given.device) if given is points else metres.cpu().numpy()

    @cached_property
    def _run(self) -> "TrainedRun":
        import torch

        from anerf.stages import fitting
        from anerf.stages.hardware import Hardware

        hardware = Hardware(self.device, "numba", torch.get_num_threads())
        return fitting.load_run(RunFolder(self.folder), hardware, self.plugin)

    @property
    def _rigs(self) -> dict[str, tuple[Camera, Camera]]:
        scene = self.model.scene
        views = zip(scene.view_names, scene.cameras, scene.projectors, strict=True)
        return {view[0]: self.model.calibrated(*view) for view in views}


def load_run(folder: Path | str, plugin: Path | str | None = None, device: str = "cpu") -> Reconstruction:
    """It needs no capture, and imports no code but `plugin`."""
    run = RunFolder(as_path(str(folder)))
    require(
        run.checkpoint.is_file(), f"{run.checkpoint} is missing: give the folder that `anerf train` wrote"
    )
    return Reconstruction(run.path, None if plugin is None else as_path(str(plugin)), device)
