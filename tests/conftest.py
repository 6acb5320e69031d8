import pytest

# A die of 0.1 m among seven 4x4 markers of 0.06 m. A pixel covers 1.3 mm.
DESK = (
    "preset=desk rig.width=320 rig.height=240 rig.fx=320 rig.cx=161.3 rig.cy=117.6 rig.object_size=0.1 "
    "shape.cells=64 pattern.pitch=6 sensor.blur=0.4 markers.count=7 markers.size=0.06 "
    "markers.dictionary=4x4_50 views.train=10 views.min_elevation=28 tracing.bounces=0 "
    "tracing.ambient_samples=4 threads=1"
)


@pytest.fixture(scope="session")
def desk_with(pytestconfig):
    """Renders the desk with more overrides, once: pytest's cache keeps it, so copy it to change it.

    Those of `files`, `sensor` and `ambient`, and `rig.right=null`, trace nothing again.
    """
    from anerf.configs.recipes import synth_recipe
    from anerf.synthesis.cache import rendered_capture

    def rendered(*overrides):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("ANERF_CACHE", str(pytestconfig.cache.mkdir("captures")))
            return rendered_capture(synth_recipe([*DESK.split(), *overrides]))

    return rendered


@pytest.fixture(scope="session")
def desk(desk_with):
    """The scene folder: both imagers, on and off, with poses, masks and truth."""
    return desk_with()


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a GPU")
