import base64
import os
import re
import shutil
import subprocess
from html.parser import HTMLParser

import imageio.v3 as iio
import numpy as np
import pytest
import trimesh

from anerf.evaluation import Errors, ScoringProtocol, score
from anerf.geometry.surface import Surface
from anerf.reports.page import write_report

NAME = "<b>scan</b></script><script>console.error('ran')</script> & co"
WIDTH = 900
BROWSER_FLAGS = (
    "--headless --disable-quic --no-first-run --disable-background-networking --disable-component-update "
    "--disable-sync --use-angle=swiftshader --enable-unsafe-swiftshader --enable-logging=stderr --dump-dom "
    f"--window-size={WIDTH},900 --virtual-time-budget=3000"
).split()
# Advice on speed, from plotly's text drawing and from software rendering.
HARMLESS = ("willReadFrequently", "GPU stall")


class Page(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(markup)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.texts.append((self.lasttag, data))


def ball(subdivisions, centre=0.0):
    mesh = trimesh.creation.icosphere(subdivisions, 0.05)
    return Surface(mesh.vertices + centre, np.array(mesh.faces))


def half_wrong(surface):
    distances = np.where(surface.points[:, 2] > surface.points[:, 2].mean(), 0.002, 0)
    return Errors(surface, distances, distances, distances)


def open_in_browser(folder):
    """The page after its scripts ran, and the pixels in the middle of its 3D view."""
    browser = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if browser is None:
        pytest.skip("needs Chromium")
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    places = [f"--user-data-dir={folder / 'profile'}", f"--screenshot={folder / 'page.png'}"]
    command = [browser, *BROWSER_FLAGS, *as_root, *places, (folder / "report.html").as_uri()]
    result = subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=180)
    console = re.findall(r"CONSOLE.*", result.stderr)
    assert [line for line in console if not any(words in line for words in HARMLESS)] == []
    return Page(result.stdout), iio.imread(folder / "page.png")[330:750, 150 : WIDTH - 200, :3].astype(int)


def test_a_run_s_page_draws_everything_and_keeps_names_as_text(tmp_path):
    image = np.random.default_rng(0).random((30, 40))
    curves = [{"step": 0, "seconds": 0.0, NAME: 1.0}, {"step": 9, "seconds": 1.0, NAME: 0.5, "late": 0.1}]
    metrics = {"surface_mm": 1.0, "inputs": {"pred": NAME}, "views": [{"view": NAME, "psnr": 30.0}]}
    errors = half_wrong(ball(3, centre=4e6))
    write_report(
        tmp_path, NAME, metrics, errors, curves=curves, pattern=image, comparisons={NAME: (image, image)}
    )
    page, view = open_in_browser(tmp_path)

    red, green, blue = np.moveaxis(view, -1, 0)
    assert (green > blue + 80).mean() > 0.05  # The yellow half.
    assert (np.minimum(red, blue) > green + 20).mean() > 0.02  # The purple half.
    assert {tag for tag, text in page.texts if text == NAME} == {"title", "h1", "h3", "td", "text"}
    assert {"late", "F-score", "% of points"} <= {text for tag, text in page.texts if tag == "text"}
    sources = [attributes["src"] for _, attributes in page.tags if "src" in attributes]
    assert [source[:14] for source in sources] == ["data:image/png"] * 4


def test_without_truth_the_surface_is_shaded(tmp_path):
    write_report(tmp_path, "no truth", {}, ball(4))
    _, view = open_in_browser(tmp_path)
    clay = view[(view[..., 2] > view[..., 0] + 3) & (view[..., 0] < 240)]
    assert len(clay) > 20_000
    assert np.ptp(np.percentile(clay[:, 0], [5, 95])) > 30
    assert not (tmp_path / "errors.ply").exists()


def test_the_surface_is_shown_upright_with_its_dimensions(tmp_path):
    lying = trimesh.creation.box([0.08, 0.02, 0.05])
    upright_from_world = trimesh.transformations.rotation_matrix(np.pi / 2, [1, 0, 0])
    write_report(
        tmp_path, "box", {}, Surface(lying.vertices, lying.faces), upright_from_world=upright_from_world
    )
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "bounding box measures 80.0 × 50.0 × 20.0 mm" in page
    assert re.findall(r'"text":\["","([\d.]+) mm"', page) == ["80.0", "50.0", "20.0"]


def test_the_ply_is_coloured_by_error(tmp_path):
    write_report(tmp_path, "ball", {}, half_wrong(ball(1)))
    mesh = trimesh.load(tmp_path / "errors.ply", process=False)
    colours, height = mesh.visual.vertex_colors[:, :3], mesh.vertices[:, 2]
    assert (colours[height > 0.001] == [253, 231, 37]).all()
    assert (colours[height < -0.001] == [68, 1, 84]).all()


def test_an_error_map_is_signed_and_an_unseen_underside_does_not_flatten_it(tmp_path):
    truth, whole = ball(5), ball(5, centre=np.array([0.0002, 0, 0]))
    top = whole.with_faces(whole.points[whole.faces][:, :, 2].min(1) > -0.02)
    protocol = ScoringProtocol(min_samples=5000, max_samples=5000)
    write_report(tmp_path, "shifted", {}, score(top, truth, protocol).errors)
    mesh = trimesh.load(tmp_path / "errors.ply", process=False)
    x, colours = mesh.vertices[:, 0], mesh.visual.vertex_colors[:, :3]
    assert (colours[x.argmax()] == [180, 4, 38]).all() and (colours[x.argmin()] == [59, 76, 192]).all()
    errors = mesh.metadata["_ply_raw"]["vertex"]["data"]["error_mm"]
    np.testing.assert_allclose(errors, 0.2 * x / 0.05, atol=0.01)


def test_a_large_comparison_also_shows_a_detail_of_the_object(tmp_path):
    image = np.zeros((300, 400))
    image[200:, :100] = np.random.default_rng(0).uniform(0.5, 1, (100, 100))
    write_report(tmp_path, "corner", {}, comparisons={"view": (image, image)})
    tags = Page((tmp_path / "report.html").read_text(encoding="utf-8")).tags
    [uri] = [values["src"] for _, values in tags if values.get("alt") == "captured, enlarged"]
    detail = iio.imread(base64.b64decode(uri.partition(",")[2]))
    assert detail.shape == (90, 90) and detail.min() > 120


def test_a_registration_is_announced(tmp_path):
    write_report(tmp_path, "aligned", {"registration": {"fitness": 1.0}})
    assert "was registered to the truth" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_large_noisy_run_stays_under_15_mb(tmp_path):
    noise = np.random.default_rng(0).random((1000, 1000), np.float32)
    comparisons = {f"view {i}": (noise[:500, :500], noise[500:, 500:]) for i in range(4)}
    errors, metrics = half_wrong(ball(7)), {"advised_views": [{"position": [0.0, 0.0, 1.0]}]}
    pictures = {"pattern": noise, "comparisons": comparisons}
    write_report(
        tmp_path, "large", metrics, errors, uncertainty_mm=(errors.surface, errors.at_points), **pictures
    )
    assert (tmp_path / "report.html").stat().st_size < 15e6
