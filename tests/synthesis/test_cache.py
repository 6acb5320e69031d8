import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import imageio.v3 as iio
import numpy as np
import pytest

from anerf.cli.main import main
from anerf.configs.recipes import synth_recipe
from anerf.errors import AnerfError
from anerf.synthesis import production
from anerf.synthesis.cache import rendered_capture
from anerf.synthesis.keys import capture_key, light_key
from anerf.synthesis.tracer import Tracer


@pytest.fixture
def traced(monkeypatch):
    """The names of the views traced so far."""
    names, radiance = [], Tracer.radiance
    monkeypatch.setattr(Tracer, "radiance", lambda self, at: names.append(at.name) or radiance(self, at))
    return names


def contents(scene):
    return {path.relative_to(scene): path.read_bytes() for path in scene.rglob("*") if path.is_file()}


def test_command_prints_the_folder_as_typed(tiny_overrides, tmp_path, capfd):
    scene = tmp_path / "a b, é" / "2024_01_05"
    assert main(["synth", *tiny_overrides, "tracing.samples=5", f"out={scene}"]) == 0
    assert capfd.readouterr().out == f"{scene}\n"
    assert sorted(str(view.relative_to(scene)) for view in scene.glob("*/*")) == [
        "train/0",
        "train/1",
        "val/0",
    ]


def test_a_cached_capture_is_found_without_heavy_imports(tiny, tiny_overrides, cache):
    scene = rendered_capture(tiny())
    script = (
        "import sys; from anerf.cli.main import main; main(sys.argv[1:]);"
        "print({'mitsuba', 'open3d', 'torch'} & set(sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, "synth", *tiny_overrides], text=True)
    assert printed.splitlines() == [str(scene), "set()"]
    assert scene.is_relative_to(cache)


def test_only_the_light_that_changed_is_traced_again(tiny, traced):
    scenes = {rendered_capture(tiny()), rendered_capture(tiny("sensor.shot_noise=0.05", "ambient=1"))}
    assert len(traced) == 6
    scenes.add(rendered_capture(tiny("rig.baseline=0.1")))
    assert (len(traced), len(scenes)) == (9, 3)


def test_a_broken_render_resumes_to_the_same_files(tiny, traced, tmp_path, monkeypatch):
    recipe, radiance = tiny(f"out={tmp_path}/scene"), Tracer.radiance

    def interrupt(*_):
        raise KeyboardInterrupt

    for owner, name, broken in [
        (Tracer, "radiance", lambda *arguments: (interrupt if len(traced) == 4 else radiance)(*arguments)),
        (production, "write_ply", interrupt),
    ]:
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(owner, name, broken)
            rendered_capture(recipe)
        assert not recipe.out.exists()
    resumed = rendered_capture(recipe)
    assert len(traced) == 6
    monkeypatch.setenv("ANERF_CACHE", str(tmp_path / "fresh"))
    assert contents(resumed) == contents(rendered_capture(tiny("threads=2")))


def test_two_jobs_share_one_render(tiny, traced):
    with ThreadPoolExecutor(2) as jobs:
        first, second = jobs.map(rendered_capture, [tiny()] * 2)
    assert first == second
    assert len(traced) == 6


def test_nothing_of_another_scene_is_overwritten(tiny, traced, tmp_path):
    folder = tmp_path / "captures"
    (folder / "scene").mkdir(parents=True)
    rendered_capture(tiny(f"out={folder}/scene", "files.masks=false"))
    before = contents(folder)
    for overrides, complaint in [
        ([f"out={folder}/scene", "seed=1", "files.masks=false"], "another seed"),
        ([f"out={folder}/scene"], "another files"),
        ([f"out={folder}", "seed=1"], "something else"),
        ([f"out={folder}/cam_intr.npy"], "something else"),
        ([f"out={folder}/other", "rig.baseline=0"], "light_point.npy"),
        ([f"out={folder}/other", "rig.fx=100"], "cam_intr.npy"),
    ]:
        with pytest.raises(AnerfError, match=complaint):
            rendered_capture(tiny(*overrides))
    assert contents(folder) == before
    assert len(traced) == 6
    assert (rendered_capture(tiny(f"out={folder}/other", "ambient=1")) / "truth.ply").exists()


def test_released_recipes_keep_their_keys():
    """Caches, and the names of a sweep's runs, depend on them."""
    for overrides, keys in [
        ([], "033fe36d9065ed12 ambient-2da2baa31e883232 projector-65cde090768df6e0"),
        (["suite=plant"], "ef065f3c0d900c1b ambient-41f6078423acc3d4 projector-0f27710edfef3445"),
    ]:
        recipe = synth_recipe(overrides)
        assert [
            capture_key(recipe),
            light_key(recipe, "ambient"),
            light_key(recipe, "projector"),
        ] == keys.split()


@pytest.mark.parametrize(
    ("change", "lights"),
    [
        ("variant=llvm", {"ambient", "projector"}),
        ("markers.count=3", {"ambient", "projector"}),
        ("tracing.aim_at_sky=false", {"ambient"}),
        ("tracing.ambient_samples=1", {"ambient"}),
        ("rig.right=0.05", set()),
        ("files.masks=false", set()),
        ("sensor.speckle=0.1", set()),
    ],
)
def test_a_key_changes_with_what_it_stands_for(tiny, change, lights):
    before, after = tiny("room=true"), tiny("room=true", change)
    assert capture_key(before) != capture_key(after)
    assert {
        one for one in ("ambient", "projector") if light_key(before, one) != light_key(after, one)
    } == lights


def test_a_users_file_counts_by_content(tiny, tmp_path):
    def key(name, level):
        iio.imwrite(tmp_path / name, np.full((4, 4), level, np.uint8))
        return capture_key(tiny("pattern=image", f"pattern.path={tmp_path / name}"))

    assert key("a.png", 1) == key("b.png", 1) != key("b.png", 2)
