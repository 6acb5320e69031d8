"""What runs stored by an older anerf need, to open and resume in this one."""

from copy import deepcopy
from typing import Any

import numpy as np

from anerf.runs.settings import flattened

# Keys that runs of 0.1.0 lack, or whose default 0.2.0 changed, each with the value of that time.
ADDED_SETTINGS: dict[str, Any] = {
    "data.orientation": "tiffs_upright",
    "data.far_is_background": False,
    "data.undo_applied_transform": False,
    "data.right": False,
    "data.markers.size": None,
    "train.steps": 800,
    "extract.points": 2_000_000,
    "score.previews": 0,
    "extract.fusion.voxels": 192,
    "extract.fusion.truncation": 4,
    "extract.fusion.least_views": 1,
}
_ADDED_MODEL_SETTINGS: dict[str, dict[str, Any]] = {
    "surface": {
        "size": {"cells_across_thin_parts": 3.0, "most_refinement": 1.7, "texture_resolution": 96}
        | {"finest_cell": 0.0, "feature_resolution": 40},
        "rays_at_flanks": 0.0,
        "most_effort": 1.0,
        "rates": {
            "shape": 4.2e-3,
            "pattern": 0.05,
            "inflation": 0.02,
            "features": 0.02,
            "texture": 0.02,
            "networks": 5e-3,
        }
        | {"stray_light": 0.01, "poses": 0.06, "projector": 0.15, "exposure": 3e-3, "noise": 0.05}
        | {"levels": [1.0], "sheen": 0.0},
        "decay": {"start": 0.4, "factor": 25.0},
        "starts": {"shape": 0.05, "fine_levels": [0.35, 0.15], "plane_sweeps": [0.12, 0.25]}
        | {"rig": 0.3, "stray_light": 0.3, "paint": 1.0, "fairness": 0.4},
        "weights": {"shading": 0.3, "rig": 0.0, "edges": 0.01, "smoothness": 0.005, "eikonal": 0.05}
        | {"outline": 0.02, "fairness": 0.0},
        "scales": {"least_incidence": 0.1, "small_error": 0.05, "crease": 0.4, "ridge": 0.25, "blur": 0.5}
        | {"exact_mask": 0.25, "mask_slack": 3.0, "edge_reach": 0.6, "exact_rig": 0.25, "axial_weight": 1.0}
        | {"usual_noise": 0.03, "usual_flanks": 0.011, "chord": 6.0, "kink": 0.03, "relief": 0.004},
    },
    "activenerf": {
        "decay": {"start": 0.4, "factor": 20.0},
        "stray_light_starts": 0.2,
        "steps_per_refresh": 32,
        "small_error": 0.1,
        "large_error": 1e9,
        "level_blur": 0.0,
        "rays": 4096,
        "rays_at_flanks": 0.0,
        "size": {"samples": 8, "rendered_samples": 24, "width": 32, "features": 7, "feature_resolution": 0}
        | {"sections": "constant", "normals": False, "pattern": "bilinear"},
        "hardening": {"end": 0.6},
        "settling": {"start": 1.0, "end": 2.0},
        "rates": {"features": 0.0, "shift": 0.0},
        "weights": {"ambient": 0.3, "outline": 0.0, "distortion": 0.2, "smoothness": 0.05},
    },
}
_FORMER_STEPS = {"activenerf": {"train.steps": 2000}}
# What the surface models' defaults and presets were, last in the release that each names. When a default
# changes, its old value goes here, and a config of that time in tests/runs/configs.
_HIGH_0_1: dict[str, Any] = {
    "model.size.resolution": 128,
    "model.size.feature_resolution": 64,
    "model.weights.smoothness": 0.007,
    "train.steps": 1600,
}
_SURFACE_0_2: dict[str, Any] = {
    "train.steps": 400,
    "model.rays_at_flanks": 0.7,
    "model.size.feature_resolution": 28,
    "model.size.width": 24,
    "model.size.texels_per_pixel": 1.3,
    "model.rates.shape": 0.006,
    "model.rates.levels": [0.9, 1.8, 2.0, 1.2],
    "model.rates.inflation": 0.012,
    "model.rates.pattern": 0.035,
    "model.rates.features": 0.02,
    "model.rates.networks": 0.005,
    "model.decay.start": 0.45,
    "model.decay.factor": 40.0,
    "model.starts.plane_sweeps": [0.1, 0.21],
    "model.starts.stray_light": 0.3,
    "model.starts.paint": 0.3,
    "model.weights.ambient": 0.3,
    "model.weights.rig": 0.009,
    "model.scales.least_incidence": 0.2,
    "model.scales.blur": 0.8,
}
_DRAFT_0_2: dict[str, Any] = {
    "train.steps": 200,
    "model.size.feature_resolution": 20,
    "model.size.width": 16,
    "model.rates.pattern": 0.06,
}
_HIGH_0_2: dict[str, Any] = {
    "train.steps": 900,
    "model.size.feature_resolution": 40,
    "model.size.width": 32,
    "model.size.texels_per_pixel": 1.0,
    "model.rates.levels": [0.5, 1.3, 1.8, 2.0, 1.2],
    "model.scales.blur": 0.6,
}


