"""From the arguments of `anerf synth` to its recipe."""

from collections.abc import Sequence

from anerf.configs import load_config
from anerf.configs.arguments import quote_paths
from anerf.synthesis.recipe import Recipe

DEMO = ["preset=demo"]  # What is trained on where no capture is given.
PATH_KEYS = ("out", "shape.path", "pattern.path")


def synth_recipe(arguments: Sequence[str]) -> Recipe:
    return load_config(Recipe, "synth", quote_paths(arguments, PATH_KEYS))
