"""Hands a sweep's jobs to one of Hydra's launchers, and ends with the report."""

import logging
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import hydra
from hydra.errors import HydraException
from omegaconf import DictConfig

from anerf.configs import check_overrides
from anerf.configs.arguments import key_of, quote_paths
from anerf.errors import AnerfError, require
from anerf.sweeps.jobs import Job, run_job
from anerf.sweeps.plan import Plan, Row, SweepFolder
from anerf.sweeps.progress import described, watching
from anerf.sweeps.results import study_records
from anerf.sweeps.slots import Slot, divide_machine, free_slot

logger = logging.getLogger(__name__)

_PLUGINS = {"joblib": "joblib", "submitit_local": "submitit", "submitit_slurm": "submitit"}
_DEFAULTS = {
    # A run resumes from its checkpoint, so one that ran out of time is simply queued again.
    "submitit_slurm": ["hydra.launcher.max_num_timeout=100", "hydra.launcher.cpus_per_task=4"],
    # It starts all jobs at once, and their wait for a slot counts.
    "submitit_local": ["hydra.launcher.timeout_min=525600"],
}


def launch(
    sweep: SweepFolder, plan: Plan, jobs: Sequence[Job], overrides: Sequence[str], trains: bool = True
) -> None:
    """`overrides` are Hydra's own. Raises, after the report, unless every job succeeded."""
    given = {key_of(override): override.partition("=")[2] for override in overrides}
    launcher = given.get("hydra/launcher", "basic")
    require("hydra/sweeper" not in given, "a sweep is a grid, and takes no hydra/sweeper: leave it out")
    plugin = _PLUGINS.get(launcher)
    require(
        plugin is None or find_spec(f"hydra_plugins.hydra_{plugin}_launcher"),
        f"hydra/launcher={launcher} needs its plugin: `pip install hydra-{plugin}-launcher`",
    )
    slots = _slots(launcher, given.get("hydra.launcher.n_jobs"), jobs[0])
    overrides = [*_DEFAULTS.get(launcher, []), *overrides]
    overrides += [f"hydra.launcher.n_jobs={len(slots)}"] if launcher == "joblib" else []
    check_overrides("launch", overrides)

    sweep.begin(plan, records=trains)
    distinct = {job.row.name: _in_wandb_group(job, f"{sweep.path.name}-{plan.study}") for job in jobs}
    left = [job for job in distinct.values() if sweep.status(job.row) != "finished" or job.row.out]
    progress: AbstractContextManager[None]
    if trains:
        progress = watching(sweep, [job.row for job in left], skipped=len(distinct) - len(left))
    else:
        left, progress = (
            list({repr(job.synth): job for job in left if not job.capture}.values()),
            nullcontext(),
        )
    things = f"runs of {len(distinct)}" if trains else "scenes"
    logger.info("%d %s to do; logs are in %s", len(left), things, sweep.path / "logs")
    if left:
        with progress, TemporaryDirectory() as locks:
            task = _task(left, sweep, slots, Path(locks), trains)
            _multirun(task, len(left), overrides, sweep.path / plan.study / ".hydra", launcher)
    if trains:
        finish(sweep, plan)
    else:
        _require_success(sweep, [job.row for job in left if sweep.status(job.row) == "failed"], len(left))


def finish(sweep: SweepFolder, plan: Plan) -> None:
    """Writes and prints the study's results, from its run folders alone."""
    from anerf.reports.study import write_study  # Jobs import this module, and need no plots.

    folder, statuses = sweep.plan(plan.study).parent, [sweep.status(row) for row in plan.rows]
    labels = list(dict.fromkeys(label for row in plan.rows for label in row.labels))
    pages = {
        row.name: sweep.run(row).report if status == "finished" else sweep.note(row, "log")
        for row, status in zip(plan.rows, statuses, strict=True)
    }
    links = {name: page for name, page in pages.items() if page.exists()}
    remark = "A quick study: its figures only show that it works." if plan.is_quick else ""
    records = study_records(sweep, plan)
    print(write_study(folder, plan.study, plan.question, remark, records, labels, plan.axes, links))
    logger.info("wrote %s", folder)
    _require_success(sweep, [row for row in plan.rows if sweep.status(row) != "finished"], len(plan.rows))


def _require_success(sweep: SweepFolder, lacking: Sequence[Row], total: int) -> None:
    reasons = [
        f"\n  {described(row)}: {sweep.failure(row) if sweep.status(row) == 'failed' else 'unfinished'}"
        for row in lacking[:10]
    ]
    cure = "running the sweep again retries them"
    require(not lacking, f"{len(lacking)} of {total} jobs have no result; {cure}:{''.join(reasons)}")


def _slots(launcher: str, job_count: str | None, job: Job) -> list[Slot]:
    """Empty where jobs run one at a time, or where a cluster gives each its share."""
    if launcher not in ("joblib", "submitit_local"):
        return []
    import torch

    from anerf.cli.planning import composed

    config = composed(*job.train)
    require(":" not in config.device, "each job is given its own GPU: choose them with CUDA_VISIBLE_DEVICES")
    require(
        job_count in (None, "-1") or (str(job_count).isdecimal() and int(str(job_count))),
        f"hydra.launcher.n_jobs={job_count}: give 1 or more",
    )
    gpus = 0 if config.device == "cpu" else torch.cuda.device_count()
    return divide_machine(gpus, max(int(job_count or 0), 0), config.threads)


def _in_wandb_group(job: Job, group: str) -> Job:
    if "logger=wandb" not in job.train:
        return job
    return replace(job, train=[*quote_paths([f"logger.group={group}"], ["logger.group"]), *job.train])


def _task(
    jobs: Sequence[Job], sweep: SweepFolder, slots: Sequence[Slot], locks: Path, trains: bool
) -> Callable[[DictConfig], None]:
    def task(config: DictConfig) -> None:
        if not slots:
            run_job(jobs[config.job], sweep, Slot(), trains)
            return
        with free_slot(slots, locks) as slot:
            run_job(jobs[config.job], sweep, slot, trains)

    return task


def _multirun(
    task: Callable[[DictConfig], None], count: int, overrides: Sequence[str], folder: Path, launcher: str
) -> None:
    """Hydra's only public way to a launcher is its command line."""
    place = quote_paths([f"hydra.sweep.dir={folder}"], ["hydra.sweep.dir"])
    command, has_returned = ["anerf", "--multirun", f"job=range({count})", *place, *overrides], False
    with patch.object(sys, "argv", command), patch.dict(os.environ, HYDRA_FULL_ERROR="1"):
        try:
            hydra.main("pkg://anerf.configs", "launch", version_base="1.3")(task)()
            has_returned = True
        except HydraException as error:
            raise AnerfError(f"{str(error).splitlines()[0]}: check the hydra keys") from error
        except RuntimeError as error:  # A lost worker, or a job that the cluster refused or cancelled.
            logger.error("the launcher stopped: %s", error)
        finally:
            if launcher == "submitit_slurm" and not has_returned:
                logger.warning("any jobs in Slurm's queue go on: `scancel --me --name anerf` stops them")
