"""`anerf train`."""

from collections.abc import Sequence
from dataclasses import replace

from anerf.configs import load_config
from anerf.configs.arguments import quote_paths
from anerf.errors import require
from anerf.pipeline import train_run
from anerf.stages.config import TrainConfig
from anerf.synthesis.cache import rendered_capture
from anerf.synthesis.recipe import Recipe

PATH_KEYS = ("data.path", "data.calibration", "model.pattern.path", "out")
_HEADLINES = ("surface_mm", "chamfer_mm", "p_10mm", "p_50mm", "psnr_off", "psnr_on", "wall_seconds")


def run(arguments: Sequence[str]) -> None:
    config = train_config(arguments)
    if config.data.path is None:
        demo = rendered_capture(load_config(Recipe, "synth", ["preset=demo"]))
        config = replace(config, data=replace(config.data, path=demo))
    metrics = train_run(config)
    print("\n".join(f"{name:14}{metrics[name]:.3f}" for name in _HEADLINES if name in metrics))


def train_config(arguments: Sequence[str]) -> TrainConfig:
    # Hydra shows an unset group as null, but does not take that back.
    arguments = [argument for argument in arguments if argument not in ("experiment=null", "quality=null")]
    chosen = dict(argument.partition("=")[::2] for argument in arguments)
    require(
        "quality" not in chosen or chosen.get("model", "surface") == "surface",
        "quality= is for model=surface: for another model, raise train.steps",
    )
    return load_config(TrainConfig, "train", quote_paths(arguments, PATH_KEYS))
