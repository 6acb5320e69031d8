"""Users' names on plots, in any script."""

from functools import cache
from typing import Any

from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure

_USUAL_FAMILY = "DejaVu Sans"


def write_name(canvas: Axes | Figure, x: float, y: float, name: str, **style: Any) -> None:
    """In the installed fonts that have its letters. A letter that none has is spelled as in Python."""
    letters = (letter if letter == "\n" or _family_with(letter) else ascii(letter)[1:-1] for letter in name)
    families = dict.fromkeys([_USUAL_FAMILY, *filter(None, map(_family_with, name))])
    canvas.text(x, y, "".join(letters), family=list(families), parse_math=False, **style)


@cache
def _family_with(letter: str) -> str | None:
    installed = {
        font.name for font in font_manager.fontManager.ttflist if (font.style, font.weight) == ("normal", 400)
    }
    # The last resort has every letter, each as a box.
    families = [_USUAL_FAMILY, *sorted(name for name in installed if not name.startswith("Last Resort"))]
    return next((family for family in families if ord(letter) in _letters_of(family)), None)


@cache
def _letters_of(family: str) -> set[int]:
    try:
        file = font_manager.findfont(font_manager.FontProperties(family=[family]))
        return set(font_manager.get_font(file).get_charmap())
    except (OSError, RuntimeError):  # A font that FreeType cannot scale.
        return set()
