"""Pixels that straddle an occluding edge. One ray cannot show both surfaces, nor move the edge between them.

A pixel's footprint is a Gaussian, and the edge cuts it in two. Each part gets a ray through its centroid,
and the parts' shares follow the field where the ray grazes it. That gives every edge a gradient, so a rod or
a stud grows, or a hole opens, where the images show one.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import torch
from jaxtyping import Bool, Float, Int, Shaped
from torch import Tensor
from torch.special import ndtr

from anerf.fields.distance import DistanceField
from anerf.geometry.rays import Rays
from anerf.geometry.vectors import dot, perpendicular, side_by_side, unit, worth_computing
from anerf.kernels.fusing import fused

_REACH = 2.2  # Standard deviations of the footprint. An edge that is farther off covers under 2% of it.
_LEAST_SLOPE = 0.2
_RUN_UP = 1.5  # Cells. It takes three steps to find a minimum.


@dataclass(frozen=True)
class Occlusions:
    """The rays are then one for each pixel, and after those the far side of each that straddles an edge."""

    straddling: Int[Tensor, "m"]  # Among the pixels.
    points: Float[Tensor, "m 3"]  # Where those rays graze the surface.
    is_cut: Bool[Tensor, "m"]  # On a GPU every pixel is listed, and most are not cut.
    widths: Float[Tensor, "m"]  # The field's change across one standard deviation.
    pixel_of_ray: Int[Tensor, "n+m"]
    shifts: Float[Tensor, "n+m 3"]  # From each pixel's centre to its part's centroid.
    starts: Float[Tensor, "n+m"]  # How far each ray is sure to go.

    @classmethod
    @torch.no_grad()
    def find(cls, field: DistanceField, rays: Rays, blur: float) -> Self:
        """`blur` is the footprint's standard deviation, in normalised units."""
        # Far from any surface, there is no edge to find. The rays of a pixel's parts start there too.
        starts = field.trace(rays.origins, rays.directions, 2 * blur)[0] - _RUN_UP * field.layout.cell
        origins = rays.points_at(starts)
        distances = field.first_graze(origins, rays.directions, 2 * blur)
        grazing = worth_computing(distances > 0)
        origins, directions = (part.T.index_select(1, grazing).T for part in (origins, rays.directions))
        distances = distances.index_select(0, grazing)
        points = torch.addcmul(origins, directions, distances[:, None])
        is_cut, parts = _cut(points, *field(points), directions, distances, blur)
        near = worth_computing(is_cut)
        straddling, parts = grazing[near], parts.T.index_select(1, near)
        points, inwards, outwards, widths = parts.split(3)
        shifts = torch.cat([points.new_zeros(3, len(rays)).index_copy_(1, straddling, inwards), outwards], 1)
        pixel_of_ray = torch.cat([torch.arange(len(rays), device=near.device), straddling])
        starts = starts.index_select(0, pixel_of_ray)
        return cls(straddling, points.T, is_cut[near], widths[0], pixel_of_ray, shifts.T, starts)

    def rays(self, of_pixels: Rays) -> Rays:
        rays = of_pixels[self.pixel_of_ray]
        return replace(rays, origins=rays.origins + self.shifts)

    def covered(self, values: Float[Tensor, "m"]) -> Float[Tensor, "m"]:
        """The near side's share of each straddling pixel, from the field at `points`."""
        return ndtr(-values / self.widths)

    def sides(
        self, of_rays: Shaped[Tensor, "n+m *k"]
    ) -> tuple[Shaped[Tensor, "m *k"], Shaped[Tensor, "m *k"]]:
        """Near and far."""
        return of_rays.index_select(0, self.straddling), of_rays[len(of_rays) - len(self.straddling) :]

    def of_pixels(
        self, of_rays: Shaped[Tensor, "n+m"], straddling: Shaped[Tensor, "m"]
    ) -> Shaped[Tensor, "n"]:
        chosen = straddling.where(self.is_cut, self.sides(of_rays)[0])
        return of_rays[: len(of_rays) - len(straddling)].index_copy(0, self.straddling, chosen)


@fused
def _cut(
    points: Float[Tensor, "m 3"],
    values: Float[Tensor, "m"],
    slopes: Float[Tensor, "m 3"],
    directions: Float[Tensor, "m 3"],
    distances: Float[Tensor, "m"],
    blur: float,
) -> tuple[Bool[Tensor, "m"], Float[Tensor, "m 10"]]:
    """Whether each grazing ray is; and its point, the shifts to its two centroids, and its width."""
    slopes = perpendicular(slopes, directions)
    # The field is flat in the middle of a thin wall, which so counts as far from any edge.
    widths = blur * (dot(slopes, slopes) + _LEAST_SLOPE**2).sqrt()
    is_cut = (values.abs() < _REACH * widths) & (distances > 0)
    gaps = values / widths * is_cut
    moments = (is_cut * blur * (-gaps * gaps / 2).exp() / math.sqrt(2 * math.pi))[:, None] * unit(slopes)
    covered = ndtr(-gaps)[:, None]
    return is_cut, side_by_side([points, -moments / covered, moments / (1 - covered), widths])
