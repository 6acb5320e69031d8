"""Scores files, and folders of them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tqdm import tqdm

from anerf.errors import AnerfError, require
from anerf.evaluation.protocol import ScoringProtocol
from anerf.evaluation.scoring import Evaluation, score
from anerf.evaluation.sizes import check_is_in_metres, check_same_units
from anerf.formats.columns import Columns
from anerf.formats.reading import MAX_POINTS, SUFFIXES, read_surface_file
from anerf.geometry.camera import Camera
from anerf.geometry.surface import Surface


@dataclass(frozen=True, eq=False)
class _Input:
    surface: Surface
    record: dict[str, Any]


def score_files(
    pred: Path | str,
    truth: Path | str,
    protocol: ScoringProtocol | None = None,
    *,
    pred_units: str | None = None,
    truth_units: str | None = None,
    pred_columns: Columns | None = None,
    truth_columns: Columns | None = None,
    cameras: Sequence[Camera] = (),
    max_points: int = MAX_POINTS,
) -> Evaluation:
    """As `score`; the metrics also say what was read, under "inputs"."""
    inputs = (
        _read(Path(pred), pred_units, max_points, pred_columns, "pred"),
        _read(Path(truth), truth_units, max_points, truth_columns, "truth"),
    )
    return _score(*inputs, protocol, cameras)


def score_folder(
    pred: Path | str,
    truth: Path | str,
    protocol: ScoringProtocol | None = None,
    *,
    pred_units: str | None = None,
    truth_units: str | None = None,
    pred_columns: Columns | None = None,
    truth_columns: Columns | None = None,
    cameras: Sequence[Camera] = (),
    max_points: int = MAX_POINTS,
    match: str = "*",
    ignore: Collection[Path] = (),
) -> list[dict[str, Any]]:
    """The metrics of each file, under its name as "file". One that fails has an "error" instead.

    `truth` is one file for all, or a folder with the same names, in any format.
    """
    folder, truth = Path(pred).resolve(), Path(truth).resolve()
    require(folder != truth, f"pred and truth are both {folder}: give two folders")
    require(match.strip("./") and not Path(match).is_absolute(), "match must be a pattern such as */mesh.ply")
    paths = [path for path in _surface_files(folder, match) if path.resolve() not in (truth, *ignore)]
    require(paths, f"{folder} has no cloud or mesh that matches {match!r}: check pred and match")
    common_truth = None if truth.is_dir() else _read(truth, truth_units, max_points, truth_columns, "truth")
    rows = []
    for path in tqdm(paths, "scoring", unit="file", disable=None):
        name = path.relative_to(folder)
        try:
            true = common_truth or _read(
                _namesake(truth / name), truth_units, max_points, truth_columns, "truth"
            )
            result = _score(
                _read(path, pred_units, max_points, pred_columns, "pred"), true, protocol, cameras
            ).metrics
        except (AnerfError, OSError) as error:
            result = {"error": str(error)}
        rows.append({"file": name.as_posix(), **result})
    return rows


def _read(path: Path, units: str | None, max_points: int, columns: Columns | None, role: str) -> _Input:
    file = read_surface_file(path, units, max_points, columns, role)
    surface = file.surface
    counts = {"points": len(surface.points), "faces": 0 if surface.faces is None else len(surface.faces)}
    units_read = {"units": file.units, "units_from": file.units_from}
    return _Input(surface, {"path": str(path), **units_read, **counts, **file.dropped})


def _score(
    pred: _Input, truth: _Input, protocol: ScoringProtocol | None, cameras: Sequence[Camera]
) -> Evaluation:
    try:
        _check_units(pred, truth, protocol or ScoringProtocol(), has_cameras=bool(cameras))
        evaluation = score(pred.surface, truth.surface, protocol, cameras=cameras)
    except AnerfError as error:
        raise AnerfError(f"{pred.record['path']} against {truth.record['path']}: {error}") from error
    evaluation.metrics["inputs"] = {"pred": pred.record, "truth": truth.record}
    return evaluation


def _check_units(pred: _Input, truth: _Input, protocol: ScoringProtocol, has_cameras: bool) -> None:
    if not protocol.check_units:
        return
    # A prediction that may be scaled says nothing of the truth's units, and its own do not matter.
    records = {"truth": truth.record} | ({} if protocol.align_scale else {"pred": pred.record})
    units = {
        role: record["units"]
        for source in ("default", "option")
        for role, record in records.items()
        if record["units_from"] == source
    }
    if units and not protocol.align_scale:  # A scan of part of the truth hides some of an inch's 25.4.
        check_same_units(pred.surface, truth.surface, units, most_ratio=15)
    if not has_cameras and all(record["units_from"] == "default" for record in records.values()):
        is_stl = any(record["path"].lower().endswith(".stl") for record in records.values())
        check_is_in_metres(truth.surface, is_stl)


def _surface_files(folder: Path, match: str) -> list[Path]:
    paths = (path for path in folder.glob(match) if not path.name.startswith("."))
    return sorted(path for path in paths if path.suffix.lower() in SUFFIXES and not path.is_dir())


def _namesake(path: Path) -> Path:
    if path.is_file():
        return path
    found = [other for other in _surface_files(path.parent, "*") if other.stem == path.stem]
    require(
        len(found) == 1, f"{path.parent} has {len(found)} files named {path.stem}.*: it needs exactly one"
    )
    return found[0]
