"""One scene's meshes beside its truth: shaded, and coloured by their signed error."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from matplotlib.cm import ScalarMappable
from matplotlib.colors import AsinhNorm, LinearSegmentedColormap
from matplotlib.figure import Figure

from anerf.evaluation.raycasting import MeshScene
from anerf.geometry.camera import Camera, look_at
from anerf.geometry.surface import Surface
from anerf.geometry.upright import up_from
from anerf.reports.lettering import write_name
from anerf.reports.pictures import (
    DIVERGING,
    clay_and_depth,
    error_scale,
    lens_around,
    typical_camera,
    window_around,
)
from anerf.reports.study_plots import PAGE_INCHES

Image = Float[np.ndarray, "size size"]

_PIXELS = 400
_MOST_COLUMNS = 6
_COLOURS = LinearSegmentedColormap.from_list("error", DIVERGING).with_extremes(bad="white")


@dataclass(frozen=True, eq=False)
class _Portrait:
    name: str
    clay: Image
    errors_mm: Image | None = None  # NaN off the mesh.


def mesh_figure(
    meshes: Iterable[tuple[str, Surface]], truth: Surface | None, poses: Sequence[Camera]
) -> Figure:
    """From the one of the capture's `poses` that has the median elevation. It holds one mesh at a time."""
    true_scene = truth and MeshScene(truth)
    camera, portraits = truth and _camera_on(truth, poses), []
    if true_scene and camera:
        portraits.append(_Portrait("Truth", clay_and_depth(true_scene, camera)[0]))
    for name, mesh in meshes:
        camera = camera or _camera_on(mesh, poses)
        clay, depth = clay_and_depth(MeshScene(mesh), camera)
        portraits.append(_Portrait(name, clay, _errors_mm(depth, camera, true_scene) if true_scene else None))
    return _laid_out(portraits, truth is not None)


def _camera_on(mesh: Surface, poses: Sequence[Camera]) -> Camera:
    points = mesh.points[:: len(mesh.points) // 50_000 + 1]
    centre, up = (points.min(0) + points.max(0)) / 2, up_from(poses)[0]
    pose = look_at(poses[typical_camera(poses, centre, up)].position, centre, tuple(up))
    return Camera(lens_around((points - pose[:3, 3]) @ pose[:3, :3], _PIXELS), pose)


def _errors_mm(fine_depth: Float[np.ndarray, "2*size 2*size"], camera: Camera, truth: MeshScene) -> Image:
    lens, depth = camera.intrinsics.resized(2), fine_depth[::2, ::2]
    in_camera = (lens.unproject(lens.pixel_grid()[::2, ::2]) * depth[..., None])[depth > 0]
    errors = np.full(depth.shape, np.nan)
    errors[depth > 0] = 1000 * truth.signed_distances(in_camera @ camera.rotation.T + camera.position)
    return errors


def _laid_out(portraits: Sequence[_Portrait], has_errors: bool) -> Figure:
    bands = math.ceil(len(portraits) / _MOST_COLUMNS)
    columns, layers = math.ceil(len(portraits) / bands), 1 + has_errors
    window = window_around(portraits[0].clay < 1)
    height, width = portraits[0].clay[window].shape
    inches, lines = min(PAGE_INCHES / columns, 2.0), 1 + max(one.name.count("\n") for one in portraits)
    band_inches = layers * inches * min(height / width, 1.5) + 0.15 * lines + 0.1
    page = Figure(figsize=(columns * inches, bands * band_inches), layout="constrained")
    panels = page.subplots(bands * layers, columns, squeeze=False)
    for panel in panels.flat:
        panel.set_axis_off()
    scale = _shared_scale([one.errors_mm for one in portraits if one.errors_mm is not None])
    colours = ScalarMappable(AsinhNorm(scale[0], -scale[1], scale[1]), _COLOURS)
    for number, portrait in enumerate(portraits):
        row, column = layers * (number // columns), number % columns
        top, clay = panels[row, column], portrait.clay[window]
        top.imshow(clay, cmap="gray", vmin=0, vmax=1, interpolation="none")
        write_name(top, 0.5, 1.02, portrait.name, transform=top.transAxes, ha="center", va="bottom")
        if portrait.errors_mm is not None:
            tint = colours.to_rgba(np.ma.masked_invalid(portrait.errors_mm[window]))[..., :3]
            panels[row + 1, column].imshow(tint * (0.6 + 0.4 * clay[..., None]), interpolation="none")
    if has_errors:  # The truth has no error to show, which leaves a place for the key.
        middle = float(f"{scale[0] * math.sinh(math.asinh(scale[1] / scale[0]) / 2):.1g}")
        ticks = [-scale[1], -middle, 0, middle, scale[1]]
        key = panels[1, 0].inset_axes((0.45, 0.05, 0.07, 0.9))
        bar = page.colorbar(colours, key, ticks=ticks, format="{x:g}")
        bar.minorticks_off()
        key.tick_params(labelsize=7)
        key.set_ylabel("Error (mm)", size=7)
        key.yaxis.set_label_position("left")
    return page


def _shared_scale(maps: Sequence[Image]) -> tuple[float, float]:
    """Colours are linear over the best mesh's errors, and logarithmic from there to the worst one's."""
    scales = [error_scale(seen) for errors in maps if len(seen := errors[np.isfinite(errors)])] or [1.0]
    return min(scales), float(f"{max(scales):.2g}")
