"""`anerf export`."""

from collections.abc import Sequence

from anerf.configs import load_config
from anerf.configs.arguments import quote_paths
from anerf.formats.solids import UNITS
from anerf.stages.export import ExportConfig, export_run

PATH_KEYS = ("run", "plugin", "out")


def run(arguments: Sequence[str]) -> None:
    part, out = export_run(export_config(arguments))
    lines = {
        "file": f"{out}, in {UNITS[out.suffix.lower()]}",
        "pieces": part.pieces,
        **({"guessed": part.doubt} if part.doubt else {}),
        "size": " x ".join(f"{1000 * side:.2f}" for side in part.size) + " mm, the bounding box",
        "volume": f"{1e6 * part.volume:.2f} cm3",
        "unseen": f"{part.unseen_share:.1%} of the surface, which no camera saw",
    }
    if part.moved is not None and part.mesh.faces is not None:
        mean, most = (1000 * distance for distance in part.moved)
        lines["moved"] = (
            f"{mean:.3f} mm on average and {most:.3f} mm at most, for {len(part.mesh.faces)} triangles"
        )
    print("\n".join(f"{name:8}{value}" for name, value in lines.items()))


def export_config(arguments: Sequence[str]) -> ExportConfig:
    return load_config(ExportConfig, "export", quote_paths(arguments, PATH_KEYS))
