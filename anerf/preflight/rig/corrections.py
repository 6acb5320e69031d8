"""What was found and corrected in a capture. A run stores it, and all that opens the run applies it."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from statistics import median
from typing import Any, Self

import numpy as np

from anerf.adjustment.optics import Optics
from anerf.capture.types import View
from anerf.findings import Finding
from anerf.geometry.camera import Camera


@dataclass(frozen=True)
class Refinement:
    """What may be corrected before training, and refined in it."""

    poses: bool = True  # With them, the optics and the scale.
    projector: bool = True
    exposure: bool = True


@dataclass(frozen=True)
class Corrections:
    """Views go by their names, and are training views. The defaults change nothing."""

    motions: dict[str, list[list[float]]] = field(
        default_factory=dict
    )  # Of a view's rig, as world_from_world.
    optics: Optics = field(default_factory=Optics)
    projector_shift: list[float] | None = None  # Metres, in the camera's frame.
    further_emitters: list[list[float]] = field(
        default_factory=list
    )  # As `Camera` has them, if they were found.
    off_gains: dict[str, float] = field(default_factory=dict)  # Factors on the off images.
    unmasked: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)  # Those that are faults could not be corrected.
    # What reading the capture had already applied, for `calibration.json` to hand on.
    given_optics: Optics = field(default_factory=Optics)
    size_doubt: float = 0.0  # The standard deviation that the rig leaves in any length, as a share of it.
    is_checked: bool = False  # Whether it also holds what the checks found, and took away.

    @property
    def scale(self) -> float:
        """Of the cameras' positions, about the origin, after their motions."""
        return float(np.exp(-self.optics.depths))

    def applied_to(self, views: Sequence[View]) -> list[View]:
        """The training views that are kept."""
        return [self.of_view(view, view.name) for view in views if view.name not in self.left_out]

    def of_view(self, view: View, name: str | None) -> View:
        """`name` is None for a held-out view, which gets only what concerns the rig as a whole."""
        gain = self.off_gains.get(name, 1) if name is not None else median(self.off_gains.values() or [1])
        is_moved = name in self.motions or (self.optics, self.projector_shift) != (Optics(), None)
        if not (is_moved or gain != 1 or name in self.unmasked):
            return view
        projector = self._projector(name, view.camera, view.projector)
        left, *right = (
            replace(
                imager,
                camera=self._imager(name, view.camera, imager.camera),
                projector=projector,
                off=imager.off if gain == 1 else gain * imager.off,
                mask=None if name in self.unmasked else imager.mask,
                projector_is_known=imager.projector_is_known or self.projector_shift is not None,
            )
            for imager in view.imagers
        )
        return replace(left, right=right[0] if right else None)

    def rig(self, name: str | None, camera: Camera, projector: Camera) -> tuple[Camera, Camera]:
        """A view's camera and projector, as `of_view` gives them."""
        return self._imager(name, camera, camera), self._projector(name, camera, projector)

    def to_plain(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> Self:
        optics, given = (Optics(**plain.get(name, {})) for name in ("optics", "given_optics"))
        findings = [Finding(**finding) for finding in plain.get("findings", [])]
        return replace(cls(**plain), optics=optics, given_optics=given, findings=findings)

    def _motion(self, name: str | None, camera: Camera) -> np.ndarray:
        motion = np.array(self.motions[name]) if name in self.motions else np.eye(4)
        motion[:3, 3] += (self.scale - 1) * camera.moved(motion).position
        return motion

    def _imager(self, name: str | None, camera: Camera, imager: Camera) -> Camera:
        real = self.optics.imager(imager, None if imager is camera else camera)
        return real.moved(self._motion(name, camera))

    def _projector(self, name: str | None, camera: Camera, projector: Camera) -> Camera:
        within_rig = np.eye(4)
        within_rig[:3, 3] = camera.rotation @ (self.projector_shift or np.zeros(3))
        projector = replace(projector, further_emitters=projector.further_emitters or self.further_emitters)
        return projector.moved(self._motion(name, camera) @ within_rig)
