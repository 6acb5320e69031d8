"""The order in which mistakes are looked for. Each step sees the views as the earlier ones left them."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from jaxtyping import Float

from anerf.capture.projector import projector_position
from anerf.capture.selection import spread_order
from anerf.capture.types import View
from anerf.findings import Finding
from anerf.geometry.images import each
from anerf.geometry.solid import Solid
from anerf.preflight.rig.corrections import Corrections, Refinement
from anerf.preflight.rig.gains import off_gains
from anerf.preflight.rig.overlaps import StereoViews
from anerf.preflight.rig.poses import LEAST_VIEWS, Freedom, settle_poses
from anerf.preflight.rig.projector import find_projector
from anerf.preflight.rig.tangents import Tangents, are_silhouettes, convex_outline
from anerf.preflight.rig.views import judge_views
from anerf.preflight.rig.voting import agreed_bounds
from anerf.preflight.shape.hull import VisualHull

logger = logging.getLogger(__name__)

_FEW, _SEVERAL = 4, 12  # Views: enough to check a position by measured depths; and to find one by any.
# How much better the views must agree on the pattern elsewhere. The fewer they are, the rougher their hull.
_MEASURED_GAIN, _ROUGH_GAIN = 1.05, 0.4


def find_corrections(
    views: Sequence[View],
    allowed: Refinement | None = None,
    active: bool = True,
    find_solid: Callable[[Sequence[View]], Solid | None] = lambda _: None,
) -> Corrections:
    """Logs each correction and fault. Unless `active`, only off images are read.

    `find_solid` is asked for the first shape only if neither a vote of masks nor a right imager gives it.
    """
    allowed = allowed or Refinement()
    stereo = StereoViews(views, active) if all(view.right is not None for view in views) else None
    found, hull = _of_views(views, stereo, allowed.poses)
    kept = [i for i, view in enumerate(views) if view.name not in found.left_out]
    if active and allowed.exposure:
        found = _with_gains(found, [views[i] for i in kept])
    corrected = dict(zip(kept, found.applied_to(views), strict=True))
    if stereo and allowed.poses:
        found = _with_scale(found, corrected, stereo)

    is_known = views[0].projector_is_known
    if active and (allowed.projector or not is_known):
        chosen, depths, gain = [], [], 1 + _ROUGH_GAIN * max(_SEVERAL / len(kept), 1) ** 2
        if stereo:
            chosen = _overlapping(corrected, _FEW if is_known else _SEVERAL)
            depths, gain = [found.focal * depth for depth in stereo.depths(chosen)], _MEASURED_GAIN
        elif len(kept) >= _FEW and (solid := hull or find_solid([*corrected.values()])):
            chosen = [kept[i] for i in spread_order([view.camera for view in corrected.values()])[:_SEVERAL]]
            depths = each(solid.depth, [corrected[i].camera for i in chosen])
        position = find_projector([corrected[i] for i in chosen], depths, gain, are_measured=bool(stereo))
        found = _with_projector(found, views[0], position)
    for finding in found.findings:
        if finding.done or finding.is_fault:  # A note can wait for the verdict.
            logger.warning("%s: %s", "corrected" if finding.done else "warning", finding)
    return found


def _of_views(
    views: Sequence[View], stereo: StereoViews | None, may_move: bool
) -> tuple[Corrections, Solid | None]:
    masks = {i: view.mask for i, view in enumerate(views) if view.mask is not None}
    if stereo and may_move and len(masks) < len(views) >= LEAST_VIEWS:
        # On a table, depth holds a pose only weakly from the side. So poses move only if most of them must.
        cameras = dict(enumerate(view.camera for view in views))
        as_given = settle_poses(cameras, stereo.overlaps, stereo.box, Freedom(False, True, True))
        freedom = Freedom(as_given.noise > stereo.most_noise, True, True)
        return judge_views(views, list(cameras), stereo.overlaps, stereo.box, freedom)
    if len(masks) < LEAST_VIEWS:
        return Corrections(), None
    outlines = dict(zip(masks, each(convex_outline, masks.values()), strict=True))

    def tangents(indices: Sequence[int], _: object) -> Tangents:
        return Tangents([outlines[i] for i in indices])

    judged = partial(judge_views, views, list(masks), tangents, agreed_bounds(VisualHull.of(views)))
    found, agreed = judged(Freedom(may_move, may_move, False))
    if found.findings and not are_silhouettes([views[i] for i in masks][:: 1 + len(masks) // _SEVERAL]):
        # Boxes or discs around the object would move sound poses. They can still outvote each other.
        found, agreed = judged(Freedom(False, False, False))
        message = "the masks do not follow the object's outline, so poses could not be checked by them"
        findings = [Finding("masks", [], message, False), *(f for f in found.findings if not f.is_fault)]
        return Corrections(unmasked=found.unmasked, findings=findings), None
    return found, agreed


def _with_gains(found: Corrections, views: Sequence[View]) -> Corrections:
    if not (gains := off_gains(views)):
        return found
    factors = " to ".join(dict.fromkeys(f"{pick(gains.values()):.2f}" for pick in (min, max)))
    labels = [f"train/{name}" for name in gains if len(gains) < len(views)]
    message = "on and off were taken at different gains: lock the camera's exposure"
    finding = Finding("exposure", labels, message, False, f"off multiplied by {factors}")
    return replace(
        found,
        off_gains={view.name: gains.get(view.name, 1.0) for view in views},
        findings=[*found.findings, finding],
    )


def _with_scale(found: Corrections, views: dict[int, View], stereo: StereoViews) -> Corrections:
    scale = found.scale
    if scale == 1 and not any(finding.is_fault for finding in found.findings):
        for count in (_FEW, 2 * _SEVERAL):  # A few poses' own errors could pass for scale.
            cameras = {i: views[i].camera for i in _overlapping(views, count)}
            scale = settle_poses(cameras, stereo.overlaps, stereo.box, Freedom(False, False, True)).scale
            if scale == 1:
                break
    if scale == 1:
        return found
    message = "the poses' scale disagrees with the imagers' baseline: check the one and the other"
    finding = Finding("units", [], message, False, f"poses scaled by {scale - 1:+.2%}")
    return replace(found, scale=scale, findings=[*found.findings, finding])


def _overlapping(views: dict[int, View], count: int) -> list[int]:
    """From the half of the views that is nearest to the middle one: apart, but with a side in common."""
    ways = np.array([view.camera.rotation[:, 2] for view in views.values()])
    nearest = np.argsort(-ways @ ways[(ways @ ways.mean(0)).argmax()], kind="stable")
    half = np.array(list(views))[nearest[: max(len(views) // 2, count)]].tolist()
    return [half[i] for i in spread_order([views[i].camera for i in half])[:count]]


def _with_projector(found: Corrections, view: View, position: Float[np.ndarray, "3"] | None) -> Corrections:
    if position is None and view.projector_is_known:
        return found
    given = projector_position(view.camera, view.projector)
    cause = "the capture does not say where the projector is"
    if view.projector_is_known:
        cause = f"the views agree on no pattern with the projector at {_written(given)} m"
    if position is None:
        finding = Finding("projector", [], f"{cause}, and it was not found: give data.projector.position")
        return replace(found, findings=[*found.findings, finding])
    done = f"found at {_written(position)} m"
    finding = Finding("projector", [], cause, False, done)
    if not view.projector_is_known:  # Nothing was wrong, so this is a note.
        finding = Finding("projector", [], f"{cause}, and it was {done}", False)
    return replace(found, projector_shift=(position - given).tolist(), findings=[*found.findings, finding])


def _written(position: Float[np.ndarray, "3"]) -> str:
    return f"[{','.join(f'{metres + 0:g}' for metres in position.round(4))}]"
