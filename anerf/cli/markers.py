"""`anerf markers`."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from anerf.capture.markers.sheet import write_sheet
from anerf.configs import load_config
from anerf.configs.arguments import quote_paths
from anerf.errors import require


@dataclass(frozen=True)
class SheetConfig:
    out: Path
    size: float
    first: int


def run(arguments: Sequence[str]) -> None:
    config = load_config(SheetConfig, "markers", quote_paths(arguments, ("out",)))
    require(
        config.out.suffix.lower() == ".pdf", f"{config.out} is not a PDF: give out= a name that ends in .pdf"
    )
    config.out.parent.mkdir(parents=True, exist_ok=True)
    markers = write_sheet(config.out, config.size, config.first)
    print(f"wrote {config.out}: {len(markers)} markers, {1000 * config.size:g} mm wide at actual size")
    stem = config.out.stem.removesuffix(f"-{config.first}")
    further = shlex.quote(str(config.out.with_stem(f"{stem}-{markers.stop}")))
    print("for a further sheet, as two copies of a marker cannot be told apart:")
    print(f"  anerf markers first={markers.stop} size={config.size} out={further}")
