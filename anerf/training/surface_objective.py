"""The signed-distance model's losses and schedule."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, relu

from anerf.capture.hull import outline_distance
from anerf.capture.types import View
from anerf.geometry.rays import Rig
from anerf.geometry.vectors import dot, one_after_another, unit
from anerf.rendering.surface import SurfaceModel, differentiable_hits
from anerf.training.objective import ParameterGroup
from anerf.training.pixels import PixelTable


@dataclass(frozen=True)
class Rates:
    shape: float
    pattern: float


@dataclass(frozen=True)
class LossWeights:
    eikonal: float
    smoothness: float


class K:
    power = 0.7
    frate = 0.02
    mrate = 5e-3
    freeze = 0.05
    decay = 25
    hold = 0.4
    join = [0.35, 0.15]
    seps = 1e-3
    near = 1.0
    far = 4.0
    outline = 0.02
    amb = 0.3
    eps = 0.05
    hinge = 10
    inc = 0.1
    b2 = 0.99
    noise = 0.0
    cauchy = 0
    sym = 0
    margin = 1.5
    b1 = 0.9
    vbrate = 0.01
    vbstart = 0.3
    nshade=0.3; pose=0; proj=0; slide=0; expo=0.003; tex=0; blur=0; ambn=1; outlate=1; ooff=0; pstart=0.1; pl1=0; brdfstart=0


class SurfaceObjective:
    def __init__(
        self,
        model: SurfaceModel,
        views: Sequence[View],
        rays: int,
        rates: Rates,
        weights: LossWeights,
        seed: int,
    ) -> None:
        self.model, self.seed, self.rays, self.rates, self.weights = model, seed, rays, rates, weights
        scene, device = model.scene, model.features.values.device
        self.rig = Rig(scene.cameras, scene.projectors, scene.bounds).to(device)
        self.pixel_size = scene.pixel_size
        outlines = [outline_distance(view.mask) for view in views]
        self.interior = PixelTable(views, [d < -K.margin for d in outlines], device)
        self.rim = PixelTable(views, [abs(d) <= 1.5 for d in outlines], device)
        self.beyond = PixelTable(views, [(d > 1.5) & (d < 8) for d in outlines], device)

    def parameter_groups(self) -> list[ParameterGroup]:
        def schedule(rate: float, start: float = 0.0) -> Callable[[float], float]:
            return lambda p: (
                rate
                * min(1, max(p - start, 0) / 0.01 if start else 1)
                * K.decay ** -(max(p - K.hold, 0) / (1 - K.hold))
            )

        model = self.model
        groups = [
            ParameterGroup(model.features.parameters(), schedule(K.frate)),
            ParameterGroup([*model.ambient.parameters(), *model.reflectance.parameters()], schedule(K.mrate)),
            ParameterGroup(model.stray_light.parameters(), schedule(K.vbrate, K.vbstart)),
        ]
        c, px = model.calibration, self.pixel_size
        model.blur = K.blur
        self.ooff = torch.nn.Parameter(torch.zeros(len(c.turns), 3))
        groups += [ParameterGroup([c.turns, c.shifts], schedule(K.pose * px, K.pstart)), ParameterGroup([c.projector_shift], schedule(K.proj * px, K.pstart)),
            ParameterGroup([c.pattern_slide], schedule(K.slide * px / c.distance, K.pstart)), ParameterGroup([c.log_exposures], schedule(K.expo)), ParameterGroup([self.ooff], schedule(K.ooff, K.pstart))]
        if model.pattern is not None:
            groups.append(ParameterGroup([model.pattern.texels, model.pattern2.texels], schedule(self.rates.pattern)))
        for i, level in enumerate(reversed(model.shape.levels)):
            cell = model.shape.layout.cell
            rate = self.rates.shape * (cell * 2**i * 6) ** K.power / cell
            groups.append(
                ParameterGroup(
                    [level], schedule(rate, K.join[i] if i < len(K.join) else K.freeze), betas=(K.b1, K.b2)
                )
            )
        return groups

    def losses(self, step: int, progress: float, generator: torch.Generator) -> dict[str, Float[Tensor, ""]]:
        model, scene = self.model, self.model.scene
        field = model.shape()
        cell = field.layout.cell
        motion = model.calibration.motion()
        pixels = self.interior.batch(self.rays, step, self.seed)
        rays = self.rig.rays(pixels.view, pixels.position, motion)
        traced, found = field.trace(rays.origins, rays.directions)
        points = rays.points_at(traced)
        rim, beyond = self.rim.batch(self.rays * 3 // 32, step, self.seed), self.beyond.batch(self.rays // 32, step, self.seed)
        edge_view = torch.cat([rim.view, beyond.view])
        with torch.no_grad():
            edge_rays = self.rig.rays(edge_view, torch.cat([rim.position, beyond.position]), motion)
            edge_points = edge_rays.points_at(field.trace(edge_rays.origins, edge_rays.directions, -3 * self.pixel_size)[0])
            jitter = torch.randn(3, len(points), generator=generator, device=points.device).T * cell
            queries = [points, points + K.near * jitter, points[::4] + K.far * jitter[1::4], edge_points]
            at = one_after_another(queries)
        values, gradients = field(at)
        gradients = gradients.T.contiguous()
        sizes = [len(q) for q in queries]
        values, parts = values.split(sizes), [part.T for part in gradients.split(sizes, 1)]
        gradients = gradients.T
        hits = differentiable_hits(rays, traced, points, values[0], parts[0])
        usable = (found & (hits.incidence > K.inc)).float()
        exposure = model.calibration.exposures().index_select(0, pixels.view)
        losses = {}
        if model.pattern is not None:
            ns = 1 + (K.nshade - 1) * min(1, max(0, (progress - 0.3) / 0.2))
            shaded = replace(hits, normal=torch.lerp(hits.normal.detach(), hits.normal, ns))
            features = model.features(hits.point)
            off = exposure * model.ambient_light(rays, shaded, features)
            texture = K.tex * ((pixels.off + 0.1 * scene.ambient_level) / (off.detach() + 0.1 * scene.ambient_level)).log()
            active = model.active_light(field, rays, shaded, features, texture)
            active = exposure * active + scene.active_level * model.stray_light(pixels.view, pixels.position)
            error = (active - (pixels.on - pixels.off)) / scene.active_level
            error = torch.where(pixels.saturated, error.clamp(max=0), error)
            rho = (error.square() + K.eps**2).sqrt()
            if K.cauchy: rho = K.cauchy * (1 + rho / K.cauchy).log()
            losses["active"] = (rho * usable).mean()
            losses["ambient"] = K.amb * ((off - pixels.off).abs() * usable).mean() / scene.ambient_level
        else:
            off = exposure * model.ambient_light(rays, hits, model.features(rays.points_at(hits.distance)))
            losses["ambient"] = ((off - pixels.off).abs() * usable).mean() / scene.ambient_level
        losses["eikonal"] = self.weights.eikonal * ((dot(gradients, gradients) + 1e-12).sqrt() - 1).square().mean()
        bend = hits.normal - unit(parts[1])
        losses["smooth"] = self.weights.smoothness * (dot(bend, bend) + K.seps).sqrt().mean()
        losses["miss"] = K.hinge * (relu(values[0] - K.ooff * 100 * self.pixel_size) * ~found).mean()
        gap = values[3] / self.pixel_size
        if K.ooff:
            inplane = (unit(parts[3].detach())[:, None] @ self.rig.world_from_camera[edge_view, :, :2])[:, 0]
            o = self.ooff[edge_view]
            gap = gap + o[:, 0] + (o[:, 1:] * inplane).sum(1)
        w = K.outline * K.outlate ** min(1, max(0, (progress - 0.2) / 0.3))
        losses["outline"] = w * binary_cross_entropy_with_logits(-4 * gap, torch.cat([rim.coverage, beyond.coverage]))
        return losses
