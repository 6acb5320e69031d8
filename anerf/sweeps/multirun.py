"""`anerf train -m`: Hydra's sweep syntax, run as a study of its own."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

from hydra.core.override_parser.types import Quote, QuotedString

from anerf.configs import swept_values
from anerf.configs.arguments import key_of, last_value, split_off, value_of
from anerf.configs.recipes import DEMO
from anerf.errors import require
from anerf.runs.settings import as_path, plain_config
from anerf.stages.request import PATH_KEYS
from anerf.sweeps.jobs import Job
from anerf.sweeps.plan import Plan, SweepFolder
from anerf.sweeps.planning import config_of, distinct, job_for
from anerf.sweeps.study import Point


def plan_multirun(arguments: Sequence[str]) -> tuple[SweepFolder, Plan, list[Job]]:
    places, arguments = split_off(arguments, ["out", "hydra.sweep.dir"])
    out = last_value(places, "out")
    each_out = out if out and "${" in out else None
    folder = (not each_out and out) or last_value(places, "hydra.sweep.dir") or "runs/multirun"

    choices = [_choices(argument) for argument in arguments]
    swept = [index for index, options in enumerate(choices) if len(options) > 1]
    grid = [list(chosen) for chosen in product(*choices)]
    jobs = distinct(_job(chosen, [chosen[index] for index in swept], each_out) for chosen in grid)
    require(
        each_out is None or len({job.row.out for job in jobs}) == len({job.row.name for job in jobs}),
        f"out={each_out} is the same folder for several runs: name every swept key in it",
    )
    labels = jobs[0].row.labels
    axes = [key for key in labels if all(type(job.row.labels[key]) in (int, float) for job in jobs)]
    plan = Plan("multirun", " ".join(arguments), axes[:1], [job.row for job in jobs])
    return SweepFolder(as_path(folder)), plan, jobs


def _choices(argument: str) -> list[str]:
    """Paths are kept as typed, but for the commas between them."""
    key, _, value = argument.partition("=")
    if key_of(argument) in PATH_KEYS and not value.startswith(("'", '"')):
        return [f"{key}={path}" for path in value.split(",")]
    return swept_values(argument)


def _job(overrides: list[str], swept: Sequence[str], each_out: str | None) -> Job:
    config = config_of(*overrides)
    labels = {key_of(override): _label(override) for override in swept}
    capture = config.data.path
    scene = str(labels.pop("data.path", capture.name if capture else "demo"))
    labels.pop("seed", None)
    job = job_for(Point(scene, labels, DEMO, overrides, capture))
    if each_out is None:
        return job
    quoted = QuotedString(each_out, Quote.single).with_quotes()  # So that Hydra fills it in.
    out = config_of(*overrides, f"out={quoted}").out
    return replace(job, row=replace(job.row, out=str(out)), settings=plain_config(config))


def _label(override: str) -> str | float:
    text = value_of(override)
    if "_" in text or key_of(override) in PATH_KEYS:
        return text
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        return text
