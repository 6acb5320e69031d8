"""Finds a recipe's capture, and renders it if it is not there. Mitsuba is imported only then."""

import json
import logging
import os
import shutil
from pathlib import Path

import numpy as np
from jaxtyping import Float
from platformdirs import user_cache_path

from anerf.capture.writer import check_realsense_calibration, write_realsense_calibration
from anerf.errors import AnerfError, require
from anerf.geometry.camera import Intrinsics
from anerf.synthesis.keys import capture_key, description
from anerf.synthesis.locks import locked
from anerf.synthesis.recipe import Recipe, Rig, with_variant_chosen

RECIPE_FILE = "recipe.json"

logger = logging.getLogger(__name__)


def cache_folder() -> Path:
    chosen = os.environ.get("ANERF_CACHE")
    return Path(chosen).expanduser().resolve() if chosen else user_cache_path("anerf", appauthor=False)


def rendered_capture(recipe: Recipe) -> Path:
    """The scene folder: `recipe.out`, or one in the cache. It appears only once it is complete."""
    asked, recipe = recipe, with_variant_chosen(recipe)
    scene = recipe.out or cache_folder() / "captures" / capture_key(recipe) / recipe.shape.kind
    finished = _is_finished(scene, asked)
    if _has_calibration(scene, recipe) and finished:
        return scene
    logger.info("rendering %s", scene)
    try:
        from anerf.synthesis.production import Production
    except ImportError as error:
        raise AnerfError(f"rendering needs Mitsuba, Open3D and their system libraries: {error}") from error

    scene.parent.mkdir(parents=True, exist_ok=True)  # Fails now, if it will, and not after the tracing.
    production = Production(recipe, cache_folder() / "light")
    production.trace()
    with locked(scene.parent):  # The parent, since scenes there share the calibration.
        finished = _is_finished(scene, asked)
        if not _has_calibration(scene, recipe):
            write_realsense_calibration(scene.parent, *_calibration(recipe.rig))
        if not finished:
            partial = scene.with_name(f".partial-{scene.name}")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            try:
                production.write(partial)
                (partial / RECIPE_FILE).write_text(json.dumps(description(recipe), indent=1) + "\n")
                _move(partial, scene)
            finally:
                shutil.rmtree(partial, ignore_errors=True)
    return scene


def _is_finished(scene: Path, recipe: Recipe) -> bool:
    """False if `scene` is free to be written. Refuses one that holds anything but this recipe's capture."""
    if not scene.exists() or (scene.is_dir() and not any(scene.iterdir())):
        return False
    cure = "choose another out=, or delete it"
    try:
        saved = json.loads((scene / RECIPE_FILE).read_text())
    except (FileNotFoundError, NotADirectoryError, ValueError) as error:
        raise AnerfError(f"{scene} already holds something else: {cure}") from error
    wanted = description(recipe)
    if recipe.variant == "auto":  # Either will do.
        saved.pop("variant", None)
    changed = [key for key in wanted | saved if saved.get(key) != wanted.get(key)]
    require(not changed, f"{scene} was rendered with another {', '.join(changed)}: {cure}")
    return True


def _has_calibration(scene: Path, recipe: Recipe) -> bool:
    return recipe.rig.layout != "realsense" or check_realsense_calibration(
        scene.parent, *_calibration(recipe.rig)
    )


def _calibration(
    rig: Rig,
) -> tuple[Intrinsics, Float[np.ndarray, "*emitters 3"], Float[np.ndarray, "3"] | None]:
    """With the positions of the projector and of the right imager."""
    right = None if rig.right is None else np.array([rig.right, 0, 0])
    return rig.intrinsics, np.squeeze(rig.emitters), right


def _move(partial: Path, scene: Path) -> None:
    if scene.exists():
        scene.rmdir()  # It is empty, or this raises.
    partial.rename(scene)
