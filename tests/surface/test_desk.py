"""A die on a table, without masks. A pixel covers 1.3 mm."""

import pytest

from anerf.formats.reading import read_surface

CASES = {
    "both imagers": ((), (), 0.4),
    "on only": (("files.off_images=false",), (), 0.5),
    "one imager": ((), ("data.right=false",), 1.3),
}


def metrics_of(train, scene, *overrides):
    return train(f"data.path={scene}", "data.masks=false", "model.size.texture_resolution=48", *overrides)


@pytest.mark.parametrize("case", CASES)
def test_the_object_comes_out_whole_and_alone(train, desk_with, case):
    rendering, overrides, bound = CASES[case]
    scene = desk_with(*rendering)
    out, metrics = metrics_of(train, scene, *overrides)
    assert metrics["surface_mm"] < bound
    assert ("train_psnr_off" in metrics) == (case != "on only")
    found, truth = (read_surface(path).points for path in (out / "mesh.ply", scene / "truth.ply"))
    assert abs(found.max(0) - truth.max(0)).max() < (0.005 if case == "one imager" else 0.003)
    assert abs(found.min(0) - truth.min(0))[:2].max() < 0.004  # Three pixels.


@pytest.mark.parametrize("case", ["both imagers", "one imager"])
def test_the_first_shape_alone_misses_the_bound(train, desk, case):
    _, overrides, bound = CASES[case]
    assert metrics_of(train, desk, *overrides, "train.steps=1")[1]["surface_mm"] > bound
