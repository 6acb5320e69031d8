"""The order in which mistakes are looked for. Each step sees the views as the earlier ones left them."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from jaxtyping import Float

from anerf.capture.projector import projector_position, rides_on_camera
from anerf.capture.selection import spread_order
from anerf.capture.types import View
from anerf.errors import require
from anerf.findings import Finding
from anerf.geometry.bounds import Bounds, nearest_point_to_lines
from anerf.geometry.images import Image, each
from anerf.geometry.solid import Solid
from anerf.preflight.checks.masks import are_silhouettes
from anerf.preflight.rig.corrections import Corrections, Refinement
from anerf.preflight.rig.evidence import LEAST_VIEWS, Witnesses
from anerf.preflight.rig.gains import off_gains
from anerf.preflight.rig.poses import Freedom, settle_poses
from anerf.preflight.rig.projector import find_gap, find_projector
from anerf.preflight.rig.views import judge_views
from anerf.preflight.rig.voting import agreed_bounds
from anerf.preflight.shape.hull import VisualHull
from anerf.preflight.shape.sources import stereo_depth

logger = logging.getLogger(__name__)

_SIZE = 0.22  # Half the side of a usual object, as a share of the cameras' distance.
_FEW, _SEVERAL = 4, 12  # Views: enough to check a position by measured depths; and to find one by any.
# How much better the views must agree on the pattern elsewhere. The fewer they are, the rougher their hull.
_MEASURED_GAIN, _ROUGH_GAIN = 1.05, 0.4


def find_corrections(
    views: Sequence[View],
    allowed: Refinement | None = None,
    active: bool = True,
    find_solid: Callable[[Sequence[View]], Solid | None] = lambda _: None,
    is_solved: bool = False,
    seeks_emitters: bool = True,
) -> Corrections:
    """Logs each correction and fault. Unless `active`, only off images are read.

    `find_solid` is asked for the first shape only if neither a vote of masks nor a right imager gives it.
    If the poses came from these very images, the rig `is_solved`, and their depths have no more to say.
    """
    allowed = allowed or Refinement()
    stereo = all(view.right is not None for view in views)
    found, hull = _of_views(views, Witnesses(views, active, allowed.poses and not is_solved), allowed.poses)
    kept = [i for i, view in enumerate(views) if view.name not in found.left_out]
    if active and allowed.exposure:
        found = _with_gains(found, [views[i] for i in kept])
    corrected = dict(zip(kept, found.applied_to(views), strict=True))

    is_known = views[0].projector_is_known
    require(
        is_known or not views[0].projector.further_emitters,
        "data.projector.further_emitters needs the first emitter too: give data.projector.position",
    )
    may_move = allowed.projector and rides_on_camera([v.camera for v in views], [v.projector for v in views])
    if active and (may_move or not is_known) and not views[0].projector.further_emitters:
        chosen, depths, gain = [], [], 1 + _ROUGH_GAIN * max(_SEVERAL / len(kept), 1) ** 2
        if stereo:
            chosen = _overlapping(corrected, _FEW if is_known and not is_solved else _SEVERAL)
            depths, gain = (
                each(partial(stereo_depth, within=_faced(views, 1.5)), [corrected[i] for i in chosen]),
                _MEASURED_GAIN,
            )
        elif len(kept) >= _FEW and (solid := hull or find_solid([*corrected.values()])):
            chosen = [kept[i] for i in spread_order([view.camera for view in corrected.values()])[:_SEVERAL]]
            depths = each(solid.depth, [corrected[i].camera for i in chosen])
        position = find_projector([corrected[i] for i in chosen], depths, gain, are_measured=stereo)
        found = _with_projector(found, views[0], position)
        if stereo and seeks_emitters and len(chosen) == _SEVERAL:
            found = _with_emitters(found, [corrected[i] for i in chosen], depths)
    for finding in found.findings:
        if finding.done or finding.is_fault:  # A note can wait for the verdict.
            logger.warning("%s: %s", "corrected" if finding.done else "warning", finding)
    return found


def _of_views(
    views: Sequence[View], witnesses: Witnesses, may_move: bool
) -> tuple[Corrections, Solid | None]:
    masked = [views[i] for i in witnesses.masked]
    if len(witnesses.measured) < 2:
        return Corrections(), None
    box = agreed_bounds(VisualHull.of(views)) if masked else _faced(views)
    freedom = Freedom(may_move and len(views) >= LEAST_VIEWS, may_move)
    if freedom.poses and len(masked) < len(witnesses.measured):
        # On a table, depth holds a pose only weakly from the side. So poses move only if most of them must.
        cameras = {i: views[i].camera for i in spread_order([view.camera for view in views])[: 2 * _SEVERAL]}
        as_given = settle_poses(cameras, witnesses, box, freedom._replace(poses=False))
        freedom = freedom._replace(poses=as_given.noise > witnesses.most_noise)
    found, agreed = judge_views(views, witnesses, box, freedom)
    if found.findings and masked and not are_silhouettes(masked[:: 1 + len(masked) // _SEVERAL]):
        # Boxes or discs around the object would move sound poses. They can still outvote each other.
        found, agreed = judge_views(views, witnesses, box, Freedom(False, False))
        message = "the masks do not follow the object's outline, so poses could not be checked by them"
        findings = [Finding("masks", [], message, False), *(f for f in found.findings if not f.is_fault)]
        return Corrections(unmasked=found.unmasked, findings=findings), None
    return found, agreed


def _faced(views: Sequence[View], times: float = 1) -> Bounds:
    positions = np.array([view.camera.position for view in views])
    centre = nearest_point_to_lines(positions, np.array([view.camera.rotation[:, 2] for view in views]))
    return Bounds(centre, np.full(3, times * _SIZE * np.median(np.linalg.norm(positions - centre, axis=1))))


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


def _with_emitters(found: Corrections, views: Sequence[View], depths: Sequence[Image]) -> Corrections:
    camera, projector = views[0].camera, views[0].projector
    shift = np.array(found.projector_shift or [0.0] * 3)
    if not (gap := find_gap(views, depths, projector_position(camera, projector) + shift)):
        return found
    message = (
        f"the projector has two emitters, about {1000 * gap:.1f} mm apart, and each gets its own pattern"
    )
    return replace(
        found,
        projector_shift=(shift - gap / 2 * projector.rotation[:, 0] @ camera.rotation).tolist(),
        further_emitters=[[gap, 0.0, 0.0]],
        findings=[*found.findings, Finding("projector", [], message, False)],
    )


def _written(position: Float[np.ndarray, "3"]) -> str:
    return f"[{','.join(f'{metres + 0:g}' for metres in position.round(4))}]"
