"""A bad file gets one line that names it, and nothing from the libraries."""

import struct
import zlib

import numpy as np
import pytest

from anerf.capture import images, reading
from anerf.capture.reading import find_capture, load_views
from anerf.errors import AnerfError
from tests.capture.scenes import load, save, write_realsense


@pytest.fixture
def refusal(anerf):
    def run(scene, *overrides):
        message = anerf("check", f"data.path={scene}", *overrides, fails=True)
        assert message.startswith("anerf: ") and message.count("\n") == 1
        return message

    return run


@pytest.mark.parametrize("name", ["img_ir_on.png", "img_ir_off.png", "trans.npy"])
def test_a_missing_file(scene, refusal, name):
    (scene / "train/4" / name).unlink()
    assert f"train/4/{name} is missing" in refusal(scene)


@pytest.mark.parametrize("kept", [0, 0.7, 0.99])
@pytest.mark.parametrize("suffix", [".png", ".tif", ".jpg"])
def test_a_cut_image(folder, shots, refusal, suffix, kept):
    path = write_realsense(folder, shots[:2], suffix) / f"train/2/img_ir_on{suffix}"
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    assert f"{path} is cut short" in refusal(folder)


@pytest.mark.parametrize("name", ["img_ir_on.png", "img_ir_off.png", "sam.png"])
def test_unequal_sizes(scene, shots, refusal, name):
    save(scene / "train/1" / name, shots[0].on[:50])
    assert f"train/1/{name} is 97×50 but the other images are 97×73" in refusal(scene)


def test_an_image_in_two_formats(scene, shots, refusal):
    save(scene / "train/2/img_ir_on.tif", shots[0].on)
    assert "img_ir_on.tif have the same role" in refusal(scene)


def test_an_empty_mask(scene, shots, refusal):
    save(scene / "train/10/sam.png", 0 * shots[0].on)
    assert "train/10/sam.png is empty" in refusal(scene)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda pose: pose @ np.diag([1.1, 1.1, 1.1, 1]), "is not a rigid pose"),
        (lambda pose: pose @ np.diag([-1, 1, 1, 1]), "is not a rigid pose"),
        (np.transpose, "is not a rigid pose"),
        (lambda pose: np.where(np.eye(4), np.nan, pose), "holds NaN"),
        (lambda pose: pose[:3, :3], "has shape (3, 3)"),
    ],
)
def test_a_bad_pose(scene, refusal, spoil, message):
    path = scene / "train/11/trans.npy"
    np.save(path, spoil(np.load(path)))
    assert f"{path} {message}" in refusal(scene)


def test_no_such_folder_no_capture_and_no_such_key(scene, refusal):
    assert "nowhere is not a folder" in refusal(scene / "nowhere")
    assert "is not a capture" in refusal(scene.parent)
    assert "data.veiws" in refusal(scene, "data.veiws=3")
    assert "unknown key data.veiws" in refusal(scene, "+data.veiws=3")
    assert "data.downscale=10" in refusal(scene, "data.downscale=10")


@pytest.mark.parametrize("size", [(13_000, 10_000), (60_000, 60_000), (40_000, 10)])
def test_a_huge_image_is_refused_by_its_header(scene, refusal, size):
    path = scene / "train/2/img_ir_off.png"
    png = bytearray(path.read_bytes())
    png[16:24] = struct.pack(">II", *size)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    path.write_bytes(png)
    assert f"{path} has over 120 megapixels" in refusal(scene)


@pytest.mark.parametrize("limit", ["MAX_VIEWS", "MAX_LOADED_PIXELS"])
def test_too_much_is_refused_before_decoding(scene, monkeypatch, limit):
    monkeypatch.setattr(reading, limit, 5)
    monkeypatch.setattr(images, "read_channels", lambda path, *_: pytest.fail(f"decoded {path}"))
    with pytest.raises(AnerfError, match="the limit is"):
        load(scene)


def test_without_a_need_for_on_images_their_faults_are_passed_over(scene, shots):
    (scene / "train/1/img_ir_on.png").unlink()
    (scene / "train/2/img_ir_on.png").write_bytes((scene / "train/2/img_ir_on.png").read_bytes()[:900])
    views = load_views(find_capture(scene, needs_on=False).splits["train"], 1)
    expected = [shots[0].off, shots[1].off, shots[2].on]
    np.testing.assert_allclose([255 * view.on for view in views[:3]], expected, atol=1e-4)
