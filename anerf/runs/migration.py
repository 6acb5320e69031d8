"""What runs stored by an older anerf need, to open and resume in this one.

A setting belongs here only if its absence says how to read the capture, or what the stored state means.
Any other that a run lacks has today's default. A model is known by its keys and parts, never by its
name, which a plugin changes.
"""

from copy import deepcopy
from typing import Any

import numpy as np

# How captures were read before these keys of `data` existed.
FIRST_READING = {
    "orientation": "tiffs_upright",
    "far_is_background": False,
    "undo_applied_transform": False,
    "right": False,
}
# The parts that activenerf no longer has, as `model.size` chose them. Before it could, they were all in use.
_FORMER_PARTS = {"sections": "constant", "pattern": "bilinear", "normals": False, "feature_resolution": 0}
_FITTED_RESOLUTION = 64  # Of the grid that takes over the features.


def migrated_config(config: dict[str, Any]) -> dict[str, Any]:
    """Settings as they are stored in a checkpoint or in `config.yaml`, in today's meaning."""
    config = deepcopy(config)
    config["data"] = FIRST_READING | config.get("data", {})
    model = config.get("model", {})
    if "levels" in model.get("size", {}):  # It says which part of the stored shifts moves the poses.
        model.setdefault("scales", {}).setdefault("axial_weight", 1.0)
    former = _former_parts(model)
    if "feature_resolution" in former:
        model["size"]["feature_resolution"] = _FITTED_RESOLUTION
        model["rates"].pop("features", None)  # It was 0, for want of a grid.
    if "normals" in former:  # Its BRDF holds the shading, so it must get none from normals or the image.
        model |= {"settling": {"start": 1.0, "end": 2.0}, "level_blur": 0.0}
    return config


def migrate(checkpoint: dict[str, Any], version: int) -> None:
    """In place, from that format to today's."""
    if version < 3:
        _to_format_3(checkpoint)
    scene = checkpoint["scene"]
    scene.setdefault("intricacy", 0.0)
    scene.setdefault("is_tracked", False)
    if version < 4 and (solid := scene["solid"]) and (scene["right_cameras"] or solid["table"]):
        solid["weight"] = solid["filled"].new_ones(1, 1, 1).half()  # It was trusted all over.
    if version < 5 and (corrections := checkpoint.get("corrections")):
        focal, scale, given = np.log(
            [corrections.pop(key, 1) for key in ("focal", "scale", "given_focal")]
        ).tolist()
        corrections |= {"optics": {"focal": focal, "depths": -scale}, "given_optics": {"focal": given}}
    state, model = checkpoint["state"], checkpoint["state"]["model"]
    if "log_mask_misfit" in model:  # The first runs of format 3 lack it too.
        model.setdefault("log_sheen.atlas", 0 * model["stray_light.atlas"])
    if former := _former_parts(checkpoint["config"]["model"]):
        # Converting them takes the model, which does it on loading: see models/activenerf/migration.py.
        model["former_parts"], state["optimiser"] = former, {}
    checkpoint["config"] = migrated_config(checkpoint["config"])


def _former_parts(model: dict[str, Any]) -> list[str]:
    size = model.get("size", {})
    if "occupancy" not in size or "hashgrid" not in model:
        return []
    chosen = size if "feature_resolution" in size else _FORMER_PARTS | size
    return [part for part, former in _FORMER_PARTS.items() if chosen.get(part) == former]


def _to_format_3(checkpoint: dict[str, Any]) -> None:
    """The optimiser's state needs nothing, as new parameters come last."""
    scene, settings, model = checkpoint["scene"], checkpoint["config"]["model"], checkpoint["state"]["model"]
    thin_width = scene.pop("thin_width", None)
    scene |= {"grid": None, "right_cameras": [], "has_off": True, "unmasked": 0.0}
    if "mask_misfit" in model:
        finest = model[f"shape.levels.{settings['size']['levels'] - 1}"]
        scene["grid"] = {"shape": tuple(finest.shape), "cell": _cell(scene, settings["size"], thin_width)}
        model["log_mask_misfit"] = model.pop("mask_misfit").clamp(min=0.01).log()
        model["noise.log_parts"] = finest.new_zeros(2)


def _cell(scene: dict[str, Any], size: dict[str, Any], thin_width: int | None) -> float:
    """The rule by which formats 1 and 2 chose the distance grid, which they did not store."""
    half_size = np.array(scene["bounds"]["half_size"])
    side = float(np.prod(2 * half_size / half_size.max()) ** (1 / 3))
    resolution = size["resolution"]
    if thin_width is not None:
        positions = np.array([camera["world_from_camera"] for camera in scene["cameras"]])[:, :3, 3]
        distance = np.median(np.linalg.norm(positions - scene["bounds"]["centre"], axis=1)) / half_size.max()
        lenses = [camera["intrinsics"] for camera in scene["cameras"]]
        pixel = distance / np.median([np.sqrt(lens["fx"] * lens["fy"]) for lens in lenses])
        resolution = max(resolution, min(3 * side / (thin_width * pixel), 1.7 * resolution, 224))
    return float(side / resolution)
