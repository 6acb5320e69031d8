"""`anerf sweep`, and `anerf train -m`. Only planning loads torch, which a report does without."""

from collections.abc import Sequence
from dataclasses import fields

from anerf.configs import load_config
from anerf.configs.arguments import quote_paths, split_off
from anerf.errors import AnerfError
from anerf.runs.process import lasting_imports
from anerf.sweeps.launching import launch
from anerf.sweeps.plan import Plan, SweepFolder
from anerf.sweeps.results import write_results
from anerf.sweeps.study import SweepConfig, own_study


def run(arguments: Sequence[str]) -> None:
    own, others = split_off(arguments, [field.name for field in fields(SweepConfig)])
    launcher, others = split_off(others, ["hydra"])
    config = load_config(
        SweepConfig, "sweep", quote_paths(own, ("out", "captures", "assets", "meshes")), own_study(own)
    )
    sweep = SweepFolder(config.folder)
    if config.only == "report":
        _report(sweep, Plan.load(sweep.plan(config.study.name)))
        return

    with lasting_imports():
        from anerf.sweeps.planning import plan_study
    try:
        plan, jobs = plan_study(config, others)
    except AnerfError as error:
        own_keys = ", and `anerf sweep --help` the sweep's own" if "--help" in str(error) else ""
        raise AnerfError(f"{error}{own_keys}") from error
    if config.only == "plan":
        print("\n".join(f"{sweep.status(row):11}{row.name}  {row}" for row in plan.rows))
        return
    launch(sweep, plan, jobs, launcher, trains=config.only != "scenes")
    if config.only != "scenes":
        _report(sweep, plan)


def multirun(arguments: Sequence[str]) -> None:
    with lasting_imports():
        from anerf.sweeps.multirun import plan_multirun
    folder, others = split_off(arguments, ["hydra.sweep.dir"])
    launcher, others = split_off(others, ["hydra"])
    sweep, plan, jobs = plan_multirun(folder + others)
    launch(sweep, plan, jobs, launcher)
    _report(sweep, plan)


def _report(sweep: SweepFolder, plan: Plan) -> None:
    print(write_results(sweep, plan))
    sweep.require_results([row for row in plan.rows if sweep.status(row) != "finished"], len(plan.rows))
