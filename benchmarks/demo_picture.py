"""Draws the README's picture: an on image, the learned pattern, and the passive and active surfaces.

python -m benchmarks.demo_picture [--out runs/picture]
"""

import argparse
from pathlib import Path

import imageio.v3 as iio
import numpy as np
from matplotlib.figure import Figure

from anerf.capture.reading import find_capture
from anerf.formats.reading import read_surface
from anerf.reports.pictures import shaded_picture
from benchmarks.commands import ROOT, anerf, train

VIEW, HALF_SIDE = 8, 270


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/picture"))
    out = parser.parse_args().out.resolve()
    capture = find_capture(Path(anerf("synth", "preset=demo").printed.strip()))
    view = capture.splits["train"][VIEW]
    surfaces = {}
    for name, overrides in {"passive": ["experiment=passive"], "active": []}.items():
        error = train(capture.folder, out / name, *overrides)["surface_mm"]
        picture = shaded_picture(read_surface(out / name / "mesh.ply"), view.camera)
        surfaces[f"{name}: {error:.2f} mm"] = picture
    panels = {
        "projector on": iio.imread(view.on),
        "learned pattern": iio.imread(out / "active" / "pattern.png"),
    }

    row, column = np.argwhere(picture < 255).mean(0).astype(int)
    figure = Figure(figsize=(14, 3.8), layout="constrained")
    for axes, (title, image) in zip(figure.subplots(1, 4), (panels | surfaces).items(), strict=True):
        axes.imshow(image, cmap="gray", vmin=0, vmax=255 if title in surfaces else np.percentile(image, 99.9))
        axes.set(xlim=(column - HALF_SIDE, column + HALF_SIDE), ylim=(row + HALF_SIDE, row - HALF_SIDE))
        axes.set_title(title, fontsize=16)
        axes.set_axis_off()
    figure.savefig(ROOT / "docs" / "demo.png", dpi=100)


if __name__ == "__main__":
    main()
