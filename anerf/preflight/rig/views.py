"""Decides what becomes of each view: it stays, it moves, it loses its mask, or it is left out."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from anerf.adjustment.causes import causes
from anerf.capture.types import View
from anerf.findings import Finding
from anerf.geometry.bounds import Bounds
from anerf.geometry.camera import Camera
from anerf.geometry.solid import Solid
from anerf.preflight.rig.corrections import Corrections
from anerf.preflight.rig.evidence import LEAST_VIEWS, Witnesses
from anerf.preflight.rig.likeness import Likeness
from anerf.preflight.rig.poses import Freedom, Poses, settle_poses
from anerf.preflight.rig.voting import CELLS, agreed_bounds, outvoted_masks
from anerf.preflight.shape.hull import VisualHull

_UNLIKE = 0.1  # By so much must an image's likeness to its neighbours fall short, to count against its pose.
_MOST_COMPARED = 48


def judge_views(
    views: Sequence[View],
    witnesses: Witnesses,
    box: Bounds,
    freedom: Freedom,
) -> tuple[Corrections, Solid | None]:
    """Also gives the hull of the masks that agree."""
    measured = witnesses.measured
    agreeing = list(measured)
    while len(agreeing) >= 3 / 4 * len(measured):
        poses = settle_poses({i: views[i].camera for i in agreeing}, witnesses, box, freedom)
        cameras = {i: poses.optics.imager(camera) for i, camera in poses.cameras.items()}
        hull, losers = _vote(views, cameras)
        if len(poses.cameras) < len(agreeing) or losers:
            agreeing = [i for i in poses.cameras if i not in losers]
            continue
        odd = [i for i in measured if i not in agreeing]
        few_moved = [i for i in poses.moved if views[i].mask is not None and len(poses.moved) < len(agreeing)]
        if hull is None or not (odd or few_moved):
            return _corrections(views, poses, [], odd, any(freedom)), hull

        # A wrong mask and a wrong pose look alike from the silhouettes. The images tell them apart.
        posed = {i: replace(views[i], camera=camera) for i, camera in cameras.items()}
        sound = [posed[i] for i in agreeing if i not in few_moved]
        likeness = Likeness(hull, sound[:: 1 + len(sound) // _MOST_COMPARED])
        zoomed = Corrections(optics=poses.optics)
        as_given = {i: likeness.of(zoomed.of_view(views[i], None)) for i in odd + few_moved}
        least = np.quantile(likeness.usual, 0.1) - _UNLIKE
        misled = [i for i in few_moved if likeness.of(posed[i]) < max(least, as_given[i] - _UNLIKE / 4)]
        if not misled:
            unmasked = [i for i in odd if views[i].mask is not None and as_given[i] > least]
            return _corrections(
                views, poses, unmasked, [i for i in odd if i not in unmasked], any(freedom)
            ), hull
        agreeing = [i for i in agreeing if i not in misled]
    message = (
        "the views disagree about where the object is, and no majority could correct that: check that each "
        "has its own pose and mask, and that nothing moved during the capture"
    )
    return Corrections(findings=[Finding("poses", [], message)]), None


def _vote(views: Sequence[View], cameras: dict[int, Camera]) -> tuple[Solid | None, list[int]]:
    """The masks' hull if they agree, and else the views that are outvoted."""
    voters = [i for i in cameras if views[i].mask is not None]
    if len(voters) < LEAST_VIEWS - 1:
        return None, []
    hull = VisualHull([cameras[i] for i in voters], [views[i].outline_distance for i in voters])
    bounds = agreed_bounds(hull)
    outvoted = outvoted_masks(hull, bounds)
    if outvoted == []:
        return hull.cells(bounds, CELLS, slack=0), []
    return None, voters if outvoted is None else [voters[i] for i in outvoted]


def _corrections(
    views: Sequence[View], poses: Poses, unmasked: list[int], lost: list[int], may_leave_out: bool
) -> Corrections:
    findings = []

    def note(check: str, indices: Sequence[int], message: str, done: str) -> None:
        labels = [f"train/{views[i].name}" for i in indices if len(indices) < len(views)]
        if indices:
            findings.append(Finding(check, labels, message, not done, done))

    motions = {}
    if poses.moved:
        old = np.array([views[i].camera.world_from_camera for i in poses.moved])
        new = np.array([poses.cameras[i].world_from_camera for i in poses.moved])
        moves = new @ np.linalg.inv(old)
        motions = {views[i].name: move.tolist() for i, move in zip(poses.moved, moves, strict=True)}
        shift = np.linalg.norm(new[:, :3, 3] - old[:, :3, 3], axis=1).mean()
        turn = np.degrees(Rotation.from_matrix(moves[:, :3, :3]).magnitude().mean())
        done = f"moved by {1000 * shift:.1f} mm and {turn:.2f}°{' on average' * (len(moves) > 1)}"
        note("poses", poses.moved, "the pose disagrees with the other views", done)
    if len(poses.moved) == len(poses.cameras):
        unjudged = sorted(set(range(len(views))) - {*poses.moved, *unmasked, *lost})
        note(
            "poses",
            unjudged,
            "every other pose was off, and this one has no mask to correct it by: add one",
            "",
        )
    findings += causes(poses.optics, views[0].camera.intrinsics.focal)
    note("masks", unmasked, "the other views outvote the mask: mark the object in it again", "mask not used")
    message = "the view does not fit the others, at or near its pose: correct its pose, or remove it"
    note("poses", lost, message, "left out" if may_leave_out else "")
    return Corrections(
        motions,
        poses.optics,
        size_doubt=poses.size_doubt,
        unmasked=[views[i].name for i in unmasked],
        left_out=[views[i].name for i in lost if may_leave_out],
        findings=findings,
    )
