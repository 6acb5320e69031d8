"""From the arguments of `anerf synth` to its recipe."""

from collections.abc import Sequence
from dataclasses import replace

from anerf.configs import load_config
from anerf.configs.arguments import quote_paths, split_off
from anerf.synthesis.recipe import Recipe

DEMO = ["preset=demo"]  # What is trained on where no capture is given.
PATH_KEYS = ("out", "shape.path", "pattern.path")


def synth_recipe(arguments: Sequence[str]) -> Recipe:
    recipe = load_config(Recipe, "synth", quote_paths(arguments, PATH_KEYS))
    # Only the arguments can tell a material that was asked for from the default, or from a preset's.
    if split_off(arguments, ["material"])[0]:
        return replace(recipe, shape=replace(recipe.shape, own_materials=False))
    return recipe
