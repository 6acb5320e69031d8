"""`anerf synth`: renders a capture, and prints its folder."""

from collections.abc import Sequence

from anerf.configs import load_config
from anerf.configs.arguments import quote_paths
from anerf.synthesis.cache import rendered_capture
from anerf.synthesis.recipe import Recipe

PATH_KEYS = ("out", "shape.path", "pattern.path")


def run(arguments: Sequence[str]) -> None:
    print(rendered_capture(synth_recipe(arguments)))


def synth_recipe(arguments: Sequence[str]) -> Recipe:
    return load_config(Recipe, "synth", quote_paths(arguments, PATH_KEYS))
