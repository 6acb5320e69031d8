"""Poses from markers, against a capture's own: python -m benchmarks.markers SCENE [MARKER_SIZE_IN_METRES]

With a size, only the left imager is used.
"""

import sys
import time
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from anerf.capture.config import ReadingConfig
from anerf.capture.posing.placing import placed
from anerf.capture.reading import find_capture


def main(scene: str, size: str | None = None) -> None:
    capture = find_capture(Path(scene), ReadingConfig(right=size is None))
    began = time.process_time()
    posed = placed(capture.with_each(lambda view: view.at(np.eye(4))), float(size) if size else None, None)
    print(f"{len(posed.views)} of {len(capture.views)} views {posed.found}")
    print(f"{time.process_time() - began:.1f} CPU-seconds, with decoding")

    given = {view.on: view.camera for view in capture.views}
    pairs = [(view.camera, given[view.on]) for view in posed.views]
    found, true = (
        each - each.mean(0)
        for each in np.array([[c.position for c in pair] for pair in pairs]).swapaxes(0, 1)
    )
    turn = Rotation.align_vectors(true, found)[0]  # The scale is not freed.
    misses = 1000 * np.linalg.norm(turn.apply(found) - true, axis=1)
    turns = Rotation.from_matrix([b.rotation.T @ turn.as_matrix() @ a.rotation for a, b in pairs])
    print(f"position: median {np.median(misses):.3f} mm, at most {misses.max():.3f}")
    print(f"rotation: median {np.degrees(np.median(turns.magnitude())):.3f}°")
    print(f"scale: {np.linalg.norm(found) / np.linalg.norm(true) - 1:+.3%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
