"""`anerf train -m`: Hydra's sweep syntax, run as a study of its own."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

from hydra.core.override_parser.types import Quote, QuotedString

from anerf.cli.launching import launch
from anerf.cli.planning import composed, job_for
from anerf.cli.train import PATH_KEYS
from anerf.configs import swept_values
from anerf.configs.arguments import is_quoted, key_of, split_off
from anerf.errors import require
from anerf.sweeps.jobs import Job
from anerf.sweeps.plan import Plan, SweepFolder
from anerf.sweeps.study import Point


def run(arguments: Sequence[str]) -> None:
    places, arguments = split_off(arguments, ["out", "hydra.sweep.dir"])
    launcher, arguments = split_off(arguments, ["hydra"])
    place = {key_of(argument): _value(argument) for argument in places if _value(argument) != "null"}
    each_out = place.pop("out") if "${" in place.get("out", "") else None
    folder = place.get("out") or place.get("hydra.sweep.dir") or "runs/multirun"

    choices = [_choices(argument) for argument in arguments]
    swept = [index for index, options in enumerate(choices) if len(options) > 1]
    jobs = [_job(list(chosen), [chosen[index] for index in swept], each_out) for chosen in product(*choices)]
    jobs = list({repr(job.row): job for job in jobs}.values())
    outs = {job.row.out: job.row.name for job in jobs}
    require(
        each_out is None or len(outs) == len({job.row.name for job in jobs}),
        f"out={each_out} is the same folder for several runs: name every swept key in it",
    )
    labels = jobs[0].row.labels
    axes = [key for key in labels if all(type(job.row.labels[key]) in (int, float) for job in jobs)]
    plan = Plan("multirun", " ".join(arguments), axes[:1], [job.row for job in jobs])
    launch(SweepFolder(Path(folder).expanduser().resolve()), plan, jobs, launcher)


def _choices(argument: str) -> list[str]:
    """Paths are kept as typed, but for the commas between them."""
    key, _, value = argument.partition("=")
    if key_of(argument) in PATH_KEYS and not value.startswith(("'", '"')):
        return [f"{key}={path}" for path in value.split(",")]
    return swept_values(argument)


def _job(overrides: list[str], swept: Sequence[str], each_out: str | None) -> Job:
    config = composed(*overrides)
    labels = {key_of(override): _label(override) for override in swept}
    capture = config.data.path
    scene = str(labels.pop("data.path", capture.name if capture else "demo"))
    labels.pop("seed", None)
    job = job_for(Point(scene, labels, [], overrides, capture))
    if each_out is None:
        return job
    quoted = QuotedString(each_out, Quote.single).with_quotes()  # So that Hydra fills it in.
    return replace(job, row=replace(job.row, out=str(composed(*overrides, f"out={quoted}").out)))


def _value(override: str) -> str:
    value = override.partition("=")[2]
    return value[1:-1] if is_quoted(value) else value


def _label(override: str) -> str | float:
    text = _value(override)
    if "_" in text or key_of(override) in PATH_KEYS:
        return text
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        return text
