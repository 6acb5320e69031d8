"""A study's tables, from its run folders alone."""

import logging
from typing import Any

from anerf.reports.study import write_study
from anerf.runs.origin import UNRECORDED
from anerf.runs.source import anerf_code
from anerf.sweeps.meshes import mesh_figures
from anerf.sweeps.plan import Plan, Row, SweepFolder

logger = logging.getLogger(__name__)

_LENGTHS = (
    "surface_mm",
    "expected_error_mm",
    "chamfer_mm",
    "shared_chamfer_mm",
    "accuracy_mm",
    "completeness_mm",
)
_IMAGES = (
    "psnr_off",
    "psnr_on",
    "train_psnr_off",
    "train_psnr_on",
    "whole_psnr_off",
    "whole_ssim_off",
    "pattern_correlation",
)
_BY_THRESHOLD = ("p_", "recall_", "fscore_")
_COSTS = ("train_seconds", "wall_seconds", "peak_memory_gb")


def write_results(sweep: SweepFolder, plan: Plan) -> str:
    """Returns the table as Markdown. Only a finished run has figures."""
    folder, records = sweep.plan(plan.study).parent, [_record(sweep, row) for row in plan.rows]
    labels = list(dict.fromkeys(label for row in plan.rows for label in row.labels))
    labels += ["rig"] * any(row.cameras > 1 for row in plan.rows)
    remarks = ["A quick study: its figures only show that it works."] * plan.is_quick
    if outside := dict.fromkeys(row.labels["model"] for row in plan.rows if row.mesh):
        remarks.append(f"Given as meshes: {', '.join(outside)}.")
    finished = [record for record in records if "anerf" in record]
    versions = {version for record in finished for version in record["anerf"].split()}
    sources = {(record["model"], record["source"]) for record in finished}
    mixed = ["anerf"] * (len(versions) > 1) + ["source"] * (len(sources) > len(dict(sources)))
    if mixed:  # As labels, they also keep such runs out of each other's means.
        labels += mixed
        remarks.append(f"These runs were made by different code: see {' and '.join(mixed)}.")
    if older := versions - {anerf_code()}:
        cure = "give another out= to train them with this code"
        logger.warning("anerf %s made some runs, and this is %s: %s", ", ".join(older), anerf_code(), cure)

    pages = {row.name: sweep.note(row, "log") for row in plan.rows}
    pages |= {row.name: sweep.run(row).report for row in plan.rows if sweep.status(row) == "finished"}
    links, remark = {name: page for name, page in pages.items() if page.exists()}, " ".join(remarks)
    logger.info("writing %s", folder)
    meshes = mesh_figures(sweep, plan)
    return write_study(folder, plan.study, plan.question, remark, records, labels, plan.axes, links, meshes)


def _record(sweep: SweepFolder, row: Row) -> dict[str, Any]:
    rig = {} if row.mesh else {"rig": "two cameras" if row.cameras > 1 else "one camera"}
    return row.labels | rig | {"seed": row.seed} | _outcome(sweep, row) | {"run": row.name}


def _outcome(sweep: SweepFolder, row: Row) -> dict[str, Any]:
    status, run = sweep.status(row), sweep.run(row)
    if status != "finished":
        return {"status": status} | ({"error": sweep.failure(row)} if status == "failed" else {})
    metrics, config = run.stored_metrics(), run.stored_config()
    origin = metrics.get("origin") or {"anerf": [UNRECORDED], "source": None}
    names = [*_LENGTHS, *(name for name in metrics if name.startswith(_BY_THRESHOLD)), *_IMAGES, *_COSTS]
    figures = {name: float(f"{metrics[name]:.5g}") for name in names if metrics.get(name) is not None}
    if row.mesh:
        return {"status": status, **figures, "mesh": row.mesh}
    return {
        "status": status,
        "verdict": metrics.get("verdict", ""),
        **figures,
        "steps": metrics["steps"],
        "masks": "as captured" if config["data"]["masks"] else "none",
        "anerf": " ".join(origin["anerf"]),
        "source": origin["source"] or "stock",
    }
