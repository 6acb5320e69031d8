"""Calibration numbers as files give them, checked before anything trusts them."""

from pathlib import Path

import numpy as np
from jaxtyping import Float

from anerf.capture.limits import MAX_EMITTERS
from anerf.errors import AnerfError, require

# Wide enough for a rotation printed to four decimals.
_RIGID_TOLERANCE = 1e-3


def read_array(path: Path, shape: tuple[int, ...]) -> Float[np.ndarray, "..."]:
    return as_array(_loaded(path, shape), shape, str(path))


def read_emitters(path: Path) -> Float[np.ndarray, "emitters 3"]:
    """One position, or a row for each."""
    values = np.atleast_2d(np.squeeze(_loaded(path, (3,))))
    require(0 < len(values) <= MAX_EMITTERS, f"{path} must hold from 1 to {MAX_EMITTERS} positions")
    return np.array([as_array(row, (3,), str(path)) for row in values])


def _loaded(path: Path, shape: tuple[int, ...]) -> np.ndarray:
    require(path.is_file(), f"{path} is missing: it should hold an array of shape {shape}")
    try:
        return np.load(path)
    except (ValueError, EOFError) as error:
        raise AnerfError(
            f"{path} is cut short or is not a NumPy array: save it again with np.save"
        ) from error


def as_array(values: object, shape: tuple[int, ...], source: str) -> Float[np.ndarray, "..."]:
    try:
        array = np.squeeze(np.asarray(values, dtype=float))
    except (TypeError, ValueError) as error:
        wanted = f"an array of numbers of shape {shape}" if shape else "a number"
        raise AnerfError(f"{source} must be {wanted}") from error
    require(array.shape == shape, f"{source} has shape {array.shape}: it must be {shape}")
    require(np.isfinite(array).all(), f"{source} holds NaN or infinity: give finite numbers")
    return array


def rigid_pose(pose: Float[np.ndarray, "4 4"], source: str) -> Float[np.ndarray, "4 4"]:
    """`pose` with its rounding errors removed. Scale, shear and mirroring are refused."""
    rotation = pose[:3, :3]
    require(
        np.allclose(pose[3], [0, 0, 0, 1], atol=_RIGID_TOLERANCE),
        f"{source} is not a rigid pose: its last row must be 0 0 0 1 (is it transposed?)",
    )
    require(
        np.allclose(rotation.T @ rotation, np.eye(3), atol=_RIGID_TOLERANCE) and np.linalg.det(rotation) > 0,
        f"{source} is not a rigid pose: remove the scale, shear or mirroring from its rotation",
    )
    left, _, right = np.linalg.svd(rotation)
    rigid = np.eye(4)
    rigid[:3, :3], rigid[:3, 3] = left @ right, pose[:3, 3]
    return rigid


def pinhole_matrix(matrix: Float[np.ndarray, "3 3"], source: str) -> Float[np.ndarray, "3 3"]:
    zeros_and_one = matrix[[0, 1, 2, 2, 2], [1, 0, 0, 1, 2]]
    require(
        matrix[0, 0] > 0 and matrix[1, 1] > 0 and np.allclose(zeros_and_one, [0, 0, 0, 0, 1], atol=1e-6),
        f"{source} is not a pinhole matrix: it must be [[fx, 0, cx], [0, fy, cy], [0, 0, 1]]",
    )
    return matrix
