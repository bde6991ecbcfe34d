"""Multi-scale inference, with the shipped weights and with nets of known behavior."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from benchmarks.rendered import INTERIORS, render_gap
from crackseg import Model
from crackseg.data.datamodules.generated import generate_sample
from crackseg.inference import pyramid
from crackseg.inference.pyramid import downsample, predict_pyramid
from crackseg.measure import measure
from tests.helpers import compute_mask_f1


@pytest.fixture(scope="module")
def model():
    return Model(device="cpu")


def detect_narrow_lines(tiles):
    """Mark dark lines under 15 px wide, and 1 px too wide on each side, as trained nets do."""
    gray = tiles[..., 0].astype(np.float32)
    depth = ndimage.grey_closing(gray, (1, 15, 15)) - gray
    return np.where(ndimage.maximum_filter(depth > 55, (1, 3, 3)), np.float32(8), np.float32(-8))


def detect_edges(tiles):
    """Mark step edges at the native scale of a 640 px image, and nothing at any other."""
    gray = ndimage.median_filter(tiles[..., 0], (1, 3, 3))
    is_edge = ndimage.morphological_gradient(gray, (1, 5, 5)) > 50
    return np.where(is_edge & (tiles.shape[2] == 640), np.float32(8), np.float32(-8))


@given(st.integers(1, 40), st.integers(1, 40), st.sampled_from([2, 4]))
def test_downsample_averages_blocks(height, width, ratio):
    image = np.random.default_rng(0).integers(256, size=(height, width, 3), dtype=np.uint8)
    padded = np.pad(image, ((0, -height % ratio), (0, -width % ratio), (0, 0)), "edge")
    expected = padded.reshape(-1, ratio, padded.shape[1] // ratio, ratio, 3).mean(axis=(1, 3))
    np.testing.assert_allclose(downsample(image, ratio), expected, atol=0.51)


@pytest.mark.parametrize(
    ("shape", "width"), [((301, 403), 30), ((401, 403), 110), ((131, 1500), 45), ((901, 803), 400)]
)
def test_coarse_levels_find_a_wide_gap_with_exact_edges(shape, width):
    image, label = render_gap(shape, width)
    mask = predict_pyramid(detect_narrow_lines, image, None) > 0
    assert mask[ndimage.binary_erosion(label, iterations=3)].all()
    assert not mask[~ndimage.binary_dilation(label, iterations=3)].any()


@pytest.mark.parametrize("width", [2, 5, 10])
def test_coarse_levels_do_not_widen_a_thin_crack(width):
    image, _ = render_gap((600, 520), width)
    expected = detect_narrow_lines(image[None])[0] > 0
    assert np.array_equal(predict_pyramid(detect_narrow_lines, image, None) > 0, expected)


@pytest.mark.parametrize("interior", INTERIORS)
@pytest.mark.parametrize(("width", "center"), [(200, 0.5), (120, 0.06)])
def test_gap_is_filled_between_its_traced_edges(interior, width, center):
    image, label = render_gap((320, 640), width, interior, center=center)
    assert compute_mask_f1(predict_pyramid(detect_edges, image, None), label) > 0.95


@pytest.mark.parametrize("dark_area", [np.s_[:, 200:], np.s_[160:240, 100:300]])
def test_shadow_or_stain_that_touches_a_crack_is_not_filled(dark_area):
    gray = np.full((320, 640), 170, np.uint8)
    gray[dark_area], gray[154:160] = 105, 30

    def detect_crack(tiles):
        return np.where(tiles[..., 0] < 60, np.float32(8), np.float32(-8))

    mask = predict_pyramid(detect_crack, np.dstack([gray] * 3), None) > 0
    assert np.array_equal(mask, gray == 30)


@pytest.mark.parametrize("dark_area", [np.s_[100:300, 200:400], np.s_[:, :200], np.s_[:, :]])
def test_coarse_detection_of_a_shadow_adds_nothing(dark_area):
    gray = np.full((480, 640), 170, np.uint8)
    gray[dark_area] = 70

    def detect_dark_areas_when_downsampled(tiles):
        return np.where(
            (tiles[..., 0] < 100) & (tiles.shape[2] < 640), np.float32(8), np.float32(-8)
        )

    assert (
        predict_pyramid(detect_dark_areas_when_downsampled, np.dstack([gray] * 3), None).max() < 0
    )


def test_result_is_independent_of_the_merge_tile_size(monkeypatch):
    image, _ = render_gap((301, 403), 50, "textured")
    expected = predict_pyramid(detect_narrow_lines, image, None)
    monkeypatch.setattr(pyramid, "MERGE_TILE_PX", 13)
    np.testing.assert_allclose(
        predict_pyramid(detect_narrow_lines, image, None), expected, atol=1e-4
    )


@pytest.mark.parametrize("factor", [2, 4])
def test_upsampled_image_gives_the_upsampled_mask(model, factor):
    image, label = render_gap((120, 240), 12, seed=3)
    expected = np.kron(label, np.ones((factor, factor), bool))
    upsampled = cv2.resize(image, None, fx=factor, fy=factor, interpolation=cv2.INTER_CUBIC)
    assert compute_mask_f1(model.segment(upsampled).mask, expected) > 0.85


def test_wide_gap_is_measured_as_one_crack(model):
    image, _ = render_gap((420, 520), 110, seed=3)
    [crack] = measure(model.segment(image).mask, photo=image, min_length_px=12)
    assert crack.mean_width_px == pytest.approx(110, rel=0.1)


def test_pyramid_false_gives_the_logits_of_one_forward_pass(model):
    image, _ = render_gap((200, 240), 60)
    logits = Model(model.backend, pyramid=False).segment(image).logits
    assert np.array_equal(logits, model.backend(image[None])[0])


def test_transparent_band_neither_creates_nor_suppresses_cracks(model):
    image, label = generate_sample(256, 5)
    valid_mask = ~render_gap((256, 256), 7)[1]
    wall = render_gap((256, 256), 7, center=-1)[0]
    on_wall, on_crack = (
        model.segment(
            np.dstack([pixels, np.full_like(label, 255, np.uint8)]) * valid_mask[..., None]
        )
        for pixels in (wall, image)
    )
    assert not on_wall.mask.any()
    assert np.array_equal(on_crack.valid_mask, valid_mask)
    assert not on_crack.probabilities[~valid_mask].any()
    assert compute_mask_f1(on_crack.mask, model.segment(image).mask & valid_mask) > 0.85
    assert on_crack.crack_fraction == on_crack.mask.sum() / valid_mask.sum()
