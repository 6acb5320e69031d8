"""Truth is for scoring. However wrong it is, the mesh is the same."""

import json
from dataclasses import replace

import imageio.v3 as iio
import numpy as np
import pytest
import trimesh

from anerf import reconstruct
from anerf.capture.writer import write_blender_split
from anerf.geometry.camera import Intrinsics
from tests import spheres
from tests.tiny import RUN, as_recorded

LENS = Intrinsics.from_fov(0.55, 50, 40)  # The Blender layout holds no other kind.
MODELS = {
    "surface": RUN,
    "activenerf": [
        *(setting for setting in RUN if not setting.startswith("model.size.")),
        *("model=activenerf", "model.size.occupancy=16", "model.hashgrid.levels=3", "backend=numba"),
        "extract.fusion.voxels=32",
        "extract.fusion.depth=expected",  # In so early a fog, the heaviest sample is always the first.
    ],
}


def write_capture(scene, views, seed):
    """The same images for every seed, with another truth.ply, other depths and another true pattern."""
    generator = np.random.default_rng(seed)
    recorded = [as_recorded(view, view.mask * generator.uniform(0.1, 0.5, view.mask.shape)) for view in views]
    write_blender_split(scene / "train", recorded)
    truth = trimesh.creation.icosphere(2, spheres.RADIUS)
    truth.vertices *= generator.uniform(0.7, 1.3, (len(truth.vertices), 1))
    truth.export(scene / "truth.ply")
    iio.imwrite(scene / "truth_pattern.png", generator.integers(256, size=(40, 50), dtype=np.uint8))
    (scene / "truth_pattern.json").write_text(json.dumps({"intrinsics": LENS.matrix.tolist()}))
    return scene


@pytest.mark.parametrize("model", MODELS)
def test_scrambled_truth_and_previews_change_the_scores_and_not_the_mesh(model, tmp_path, monkeypatch):
    monkeypatch.setattr(spheres, "LENS", LENS)
    views = spheres.sphere_views()
    noise = np.random.default_rng(0).uniform(0.5, 1.5, views[0].on.shape)
    speckled = [replace(view, on=view.off + noise * (view.on - view.off)) for view in views]
    first, scrambled, control = (
        reconstruct(
            write_capture(tmp_path / name, shown, seed),
            tmp_path / f"run_{name}",
            *MODELS[model],
            "train.steps=12",
            f"score.previews={12 * seed}",
        )
        for name, shown, seed in (("first", views, 0), ("scrambled", views, 1), ("control", speckled, 0))
    )
    for name in ("mesh.ply", "points.ply"):
        files = [(run.folder / name).read_bytes() for run in (first, scrambled, control)]
        assert files[0] == files[1] != files[2]
    assert all(first.metrics[key] != scrambled.metrics[key] for key in ("surface_mm", "pattern_correlation"))
