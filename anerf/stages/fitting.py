"""Trains a model in a run folder, from the start or from its checkpoint."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Float
from tqdm import tqdm

from anerf.capture.types import CaptureFiles, Split, View
from anerf.errors import AnerfError, require
from anerf.geometry.camera import Camera
from anerf.preflight.rig.corrections import Corrections, Refinement
from anerf.preflight.shape.sources import first_shape
from anerf.preflight.stage import LoadedCapture, run_preflight, with_checks
from anerf.rendering.images import Images, render_images
from anerf.rendering.model import Model
from anerf.rendering.scene import Scene
from anerf.reports.pictures import write_png
from anerf.runs.checkpoint import Checkpoint, load_checkpoint
from anerf.runs.curves import Curves, Row
from anerf.runs.folder import RunFolder
from anerf.runs.origin import Origin, continued, require_same_capture, require_same_model
from anerf.runs.settings import plain_config
from anerf.runs.tracking import Tracker
from anerf.stages.config import TrainConfig
from anerf.stages.hardware import Hardware, require_room_to_extract, require_room_to_train
from anerf.stages.registry import STOCK_MODELS, source_digest, source_of
from anerf.stages.request import completed
from anerf.training.loop import Trainer
from anerf.training.resizing import load_model, shapes_of
from anerf.training.survey import survey_scene

logger = logging.getLogger(__name__)

_SKIPPED = 1.5  # Times the steps, by a model that is trained on. By then every part of it has joined.
_CURVE_ROWS = 100
_LONGEST_UNSAVED_SECONDS = 30


@dataclass(frozen=True)
class TrainedRun:
    config: TrainConfig
    model: Model
    checkpoint: Checkpoint

    @cached_property
    def corrections(self) -> Corrections:
        return Corrections.from_plain(self.checkpoint.corrections)

    def render(self, split: Split, name: str, camera: Camera, projector: Camera) -> Images:
        """A view of the capture, from where training found it to be."""
        trained = name if split == "train" and name in self.model.scene.view_names else None
        rig = self.corrections.rig(trained, camera, projector)
        view = None if trained is None else self.model.scene.view_names.index(trained)
        return render_images(self.model, *self.model.calibrated(trained, *rig), view)

    @cached_property
    def pattern_pictures(self) -> list[Float[np.ndarray, "height width"]]:
        """Each emitter's, through the projector's full-size intrinsics, up to 1; 0 where it was not seen."""
        lens = self.model.scene.projectors[0].intrinsics.resized(self.config.data.downscale)
        if self.model.pattern is None:
            return [np.zeros((lens.height, lens.width))]
        images = np.array(
            [self.model.pattern_image(lens, emitter) for emitter in range(len(self.model.patterns))]
        )
        seen = images[np.isfinite(images)]
        white = np.percentile(seen, 99.99) if seen.size else 1
        return list(np.nan_to_num((images / white).clip(1 / 255, 1)))

    def was_trained_on(self, capture: CaptureFiles) -> bool:
        poses = {
            view.name: self.corrections.rig(view.name, view.camera, view.projector)[0].world_from_camera
            for view in capture.splits["train"]
        }
        scene = self.model.scene
        return all(
            name in poses and np.allclose(poses[name], camera.world_from_camera, rtol=0, atol=1e-5)
            for name, camera in zip(scene.view_names, scene.cameras, strict=True)
        )


@dataclass(frozen=True, eq=False)
class Preview:
    scores: Row
    picture: Float[np.ndarray, "height width 3"]


class Fitting:
    """Making one raises all that can be known before training, and writes nothing."""

    def __init__(
        self,
        config: TrainConfig,
        capture: LoadedCapture,
        folder: RunFolder,
        device: torch.device,
        origin: Origin,
    ) -> None:
        self.config, self.folder, self.digest = config, folder, capture.digest
        saved = load_checkpoint(folder.checkpoint) if folder.checkpoint.exists() else None
        if saved and saved.origin and saved.origin["source"] != origin["source"] and not saved.state["step"]:
            saved = None  # That model failed in its first steps, and there is nothing to keep.
        if saved and saved.origin:
            require_same_model(folder.path, saved.origin, origin)
        is_same = (
            not saved
            or saved.capture_digest == self.digest
            or (saved.origin and saved.origin["capture"] == origin["capture"])
        )
        require_same_capture(folder.path, bool(is_same), config.data.path)
        self.origin = continued(saved.origin, origin) if saved else origin
        parent = None if saved else _parent(config, capture)
        if earlier := saved or parent:
            self.corrections, scene = stored_corrections(earlier, capture), Scene.from_plain(earlier.scene)
            views = self.corrections.applied_to(capture.splits["train"])
            if scene.solid is None and any(view.mask is None for view in views):
                # Formats 1 to 3 allowed that. Such a run learned its table as a backdrop, and goes on so.
                solid = first_shape(views, scene.bounds, capture.active, config.backend)
                scene = replace(scene, solid=replace(solid, table=None))
        else:
            self.corrections, views, scene = new_scene(config, capture)
        require_room_to_train(scene, device)
        require_room_to_extract(scene, config.extract)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(config.seed)
            model = config.method.build(scene, config.backend, device)
            if saved is None:
                config.method.initialise(model, views)
        built, skipped = shapes_of(model), 0
        if parent:
            _take_over(model, parent, config)
            # Another model has its own schedule still to go through, with its hooks.
            skipped = round(_SKIPPED * config.train.steps) * (
                parent.config["model"]["name"] == config.model.name
            )
        objective = config.method.objective(model, views, config.seed)
        self.model: Model = model
        self.trainer = Trainer(
            model, objective, config.train.steps, config.seed, skipped=skipped, built=built
        )
        self.curves = Curves(folder.curves, saved.curves if saved else [])
        self.seconds = saved.seconds if saved else 0.0
        if saved is not None:
            with _same_parts(folder):
                self.trainer.restore(saved.state)

    def run(self, tracker: Tracker, look: Callable[[TrainedRun], Preview | None] | None = None) -> TrainedRun:
        trainer, steps = self.trainer, self.config.train.steps
        if trainer.step:
            logger.info("resuming from step %d of %d", trainer.step, steps)
        if source := source_of(type(self.config.model)):
            source.save(self.folder.source)
        row_every = -(-steps // _CURVE_ROWS)
        save_every = -(-steps // self.config.train.checkpoints)
        checkpoint = self._save()
        began = time.perf_counter() - self.seconds
        with tqdm(desc="training", total=steps, initial=trainer.step, unit="step", mininterval=0.5) as bar:
            for losses in trainer.run():
                self.seconds = time.perf_counter() - began
                self.curves.add(losses)
                self.config.share_cores()
                bar.update()
                overdue = self.seconds - checkpoint.seconds > _LONGEST_UNSAVED_SECONDS
                save = trainer.step % save_every == 0 or trainer.step == steps or overdue
                if save or trainer.step % row_every == 0:
                    scores = {}
                    if look and self._is_preview_due():
                        scores = self._publish(look(TrainedRun(self.config, self.model, checkpoint)), tracker)
                    tracker.log(self.curves.close_row(trainer.step, self.seconds, scores, flush=save))
                    bar.set_postfix(loss=f"{sum(losses.values()):.4f}", refresh=False)
                if save:
                    checkpoint = self._save()
        return TrainedRun(self.config, self.model, checkpoint)

    def _is_preview_due(self) -> bool:
        previews, steps = self.config.score.previews, self.config.train.steps
        return self.trainer.step * previews // steps > self.curves.last_step * previews // steps

    def _publish(self, preview: Preview | None, tracker: Tracker) -> Row:
        if preview is None:
            return {}
        with suppress(OSError):  # It must not cost the run. A full disk is named at the next checkpoint.
            write_png(self.folder.preview, preview.picture)
        tracker.log_preview(self.trainer.step, preview.picture)
        return preview.scores

    def _save(self) -> Checkpoint:
        scene, state = self.model.scene.to_plain(), self.trainer.state()
        checkpoint = Checkpoint(
            plain_config(self.config),
            scene,
            self.digest,
            state,
            self.curves.rows,
            self.seconds,
            self.origin,
            self.corrections.to_plain(),
        )
        checkpoint.save(self.folder.checkpoint)
        return checkpoint


def _parent(config: TrainConfig, capture: LoadedCapture) -> Checkpoint | None:
    if config.train.start_from is None:
        return None
    parent = load_checkpoint(RunFolder(config.train.start_from).checkpoint)
    require(
        parent.capture_digest == capture.digest,
        f"{config.train.start_from} was trained on other views: give its capture and data. keys",
    )
    return parent


def _take_over(model: Model, parent: Checkpoint, config: TrainConfig) -> None:
    """A plugin may start from a stock run: the parts that it adds or replaces start as they were built."""
    own, theirs, folder = (
        model.state_dict(),
        parent.state["model"],
        RunFolder(config.train.start_from or Path()),
    )
    if parent.config["model"]["name"] != config.model.name:
        shared = own.keys() & theirs.keys()
        require(
            2 * sum(own[name].numel() for name in shared) > sum(values.numel() for values in theirs.values()),
            f"{folder.path} holds model={parent.config['model']['name']}, too unlike this one: start anew",
        )
        logger.info("these parts start anew: %s", ", ".join(sorted(own.keys() - shared)) or "none")
        theirs = own | {name: theirs[name] for name in shared}
    with _same_parts(folder):
        load_model(model, parent.state | {"model": theirs})


def new_scene(config: TrainConfig, capture: LoadedCapture) -> tuple[Corrections, list[View], Scene]:
    """The preflight's corrections, the training views as those leave them, and the scene of these."""
    # What a model is told not to refine is not corrected either.
    found = run_preflight(capture, getattr(config.model, "refine", Refinement()), config.backend)
    views = found.corrections.applied_to(capture.splits["train"])
    scene = survey_scene(views, found.solid, config.data.bounds(found.corrections.scale))
    scene = replace(scene, is_tracked=capture.files.found is not None and not capture.files.found.count)
    return found.corrections, views, config.method.sized(scene, views)


