"""Hands a sweep's jobs to one of Hydra's launchers."""

import logging
import os
import sys
from collections.abc import Callable, Sequence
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
from anerf.sweeps.plan import Plan, SweepFolder
from anerf.sweeps.progress import watching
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
    """`overrides` are Hydra's own. Without `trains`, the jobs only render their scenes."""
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
    if not trains:
        left = list({repr(job.point.synth): job for job in left if not job.point.capture}.values())
    things = f"runs of {len(distinct)}" if trains else "scenes"
    logger.info("%d %s to do; logs are in %s", len(left), things, sweep.path / "logs")
    if not left:
        return
    rows = [job.row for job in left]
    with watching(sweep, rows, len(distinct) if trains else None), TemporaryDirectory() as locks:

        def task(config: DictConfig) -> None:
            with free_slot(slots, Path(locks)) as slot:
                run_job(left[config.job], sweep, slot, trains)

        _multirun(task, len(left), overrides, sweep.path / plan.study / ".hydra", launcher)
    if not trains:
        sweep.require_results([row for row in rows if sweep.status(row) == "failed"], len(rows))


def _slots(launcher: str, job_count: str | None, job: Job) -> list[Slot]:
    """Empty where jobs run one at a time, or where a cluster gives each its share."""
    if launcher not in ("joblib", "submitit_local"):
        return []
    import torch

    require(":" not in job.device, "each job is given its own GPU: choose them with CUDA_VISIBLE_DEVICES")
    require(
        job_count in (None, "-1") or (str(job_count).isdecimal() and int(str(job_count))),
        f"hydra.launcher.n_jobs={job_count}: give 1 or more",
    )
    gpus = 0 if job.device == "cpu" else torch.cuda.device_count()
    return divide_machine(gpus, max(int(job_count or 0), 0), job.threads)


def _in_wandb_group(job: Job, group: str) -> Job:
    named = quote_paths([f"logger.group={group}"], ["logger.group"]) * ("logger=wandb" in job.point.train)
    return replace(job, point=replace(job.point, train=[*named, *job.point.train]))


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
