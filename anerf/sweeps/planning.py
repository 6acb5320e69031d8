"""From a study to its jobs. Every config is composed here, so that a typo costs no run."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from tqdm import tqdm

from anerf.capture.config import DataConfig
from anerf.capture.fingerprint import fingerprint
from anerf.capture.reading import captures_in, find_capture
from anerf.configs.arguments import key_of, split_off
from anerf.configs.recipes import synth_recipe
from anerf.errors import AnerfError, require
from anerf.runs.files import content_hash, short_hash
from anerf.runs.settings import flattened, is_circumstance, plain_config, typed_config
from anerf.stages.config import TrainConfig
from anerf.stages.request import Request
from anerf.sweeps.jobs import Job
from anerf.sweeps.outside import OutsideMesh, find_meshes, score_mesh
from anerf.sweeps.plan import Plan, Row
from anerf.sweeps.study import IN_SCENE, SYNTH_PREFIX, Overrides, Point, SweepConfig, variations
from anerf.synthesis.assets import assets_in
from anerf.synthesis.keys import capture_key

_SET_BY_THE_SWEEP = {
    "model": "write models=[NAME]",
    "data.path": "write captures=FOLDER",
    "synth.suite": "write scenes=[NAME]",
    "synth.out": "set ANERF_CACHE instead",
}


def plan_study(config: SweepConfig, overrides: Sequence[str]) -> tuple[Plan, list[Job]]:
    """`overrides` are for every run, and those that start with SYNTH_PREFIX for every scene."""
    study = config.study
    _check_overrides(config, overrides)
    synth, train = split_off(overrides, ["synth"])
    jobs = distinct(_jobs(config, Overrides([word.replace(SYNTH_PREFIX, "", 1) for word in synth], train)))
    variants: dict[str, object] = {}
    for job in jobs:
        variant = job.row.labels.get("variant")
        other = variants.setdefault(job.row.name, variant)
        require(other == variant, f"with these keys, {other} and {variant} are the same run: leave one out")
    axes = [axis.name for axis in config.axes()]
    return Plan(study.name, study.question, axes, [job.row for job in jobs], config.quick), jobs


def distinct(jobs: Iterable[Job]) -> list[Job]:
    for remembered in (config_of, _scene):  # Files may have changed since this process last planned.
        remembered.cache_clear()
    shown = tqdm(jobs, "planning", unit="run", delay=2, leave=False)
    return list({repr(job.row): job for job in shown}.values())


def job_for(point: Point) -> Job:
    config = config_of(*point.train)
    reading = json.dumps(plain_config(config.data)) if point.capture else ""  # As text, it can key a cache.
    scene, view_count, has_truth, has_right = _scene(point.capture, reading, *point.synth)
    labels, train = point.labels, point.train
    if isinstance(labels.get("views"), int) and view_count and labels["views"] >= view_count:
        # The views axis ends at all that the capture has, which is the same run as no choice at all.
        labels, train = labels | {"views": view_count}, [*train, "data.views=null"]
        config = replace(config, data=replace(config.data, views=None))
    # Such keys as backend do not change a result, but a sweep over one wants a run for each value.
    swept = [[key, value] for key, value in labels.items() if is_circumstance(key)]
    digest = short_hash([scene, float(point.pose_noise), config.settings(), *swept], 10)
    name = _name(point.scene, config.model.name, digest)
    labels = {"scene": point.scene, "model": config.model.name} | labels
    is_scored, cameras = has_truth and config.score.truth, 1 + (has_right and config.data.right)
    row = Row(labels, config.seed, config.train.steps, is_scored, name, cameras=cameras)
    return Job(row, replace(point, train=train), config.data, config.device, config.threads)


def _mesh_job(mesh: OutsideMesh, usual: Job) -> Job:
    """`usual` is a run on the same scene."""
    point, config = usual.point, config_of(*usual.point.train)
    reading = plain_config(config.data)
    scene = _scene(point.capture, json.dumps(reading) if point.capture else "", *point.synth)[0]
    scoring = [plain_config(config.protocol), config.extract.points]
    name = _name(mesh.scene, mesh.method, short_hash([scene, content_hash(mesh.path), scoring], 10))
    row = Row({"scene": mesh.scene, "model": mesh.method}, 0, 0, True, name, mesh=str(mesh.path))
    return replace(
        usual, row=row, score=partial(score_mesh, mesh.path, config.data, config.protocol, config.extract)
    )


def _name(scene: str, method: str, digest: str) -> str:
    return "-".join([*(re.sub(r"\W+", "_", word)[-40:] for word in (scene, method)), digest])


@cache
def config_of(*arguments: str) -> TrainConfig:
    return Request.parse([word.replace(IN_SCENE, "=/") for word in arguments]).config()


@cache
def _scene(folder: Path | None, reading: str, *synth: str) -> tuple[Any, int | None, bool, bool]:
    """What tells this scene from others, wherever it lies; its number of views; whether it has truth,
    and a right imager.
    """
    if folder is None:
        recipe = synth_recipe(synth)
        return capture_key(recipe), recipe.views.train, True, recipe.rig.right is not None
    try:
        capture = find_capture(folder, typed_config(DataConfig, json.loads(reading)), needs_on=False)
    except AnerfError:
        return str(folder), None, False, False  # Its runs will fail with the reason, and the others go on.
    truth = capture.truth and content_hash(capture.truth)
    views = capture.splits["train"]
    return [fingerprint(capture), truth], len(views), truth is not None, any(view.right for view in views)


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


def _jobs(config: SweepConfig, given: Overrides) -> Iterator[Job]:
    study, quick = config.study, config.when_quick if config.quick else Overrides([], [])
    captures = _captures(config.captures, config.scenes) if config.captures else {}
    assets = _chosen(assets_in(config.assets), config.assets, config.scenes) if config.assets else {}
    entrants, plugin = config.entrants([*captures, *assets]), split_off(given.train, ["plugin"])[0]
    keys = {model: flattened(Request.parse([f"model={model}", *plugin]).values) for model in entrants}
    # A key is for the models that have it. One that none has is kept, to be refused.
    known = {key for own in keys.values() for key in own}
    first_runs: dict[str, Job] = {}
    for model, entrant in entrants.items():
        train = [f"model={model}", *(word for word in quick.train if key_of(word) in keys[model])]
        train += [word for word in given.train if key_of(word) in keys[model] or key_of(word) not in known]
        for scene in entrant.scenes:
            shape = ["suite=asset", f"shape.path={assets[scene]}"] if assets else [f"suite={scene}"]
            synth = [*shape, *study.synth, *entrant.synth, *quick.synth, *given.synth]
            default = Point(scene, {}, synth, train, captures.get(scene))
            usual = (run := job_for(default)).row
            first_runs.setdefault(scene, run)
            for point in variations(default, study.variants, config.axes()):
                job = job_for(point)
                yield job
                for seed in range(usual.seed + 1, usual.seed + entrant.seeds):
                    if job.row.name == usual.name:
                        yield job_for(replace(point, train=[*point.train, f"seed={seed}"]))
    for mesh in find_meshes(config.meshes, first_runs, entrants) if config.meshes else ():
        yield _mesh_job(mesh, first_runs[mesh.scene])


def _captures(suite: Path, wanted: Sequence[str] | None) -> dict[str, Path]:
    captures = {path.relative_to(suite).as_posix(): path for path in captures_in(suite)}
    captures = {suite.name: suite} if "." in captures else captures
    require(captures, f"{suite} holds no captures: give a folder whose sub-folders are scenes")
    return _chosen(captures, suite, wanted)


def _chosen(scenes: dict[str, Path], folder: Path, wanted: Sequence[str] | None) -> dict[str, Path]:
    for scene in wanted or ():
        require(scene in scenes, f"{folder} has no scene {scene}: choose from {', '.join(scenes)}")
    return scenes