def stored_corrections(checkpoint: Checkpoint, capture: LoadedCapture) -> Corrections:
    """Formats 1 to 3 lack what the checks found. They run again, but the run keeps the views that it has."""
    stored, views = Corrections.from_plain(checkpoint.corrections), capture.splits["train"]
    if stored.is_checked:
        return stored
    left_out = [view.name for view in views if view.name not in checkpoint.scene["view_names"]]
    return replace(with_checks(stored, capture.diagnosis(), views), left_out=left_out)


def load_run(folder: RunFolder, hardware: Hardware, plugin: Path | None = None) -> TrainedRun:
    """The model in a run's checkpoint. It needs no capture, and imports no code but `plugin`."""
    checkpoint = load_checkpoint(folder.checkpoint)
    origin, name = checkpoint.origin, checkpoint.config["model"]["name"]
    if origin and origin["source"]:
        made = f"{folder.path} holds a run of {origin['model']}"
        require(
            name not in STOCK_MODELS,
            f"{made}, which has no name of its own: give it one, and train it as a plugin=",
        )
        require(plugin, f"{made}: if you trust that file, give it as plugin=; {folder.source} has a copy")
    config = TrainConfig.from_plain(completed(checkpoint.config, plugin), plugin)
    if origin and origin["source"] != source_digest(type(config.model)):
        logger.warning(
            "%s is not the code that trained %s; that is in %s", plugin, folder.path, folder.source
        )
    model = config.method.build(Scene.from_plain(checkpoint.scene), hardware.backend, hardware.prepare())
    with _same_parts(folder):
        load_model(model, checkpoint.state)
    if checkpoint.state["step"] < config.train.steps:
        logger.warning(
            "%s stopped at step %d of %d", folder.path, checkpoint.state["step"], config.train.steps
        )
    return TrainedRun(config, model, checkpoint)


@contextmanager
def _same_parts(folder: RunFolder) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:  # From load_state_dict.
        cure = "use the code that trained it, or train into another out="
        raise AnerfError(f"{folder.checkpoint} holds a model with other parts: {cure}") from error
