"""`anerf synth`: renders a capture, and prints its folder."""

from collections.abc import Sequence

from anerf.configs.recipes import synth_recipe
from anerf.synthesis.cache import rendered_capture


def run(arguments: Sequence[str]) -> None:
    print(rendered_capture(synth_recipe(arguments)))
