"""A trained run as image files."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import imageio.v3 as iio
import numpy as np
from tqdm import tqdm

from anerf.capture.types import Split, ViewFiles
from anerf.rendering.images import Images
from anerf.reports.pictures import normal_colours, write_png
from anerf.stages.fitting import TrainedRun


def write_views(run: TrainedRun, views: Sequence[ViewFiles], split: Split, downscale: int, out: Path) -> None:
    with ThreadPoolExecutor(1) as pool:  # Each view is compressed while the next is rendered.
        writing = pool.submit(out.mkdir, parents=True, exist_ok=True)
        for view in tqdm(views, desc="rendering", unit="view"):
            images = run.render(split, view.name, view.camera.downscaled(downscale), view.projector)
            writing.result()
            writing = pool.submit(_write_view, out / view.name, images)
        writing.result()


def _write_view(folder: Path, images: Images) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    write_png(folder / "off.png", images.off)
    write_png(folder / "on.png", images.on)
    write_png(folder / "normal.png", normal_colours(images.normal))
    np.save(folder / "depth.npy", images.depth)
    # Whole millimetres, as depth cameras write them; 0, their "unknown", beyond what 16 bits hold.
    millimetres = (1000 * images.depth).round()
    iio.imwrite(folder / "depth.png", np.where(millimetres < 2**16, millimetres, 0).astype(np.uint16))