def former_defaults(config: dict[str, Any], release: str) -> dict[str, Any]:
    """The settings of a run that `release` began which were defaults then, and are no longer."""
    flat = flattened(config)
    surface = _SURFACE_0_2 if "model.rates.levels" in flat else {}  # A plugin's model may have its keys too.
    if release == "0.1.0":
        defaults = surface | _added(config)
        presets = [{}, _HIGH_0_2 | _added(config) | _HIGH_0_1]
    elif release == "0.2.0":
        defaults, presets = surface, [{}, _DRAFT_0_2, _HIGH_0_2]
    else:
        return {}
    # A config does not name its preset, so that is the one which explains most of it.
    explained = [
        {key: value for key, value in (defaults | preset).items() if flat.get(key) == value}
        for preset in (presets if surface else [{}])
    ]
    return max(explained, key=len)


def _added(config: dict[str, Any]) -> dict[str, Any]:
    """Those that apply to this config's model, by dotted keys."""
    name = config.get("model", {}).get("name")
    return flattened(
        ADDED_SETTINGS | _FORMER_STEPS.get(name, {}) | {"model": _ADDED_MODEL_SETTINGS.get(name, {})}
    )


def migrated_config(config: dict[str, Any]) -> dict[str, Any]:
    """Settings as they are stored in a checkpoint or in `config.yaml`, with every key of today."""
    config = deepcopy(config)
    for key, value in _added(config).items():
        *groups, name = key.split(".")
        group = config
        for part in groups:
            group = group.setdefault(part, {})
        group.setdefault(name, deepcopy(value))
    return config


def migrate_to_format_3(checkpoint: dict[str, Any]) -> None:
    """In place, from format 1 or 2. The optimiser's state needs nothing, as new parameters come last."""
    scene, settings, model = checkpoint["scene"], checkpoint["config"]["model"], checkpoint["state"]["model"]
    thin_width = scene.pop("thin_width", None)
    scene |= {"grid": None, "right_cameras": [], "has_off": True, "unmasked": 0.0}
    if settings["name"] == "activenerf":
        model["settled"] = model["brightest"].new_zeros(())
    if settings["name"] == "surface":
        finest = model[f"shape.levels.{settings['size']['levels'] - 1}"]
        scene["grid"] = {"shape": tuple(finest.shape), "cell": _cell(scene, settings["size"], thin_width)}
        model["log_mask_misfit"] = model.pop("mask_misfit").clamp(min=0.01).log()
        model["log_sheen.atlas"] = 0 * model["stray_light.atlas"]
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
