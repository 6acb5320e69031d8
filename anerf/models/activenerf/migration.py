"""Converts the parts that older runs may have. `runs/migration.py` lists them in the stored state.

A density that was constant around each sample needs nothing: its surface moves by a fraction of a pixel.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from nerfacc import accumulate_along_rays
from scipy.ndimage import convolve1d, distance_transform_edt, spline_filter
from torch import Tensor
from torch.nn.functional import linear, pad, softplus

from anerf.geometry.rays import Rays, Rig
from anerf.light.reflectance import HIGHLIGHT_EXPONENTS
from anerf.models.activenerf.model import ActiveNerfModel
from anerf.models.paper.compositing import composite, surface_distance

_RAYS_PER_CELL = 8  # Of the occupied ones.
_MOST_RAYS = 400_000
_ROUNDS = 8  # Of fitting the features.
_DARKEST = 0.02  # Of the pattern's first value: black has no logarithm.
_NO_BOUNCE = -5.0  # A logarithm.


@torch.no_grad()
def convert_former_parts(model: ActiveNerfModel, state: dict[str, Any], *_: object) -> None:
    """A hook of `load_state_dict`, which gives it a copy of the state."""
    former = state.pop("former_parts", [])
    if "feature_resolution" in former:
        state["features.values"] = _fitted_grid(model, *_surface_features(model, state))
    if "pattern" in former and "pattern.texels" in state:
        state |= {"pattern.texels": _as_spline(state["pattern.texels"]), "pattern.shift": torch.zeros(2)}
    if "normals" in former and "brdf.last.bias" in state:
        _widen_brdf(model, state)


def _surface_features(
    model: ActiveNerfModel, state: dict[str, Any]
) -> tuple[Float[Tensor, "n 3"], Float[Tensor, "n features"]]:
    """Where rays end, and the features that they gathered. Takes these outputs off the density's network.

    They change too steeply across the surface to be read at a grid's vertices.
    """
    weight, bias = (state[f"field.mlp.2.{name}"].to(model.brightest) for name in ("weight", "bias"))
    state |= {"field.mlp.2.weight": weight[:1], "field.mlp.2.bias": bias[:1]}
    for prefix, part in (("field", model.field), ("occupancy", model.occupancy)):
        part.load_state_dict({name: state[f"{prefix}.{name}"] for name in part.state_dict()})
    field, ends, features = model.field, [], []
    for rays in _rays_at_matter(model):
        distances, lengths = model.occupancy.place(rays, model.size.rendered_samples, None)
        hidden = field.mlp[:2](field.encoding(rays.points_at(distances).flatten(0, 1)))
        outputs = linear(hidden, weight, bias).unflatten(0, distances.shape)
        samples = composite(distances, lengths, field.densest * outputs[..., 0].sigmoid())
        opacity = samples.weights.sum(1)
        seen = opacity >= opacity.max() / 2
        ends.append(rays.points_at(surface_distance(samples, "heaviest", 0)[0])[seen])
        summed = accumulate_along_rays(samples.weights, outputs[..., 1:])
        features.append((summed / (opacity[:, None] + 1e-3))[seen])
    return torch.cat(ends), torch.cat(features)


def _rays_at_matter(model: ActiveNerfModel) -> Iterator[Rays]:
    """From each training camera, through random points of the occupied cells."""
    scene, layout, generator = model.scene, model.occupancy.layout, np.random.default_rng(0)
    cells = (model.occupancy.depths >= 0).nonzero().cpu().numpy()
    count = min(_RAYS_PER_CELL * len(cells), _MOST_RAYS) // len(scene.cameras) + 1
    for camera, projector in zip(scene.cameras, scene.projectors, strict=True):
        points = generator.choice(cells, count) + generator.random((count, 3)) - np.array(layout.shape) / 2
        pixels = model.brightest.new_tensor(camera.project(scene.bounds.to_world(layout.cell * points))[0])
        rig = Rig([camera], [projector], scene.bounds).to(pixels.device)
        for chunk in pixels.split(model.rays_at_once):
            yield rig.rays(chunk.new_zeros(len(chunk), dtype=torch.long), chunk)


def _fitted_grid(
    model: ActiveNerfModel, points: Float[Tensor, "n 3"], features: Float[Tensor, "n features"]
) -> Float[Tensor, "x y z features"]:
    """Each round adds to a vertex the mean error around it. One far from every point copies the nearest."""
    grid = model.features

    @torch.enable_grad()
    def spread(values: Float[Tensor, "n features"]) -> Float[Tensor, "x y z features"]:
        return torch.autograd.grad(grid(points), grid.values, values)[0]

    shares = spread(torch.ones_like(features))
    for _ in range(_ROUNDS):
        grid.values.add_(spread(features - grid(points)) / shares.clamp(min=1e-9))
    is_unseen = (shares[..., 0] < 0.1).cpu().numpy()
    nearest = distance_transform_edt(is_unseen, return_distances=False, return_indices=True)
    return grid.values[tuple(torch.from_numpy(nearest).long())]


def _as_spline(texels: Float[Tensor, "height width"]) -> Float[Tensor, "height width"]:
    """From a softplus that was read bilinearly. Texels that never left their first value, 1, stay unseen."""
    image = softplus(texels, 5).numpy()
    for axis in (0, 1):  # The blur of bilinear reading, on average.
        image = convolve1d(image, np.array([1, 10, 1]) / 12, axis)
    logs = spline_filter(np.log(image.clip(min=_DARKEST)), order=2, output=np.float32)
    return torch.from_numpy(logs) * (texels != 1)


def _widen_brdf(model: ActiveNerfModel, state: dict[str, Any]) -> None:
    """It ignores the inputs that it gains, adds no bounce, and makes up for the cosine that follows it."""
    scene = model.scene
    baseline = np.linalg.norm(scene.projectors[0].position - scene.cameras[0].position) / scene.bounds.scale
    cosine = math.cos(math.atan(baseline / scene.camera_distance))
    state["brdf.first.weight"] = pad(state["brdf.first.weight"], (0, 2 + len(HIGHLIGHT_EXPONENTS)))
    state["brdf.last.weight"] = pad(state["brdf.last.weight"], (0, 0, 0, 1))
    state["brdf.last.bias"] = pad(state["brdf.last.bias"] - math.log(cosine), (0, 1), value=_NO_BOUNCE)
    for name in [name for name in state if name.startswith("brdf.")]:
        state[name.replace("brdf.", "brdf.mlp.", 1)] = state.pop(name)
