"""Reads a study's results from its run folders."""

from typing import Any

import yaml

from anerf.sweeps.plan import Plan, Row, SweepFolder

_LENGTHS = ("surface_mm", "chamfer_mm", "accuracy_mm", "completeness_mm")
_IMAGES = ("psnr_off", "psnr_on", "train_psnr_off", "train_psnr_on")
_BY_THRESHOLD = ("p_", "recall_", "fscore_")
_COSTS = ("train_seconds", "wall_seconds", "peak_memory_gb")


def study_records(sweep: SweepFolder, plan: Plan) -> list[dict[str, Any]]:
    """One for each row. Only a finished run has figures."""
    return [row.labels | {"seed": row.seed} | _outcome(sweep, row) | {"run": row.name} for row in plan.rows]


def _outcome(sweep: SweepFolder, row: Row) -> dict[str, Any]:
    status, run = sweep.status(row), sweep.run(row)
    if status != "finished":
        return {"status": status} | ({"error": sweep.failure(row)} if status == "failed" else {})
    metrics, config = run.stored_metrics(), yaml.safe_load(run.config.read_bytes())
    names = [*_LENGTHS, *(name for name in metrics if name.startswith(_BY_THRESHOLD)), *_IMAGES, *_COSTS]
    return {
        "status": status,
        **{name: float(f"{metrics[name]:.5g}") for name in names if metrics.get(name) is not None},
        "steps": metrics["steps"],
        "masks": "as captured" if config["data"]["masks"] else "none",
    }
