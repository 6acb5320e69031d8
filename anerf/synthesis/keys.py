"""What each cached thing depends on, and the short name that follows from it."""

import hashlib
import json
from dataclasses import asdict
from typing import Any, Literal

from anerf.runs.files import content_hash
from anerf.synthesis.assets import DRESSED, side_files
from anerf.synthesis.recipe import Recipe

# Raise this with any change to this package that changes what a recipe gives.
RENDERER_VERSION = 1

# Settings that came later count only where they differ from these, so that earlier recipes keep their keys.
_UNSTATED: dict[str, dict[str, Any]] = {
    "rig": {"right": None, "further_baselines": []},
    "shape": {"own_materials": False, "side_files": []},
    "files": {"off_images": True, "poses": True, "masks": True},
    "sensor": {"speckle": 0.0, "right_gain": 1.0},
    "tracing": {"ambient_samples": None, "aim_at_sky": True},
}

Light = Literal["ambient", "projector"]


def description(recipe: Recipe) -> dict[str, Any]:
    """All that decides the capture's files, as plain data. A user's file counts by content, not by name."""
    values: dict[str, Any] = asdict(recipe) | {"renderer_version": RENDERER_VERSION}
    del values["out"], values["threads"]
    if (path := recipe.shape.path) and path.suffix.lower() in DRESSED:
        values["shape"]["side_files"] = [file if file.is_file() else None for file in side_files(path)]
    else:  # These settings change nothing for it.
        values["shape"] |= {"own_materials": False, "up": recipe.shape.up.replace("auto", "z")}
    for section, unstated in _UNSTATED.items():
        values[section] = dict(item for item in values[section].items() if item not in unstated.items())
    stated = {"files": values["files"], "markers": recipe.markers.count, "variant": recipe.variant == "llvm"}
    values = {key: value for key, value in values.items() if stated.get(key, True)}
    return json.loads(json.dumps(values, default=content_hash))


def capture_key(recipe: Recipe) -> str:
    return _short_hash(description(recipe))


def light_key(recipe: Recipe, light: Light) -> str:
    """Leaves out what is applied after tracing, and for each light all about the other."""
    values = description(recipe)
    del values["sensor"], values["ambient"], values["rig"]["layout"]
    values.pop("files", None)
    values["rig"].pop("right", None)  # Its stations are named by it.
    values["rig"].pop("further_baselines", None)  # Likewise.
    if light == "ambient":
        del values["pattern"], values["rig"]["baseline"]
    else:
        values["tracing"] = {"samples": recipe.tracing.samples, "bounces": recipe.tracing.bounces}
    return f"{light}-{_short_hash(values)}"


def _short_hash(values: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]
