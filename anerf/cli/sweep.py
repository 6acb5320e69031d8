"""`anerf sweep`."""

from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
from pathlib import Path

from anerf.capture.reading import captures_in
from anerf.cli.launching import finish, launch
from anerf.configs import load_config
from anerf.configs.arguments import key_of, quote_paths, split_off
from anerf.errors import AnerfError, require
from anerf.sweeps.jobs import Job
from anerf.sweeps.plan import Plan, SweepFolder
from anerf.sweeps.progress import described
from anerf.sweeps.study import SYNTH_PREFIX, Overrides, Point, SweepConfig, variations

_SET_BY_THE_SWEEP = {
    "model": "write models=[NAME]",
    "data.path": "write captures=FOLDER",
    "synth.suite": "write scenes=[NAME]",
    "synth.out": "set ANERF_CACHE instead",
}


def run(arguments: Sequence[str]) -> None:
    own, others = split_off(arguments, [field.name for field in fields(SweepConfig)])
    launcher, others = split_off(others, ["hydra"])
    synth, train = split_off(others, ["synth"])
    config = load_config(SweepConfig, "sweep", quote_paths(own, ("out", "captures")))
    study, sweep = config.study, SweepFolder(config.folder)
    if config.only == "report":
        finish(sweep, Plan.load(sweep.plan(study.name)))
        return

    _check_overrides(config, others)
    given = Overrides([argument.replace(SYNTH_PREFIX, "", 1) for argument in synth], train)
    try:
        jobs = list({repr(job.row): job for job in _jobs(config, given)}.values())
    except AnerfError as error:
        own_keys = ", and `anerf sweep --help` the sweep's own" if "--help" in str(error) else ""
        raise AnerfError(f"{error}{own_keys}") from error
    _check_variants(jobs)
    axes = [axis.name for axis in config.axes()]
    plan = Plan(study.name, study.question, axes, [job.row for job in jobs], config.quick)
    if config.only == "plan":
        print("\n".join(f"{sweep.status(row):11}{row.name}  {described(row)}" for row in plan.rows))
        return
    launch(sweep, plan, jobs, launcher, trains=config.only != "scenes")


def _check_overrides(config: SweepConfig, overrides: Sequence[str]) -> None:
    """A value for every run must not be one that the study varies, or its rows would be mislabelled."""
    varied = [axis.key for axis in config.axes()]
    varied += [key_of(override) for variant in config.study.variants.values() for override in variant]
    for key in map(key_of, overrides):
        require(key not in _SET_BY_THE_SWEEP, f"a sweep sets {key} itself: {_SET_BY_THE_SWEEP.get(key)}")
        require(key not in varied, f"study={config.study.name} varies {key}: leave it out")
        require(
            config.captures is None or not key.startswith(SYNTH_PREFIX),
            f"{key} is for rendered scenes: leave it out, or captures=",
        )


def _check_variants(jobs: Sequence[Job]) -> None:
    variants: dict[str, object] = {}
    for row in (job.row for job in jobs):
        variant = row.labels.get("variant")
        other = variants.setdefault(row.name, variant)
        require(
            other == variant,
            f"with these keys, {other} and {variant} are the same run: leave one out",
        )


def _jobs(config: SweepConfig, given: Overrides) -> Iterator[Job]:
    from anerf.cli.planning import job_for  # It loads torch, which a report does without.

    study, quick = config.study, config.when_quick if config.quick else Overrides([], [])
    captures = _captures(config.captures, config.scenes) if config.captures else {}
    for model, entrant in config.entrants(list(captures)).items():
        for scene in entrant.scenes:
            synth = [f"suite={scene}", *study.synth, *quick.synth, *given.synth]
            train = [f"model={model}", *quick.train, *given.train]
            default = Point(scene, {}, synth, train, captures.get(scene))
            usual = job_for(default).row
            for point in variations(default, study.variants, config.axes()):
                job = job_for(point)
                yield job
                for seed in range(usual.seed + 1, usual.seed + entrant.seeds):
                    if job.row.name == usual.name:
                        yield job_for(replace(point, train=[*point.train, f"seed={seed}"]))


def _captures(suite: Path, wanted: Sequence[str] | None) -> dict[str, Path]:
    captures = {path.relative_to(suite).as_posix(): path for path in captures_in(suite)}
    captures = {suite.name: suite} if "." in captures else captures
    require(captures, f"{suite} holds no captures: give a folder whose sub-folders are scenes")
    for scene in wanted or ():
        require(scene in captures, f"{suite} has no scene {scene}: choose from {', '.join(captures)}")
    return captures
