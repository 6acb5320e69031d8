"""Clouds saved by numpy."""

from pathlib import Path

import numpy as np

from anerf.formats.columns import MOST_COLUMNS, Columns, check_first_three, chosen_columns
from anerf.formats.parts import check_count, cloud_from_fields
from anerf.geometry.surface import Surface


def read_npy(path: Path, max_points: int, columns: Columns | None = None) -> Surface:
    """Shapes (n, 3 or more), (3, n), (height, width, 3), or records with x, y and z."""
    try:
        values = np.lib.format.open_memmap(path, mode="r")
    except Exception as error:  # A damaged header fails inside Python's own tokenizer, in several ways.
        raise ValueError("it is cut short or not an array of numbers; save it with numpy.save") from error
    if names := values.dtype.names:
        check_count(values.size, max_points)
        fields = {name.lower(): values.ravel()[name] for name in names if values.dtype[name].kind in "fiu"}
        return cloud_from_fields(fields, ("nx", "ny", "nz"))
    shape = values.shape
    if values.ndim == 2 and shape[0] == 3 and shape[1] > 9 and not columns:
        values = values.T
    if values.dtype.kind not in "fiu" or values.ndim == 0 or not 3 <= values.shape[-1] <= MOST_COLUMNS:
        raise ValueError(f"it holds {values.dtype} of shape {shape}; save numbers of shape (n, 3)")
    check_count(values.size // values.shape[-1], max_points)
    if not columns and values.ndim == 2:
        check_first_three(values[:: 1 + len(values) // 1000].astype(float))
    chosen = chosen_columns(columns or [1, 2, 3], [], values.shape[-1])
    return Surface(np.stack([values[..., i] for i in chosen], -1, dtype=np.float64).reshape(-1, 3))
