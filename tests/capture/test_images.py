"""Every kind of image file gives the same view."""

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

from anerf.capture.decoding import image_size, read_channels
from anerf.capture.images import block_mean, read_intensity, read_mask
from anerf.errors import AnerfError
from anerf.geometry.camera import Intrinsics
from anerf.runs.migration import FIRST_READING
from tests.capture.scenes import CENTRE, LENS, assert_views_are, changed, load, save, write_realsense


def with_images(shots, convert, only=None):
    return changed(shots, lambda shot: {"on": convert(shot.on), "off": convert(shot.off)}, only)


def in_bits(bits):
    return lambda image: np.rint(image * ((2**bits - 1) / 255)).astype(np.uint16)


def rgb(image):
    return np.stack([image - 1, image, image + 1], -1)


FORMS = {
    "rgb": (rgb, 1e-6),
    "rgba": (lambda image: np.dstack([rgb(image), np.full_like(image, 255)]), 1e-6),
    "16 bits": (in_bits(16), 1e-6),
    "16-bit rgb": (lambda image: rgb(in_bits(16)(image)), 1e-6),
    "12 bits in 16": (in_bits(12), 2e-4),
    "10 bits in 16": (in_bits(10), 5e-4),
}


@pytest.mark.parametrize("suffix", [".png", ".TIF"])
@pytest.mark.parametrize("form", FORMS)
def test_lossless_forms(folder, shots, form, suffix):
    convert, tolerance = FORMS[form]
    assert_views_are(
        load(write_realsense(folder, with_images(shots[:2], convert), suffix)), shots[:2], tolerance
    )


@pytest.mark.parametrize("convert", [np.asarray, rgb])
def test_jpeg(folder, shots, convert):
    assert_views_are(load(write_realsense(folder, with_images(shots[:2], convert), ".jpg")), shots[:2], 0.01)


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f8"])
@pytest.mark.parametrize(
    ("channels", "options"),
    [
        (1, {"compression": "lzw"}),
        (2, {}),
        (2, {"planarconfig": "contig"}),
        (3, {"photometric": "rgb", "compression": "zlib", "predictor": True}),
        (3, {"photometric": "rgb", "planarconfig": "separate"}),
        (4, {"photometric": "rgb", "tile": (16, 16)}),
        (5, {}),
    ],
)
def test_float_tiffs(tmp_path, dtype, channels, options):
    grey, path = np.random.default_rng(0).integers(0, 256, (20, 30)) / 256, tmp_path / "float.tif"
    planes = [grey, 0 * grey] if channels == 2 else [grey, grey, grey, 0 * grey, 0 * grey][:channels]
    axis = 0 if options.get("planarconfig") == "separate" else -1
    tifffile.imwrite(path, np.stack(planes, axis).astype(dtype), **options)
    assert image_size(path) == (30, 20)
    np.testing.assert_allclose(read_intensity(path)[0], grey, atol=1e-6)


def test_a_tiff_in_which_zero_is_white(tmp_path, shots):
    tifffile.imwrite(tmp_path / "mask.tif", ~shots[0].mask, photometric="miniswhite")
    np.testing.assert_array_equal(read_mask(tmp_path / "mask.tif"), shots[0].mask)


@pytest.mark.parametrize("suffix", [".png", ".tif", ".jpg"])
@pytest.mark.parametrize("tag", range(1, 9))
def test_every_format_is_turned_as_a_viewer_shows_it(tmp_path, shots, suffix, tag):
    stored, path = Image.fromarray(shots[0].on), tmp_path / f"turned{suffix}"
    stored.getexif()[274] = tag
    stored.copy().save(path, exif=stored.getexif(), **({"quality": 100} if suffix == ".jpg" else {}))
    turned = {None: ImageOps.exif_transpose(stored), "stored": stored}
    as_in_0_1_0 = turned[None if suffix == ".tif" else "stored"]
    turned[FIRST_READING["orientation"]] = as_in_0_1_0
    for orientation, expected in turned.items():
        assert image_size(path, orientation) == expected.size
        np.testing.assert_allclose(read_channels(path, orientation)[..., 0], np.int16(expected), atol=2)


def test_16_bit_colour_keeps_its_low_bits(tmp_path):
    values = np.arange(30000, 30064, dtype=np.uint16).reshape(8, 8)
    save(tmp_path / "deep.png", rgb(values))
    np.testing.assert_allclose(65535 * read_intensity(tmp_path / "deep.png")[0], values, atol=0.01)


