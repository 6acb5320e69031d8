"""Draws the manual's picture of the suite, from a finished `anerf sweep study=methods`.

python -m benchmarks.suite_picture [SWEEP]
"""

import argparse
from pathlib import Path

import imageio.v3 as iio
import yaml
from matplotlib.figure import Figure

from anerf.capture.reading import find_capture
from anerf.formats.reading import read_surface
from anerf.reports.pictures import bright_level, shaded_picture
from anerf.sweeps.plan import Plan, SweepFolder
from benchmarks.commands import ROOT

VIEW = 62


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sweep", type=Path, nargs="?", default=Path("runs/sweep"))
    sweep = SweepFolder(parser.parse_args().sweep)
    rows = Plan.load(sweep.plan("methods")).rows
    rows = [row for row in rows if (row.labels["model"], row.labels["variant"]) == ("surface", "active")]
    figure = Figure(figsize=(2.2 * len(rows), 4.6), layout="constrained")
    for row, (above, below) in zip(rows, figure.subplots(2, len(rows), squeeze=False).T, strict=True):
        run = sweep.run(row)
        capture = find_capture(Path(yaml.safe_load(run.config.read_bytes())["data"]["path"]))
        view = capture.splits["train"][VIEW]
        on = iio.imread(view.on)
        above.imshow(on, cmap="gray", vmin=0, vmax=bright_level(on))
        above.set_title(row.labels["scene"])
        below.imshow(shaded_picture(read_surface(run.mesh), view.camera.downscaled(2)), cmap="gray", vmin=0)
        above.set_axis_off()
        below.set_axis_off()
    figure.savefig(ROOT / "docs" / "benchmark" / "suite.jpg", dpi=100)


if __name__ == "__main__":
    main()
