"""The rig as it is thought to be: what was given, and by how much each unknown departs from that."""

from dataclasses import dataclass, field, fields
from functools import cached_property

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from anerf.adjustment.optics import Optics

Poses = Float[np.ndarray, "n 4 4"]
Widths = Float[np.ndarray, "rows"] | float

_LONGEST_GAP = 1.0  # Seconds. A neighbour that is farther off says nothing of a frame's speed.
# What a calibrated camera's usually are, and the most that they may be.
_USUAL = Optics(3e-4, 1e-4, 1e-3, 1e-3, 3e-5, 3e-4, 3e-4, 3e-4, 0.02, 1e-4)
_WIDEST = Optics(0.05, 0.005, 0.02, 0.02, 0.2, 0.05, 0.05, 0.05, 0.05, 0.05)


@dataclass(frozen=True, eq=False)
class Unknowns:
    """Of one kind, with a row for each thing that has them. They are drawn to 0, by a prior with heavy tails.

    Unless their `usual` spread is known it is measured, and if nothing calls for one it shrinks to `least`.
    """

    values: Float[np.ndarray, "rows size"]
    widest: Widths  # A row with 0 is held where it is.
    usual: Widths | None = None
    least: float = 0.0
    first: float = np.inf  # The spread to start from, if that is under `widest`.
    like: str | None = None  # The kind whose spread they have, if nothing can measure their own.

    @classmethod
    def free(cls, values: Float[np.ndarray, "rows size"], width: Widths) -> "Unknowns":
        return cls(values, width, usual=10 * width)


@dataclass(frozen=True, eq=False)
class Estimate:
    """It has the unknowns `turns` and `shifts`, of each view in its own frame, `optics`, and any others."""

    given: Poses
    unknowns: dict[str, Unknowns]
    given_optics: Optics = field(default_factory=Optics)
    times: Float[np.ndarray, "n"] | None = None  # Of a recording's frames, in seconds.

    def __getitem__(self, name: str) -> Float[np.ndarray, "rows size"]:
        return self.unknowns[name].values

    @cached_property
    def poses(self) -> Poses:
        return self.given @ motions(np.hstack([self["turns"], self["shifts"]]))

    @cached_property
    def optics(self) -> Optics:
        return self.given_optics + Optics(*self["optics"][:, 0].tolist())

    @cached_property
    def velocities(self) -> Float[np.ndarray, "n 6"]:
        """Each view's, from the views before and after it."""
        if self.times is None or len(self.times) < 2:
            return np.zeros((len(self.given), 6))
        gaps = np.diff(self.times)[:, None].clip(min=1e-6)
        steps = np.linalg.inv(self.poses[:-1]) @ self.poses[1:]
        turns, shifts = Rotation.from_matrix(steps[:, :3, :3]).as_rotvec(), steps[:, :3, 3]
        # An arc's chord is turned by half of the arc.
        speeds = np.hstack([turns, shifts - np.cross(turns, shifts) / 2]) / gaps
        weights = np.pad((gaps < _LONGEST_GAP) / gaps, [(1, 1), (0, 0)])
        weighted = weights * np.pad(speeds, [(1, 1), (0, 0)])
        return (weighted[:-1] + weighted[1:]) / (weights[:-1] + weights[1:] + 1e-12)


def motions(steps: Float[np.ndarray, "n 6"]) -> Poses:
    """From rotation vectors and shifts."""
    moved = np.tile(np.eye(4), (len(steps), 1, 1))
    moved[:, :3, :3], moved[:, :3, 3] = Rotation.from_rotvec(steps[:, :3]).as_matrix(), steps[:, 3:]
    return moved


def unknown_optics(
    held: tuple[str, ...] = (), start: Optics | None = None, wrong: tuple[str, ...] = ()
) -> Unknowns:
    """All but the fields that are `held`. One that no evidence bears on stays as it is.

    Those that are known to be `wrong` are not drawn to their given value.
    """
    names = [part.name for part in fields(Optics)]
    values, usual, widest = (
        np.array([getattr(each, name) for name in names]) for each in (start or Optics(), _USUAL, _WIDEST)
    )
    usual = np.where(np.isin(names, wrong), widest, usual)
    return Unknowns(values[:, None], widest * ~np.isin(names, held), usual, first=_WIDEST.offset / 4)