def test_a_dark_view_is_scaled_like_the_bright_ones(folder, shots):
    dimmed = with_images(shots, lambda image: image // 8, only="1")
    assert_views_are(load(write_realsense(folder, with_images(dimmed, in_bits(12)))), dimmed, 2e-4)


def test_a_declared_white_level(folder, shots):
    write_realsense(folder, with_images(shots, in_bits(14)))
    assert_views_are(load(folder, "data.white_level=16383"), shots, 1e-4)
    with pytest.raises(AnerfError, match=r"data\.white_level"):
        load(folder, "data.white_level=1023")


@pytest.mark.parametrize(
    ("dtype", "clip", "step"),
    [
        ("u1", 255, 1),
        ("u1", 235, 1),
        ("u2", 1023, 1),
        ("u2", 4095, 1),
        ("u2", 4031, 1),
        ("u2", 16383, 1),
        ("u2", 65472, 64),
    ],
)
def test_saturation_is_found_at_any_clip_level_and_only_there(folder, shots, dtype, clip, step):
    noise = np.random.default_rng(0).normal(0, 0.003, shots[0].on.shape)

    def exposed(gain):
        return lambda image: (np.rint((gain * image / 255 + noise).clip(0, 1) * clip / step) * step).astype(
            dtype
        )

    written = [*with_images(shots[:1], exposed(1.6)), *with_images(shots[1:2], exposed(1.1))]
    clipped, unclipped = load(write_realsense(folder, written))
    assert clipped.saturated.any()
    np.testing.assert_array_equal(clipped.saturated, written[0].on == clip)
    assert not unclipped.saturated.any()


def palette(mask):
    image = Image.fromarray(mask.astype(np.uint8))
    image.putpalette([0, 0, 0, 128, 0, 0])
    return image


MASKS = {
    "1-bit": Image.fromarray,
    "0/1": lambda mask: Image.fromarray(mask.astype(np.uint8)),
    "grey": lambda mask: Image.fromarray(mask * np.uint8(255)),
    "16-bit": lambda mask: Image.fromarray(mask * np.uint16(65535)),
    "rgb": lambda mask: Image.fromarray(mask[..., None] * np.uint8([0, 200, 0])),
    "cut-out": lambda mask: Image.fromarray(
        np.where(mask[..., None], [9, 9, 9, 255], [90, 90, 90, 0]).astype("u1")
    ),
    "palette": palette,
}


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("form", MASKS)
def test_mask_forms(tmp_path, shots, form, suffix):
    MASKS[form](shots[0].mask).save(tmp_path / f"mask{suffix}")
    np.testing.assert_array_equal(read_mask(tmp_path / f"mask{suffix}"), shots[0].mask)


def test_masks_are_optional_for_each_view_and_can_be_ignored(scene):
    (scene / "train/2/sam.png").unlink()
    assert [view.name for view in load(scene) if view.mask is None] == ["2"]
    (scene / "train/1/sam.png").write_bytes(b"not even an image")
    assert all(view.mask is None for view in load(scene, "data.masks=false"))


@pytest.mark.parametrize("factor", [1, 2, 3, 4])
def test_an_off_centre_camera_still_sees_the_ball_where_it_is(scene, shots, factor):
    for view, shot in zip(load(scene, downscale=factor), shots, strict=True):
        lens = view.camera.intrinsics
        assert (lens.fx, lens.fy) == (LENS.fx / factor, LENS.fy / factor)
        assert view.on.shape == (lens.height, lens.width) == (LENS.height // factor, LENS.width // factor)
        assert view.on[9, 12] == pytest.approx(
            shot.on[9 * factor :, 12 * factor :][:factor, :factor].mean() / 255
        )
        middle = np.average(lens.pixel_grid().reshape(-1, 2), 0, view.mask.ravel())
        # Plain K / 2 would be off by half of a full-size pixel.
        assert factor * np.abs(middle - view.camera.project(CENTRE)[0]).max() < 0.15


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(1, 5), st.integers(8, 40), st.integers(8, 40), st.floats(-9, 49), st.floats(20, 900))
def test_a_downscaled_pixel_looks_along_the_mean_of_its_rays(factor, width, height, cx, fx):
    lens = Intrinsics(fx, 1.3 * fx, cx, 11.7, width, height)
    small = lens.downscaled(factor)
    rays, small_rays = (each.unproject(each.pixel_grid()) for each in (lens, small))
    for axis in (0, 1):
        np.testing.assert_allclose(block_mean(rays[..., axis], factor), small_rays[..., axis], atol=1e-5)
