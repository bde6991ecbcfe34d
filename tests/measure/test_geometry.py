"""Lengths and widths of masks with known geometry."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from skimage.morphology import thin

from benchmarks.rendered import rasterize_curves, sample_arc, sample_line
from crackseg.data.datamodules.generated import generate_sample
from crackseg.errors import InputError
from crackseg.measure import measure
from crackseg.measure.thinning import thin_mask
from tests.helpers import run_cli, save_image

ANGLES, WIDTHS, SEEDS = st.floats(0, 360), st.integers(3, 14), st.integers(0, 10**6)


def assert_measurements(mask, length, width, branches=0):
    [crack] = measure(mask)
    assert crack.length_px == pytest.approx(length, rel=0.02)
    assert crack.mean_width_px == pytest.approx(width, abs=0.5)
    assert (crack.branch_count, crack.area_px2) == (branches, mask.sum())
    polyline_length = sum(
        np.hypot(*np.diff(points, axis=0).T).sum() for points in crack.centreline_px
    )
    assert polyline_length == pytest.approx(crack.length_px, rel=0.01)
    return crack


def generate_blobs(seed, smoothness=1.5):
    return (
        ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(40, 56)), smoothness) > 0
    )


@given(ANGLES, WIDTHS)
def test_lines(angle, width):
    crack = assert_measurements(
        rasterize_curves([sample_line(110, angle)], width), 110 + width, width
    )
    assert abs((crack.direction_deg - angle + 90) % 180 - 90) < 1


@settings(max_examples=20)
@given(ANGLES, WIDTHS, st.integers(40, 80))
def test_arcs_and_rings(angle, width, radius):
    # An endpoint within about 2 px of the border would count as truncated by it.
    semicircle = np.pad(rasterize_curves([sample_arc(radius, angle, 180)], width), 4)
    assert_measurements(semicircle, np.pi * radius + width, width)
    ring = assert_measurements(
        rasterize_curves([sample_arc(radius, angle, 360)], width), 2 * np.pi * radius, width
    )
    assert ring.direction_deg is None


@settings(max_examples=25)
@given(ANGLES, st.integers(3, 10), st.sampled_from([[35], [60], [90], [90, 270]]))
def test_branches_add_length_and_junctions_no_width(angle, width, branch_angles):
    curves = [sample_line(100, angle + offset) for offset in (0, 180, *branch_angles)]
    crack = assert_measurements(
        rasterize_curves(curves, width), len(curves) * (100 + width / 2), width, len(branch_angles)
    )
    assert crack.max_width_px < width + 1.5


@settings(max_examples=20)
@given(ANGLES, st.integers(6, 14), SEEDS)
def test_boundary_noise_and_small_holes_add_no_length(angle, width, seed):
    smooth, rng = rasterize_curves([sample_line(260, angle)], width), np.random.default_rng(seed)
    depth = ndimage.distance_transform_edt(smooth) - ndimage.distance_transform_edt(~smooth)
    rough = depth + rng.uniform(-1.7, 1.7, smooth.shape) > 0
    rough &= (depth < 3) | (rng.random(smooth.shape) > 0.02)
    crack = measure(rough)[0]
    assert crack.length_px == pytest.approx(260 + width, rel=0.02)
    assert crack.mean_width_px == pytest.approx(width, abs=0.5)
    assert crack.branch_count == 0


def render_border_crossing(angle, width, flare):
    """Return a crack that is `width` px wide at the right border, and widens by `flare` px/px."""
    y, x = np.mgrid[:400, :300]
    rotated = (x - 299.5 + 1j * (y - 200)) * np.exp(-1j * np.radians(angle))
    widths = np.maximum(min(width, 4), width + flare * rotated.real)
    return (np.abs(rotated.imag) <= widths / 2) & (rotated.real > -180)


@given(st.floats(-45, 45), st.integers(16, 40), st.floats(0, 0.45), *[st.integers(0, 3)] * 2)
def test_bound_covers_widening_at_the_border(angle, width, flare, turn_count, gap):
    mask = np.pad(render_border_crossing(angle, width, flare), gap)
    # The last cross-section that is entirely inside the image.
    widest = width / (1 + flare * np.tan(np.radians(abs(angle))) / 2)
    image = np.repeat(np.where(mask, 60, 170).astype(np.uint8)[..., None], 3, axis=2)
    [from_mask], [from_image] = measure(np.rot90(mask, turn_count)), measure(mask, photo=image)
    assert from_mask.width_bound_px == pytest.approx(widest, abs=2)
    assert from_image.width_bound_px > widest - 2
    assert from_mask.width_bound_px == pytest.approx(measure(mask[::-1])[0].width_bound_px)


@pytest.mark.parametrize("width", [20, 30, 40])
def test_bound_covers_widening_at_a_corner(width):
    mask = render_border_crossing(45, width, 0.4)[:200]
    chord_length = np.hypot(mask[-1].sum(), mask[:, -1].sum())
    assert measure(mask)[0].width_bound_px == pytest.approx(chord_length, abs=1)


@pytest.mark.parametrize("rows", [8, 40])
def test_mask_along_the_border_is_bounded_by_its_visible_width(rows):
    mask = np.zeros((40, 300), bool)
    mask[:rows] = True
    [crack] = measure(mask)
    assert crack.max_width_px == pytest.approx(rows, abs=0.5)
    assert rows <= crack.width_bound_px <= (rows + 1 if rows < 40 else np.hypot(40, 300))


def test_wide_crack_is_sampled_between_narrow_crossings():
    mask = np.zeros((200, 340), bool)
    mask[90:110, 20:320] = True
    for left in range(30, 320, 40):
        mask[10:190, left : left + 3] = True
    [crack] = measure(mask)
    assert crack.max_width_px == pytest.approx(20, abs=0.5)
    assert crack.mean_width_px == pytest.approx(mask.sum() / crack.length_px, abs=0.5)


@pytest.mark.parametrize("width", [10, 24])
def test_crack_crossing_the_border_obliquely(width):
    y, x = np.mgrid[:260, :200]
    mask = np.abs((y - 130) * np.cos(np.pi / 6) - (x - 100) * np.sin(np.pi / 6)) <= width / 2
    assert_measurements(mask, 200 / np.cos(np.pi / 6), width)


def test_widest_point_is_located():
    y, x = np.ogrid[:60, :400]
    half_widths = 2.5 + 4 * np.exp(-(((x - 290) / 25) ** 2))
    [crack] = measure((np.abs(y - 30) <= half_widths + 0.3) & (x > 9) & (x < 390))
    assert crack.max_width_px == pytest.approx(13, abs=0.5)
    assert crack.widest_at_px == pytest.approx((290, 30), abs=3)
    assert crack.mean_width_px + 3 < crack.p95_width_px <= crack.max_width_px


@settings(max_examples=25)
@given(SEEDS, st.integers(0, 3), st.booleans())
def test_results_are_invariant_to_flips_and_rotations(seed, turn_count, is_flipped):
    def summarize_cracks(mask):
        rows = [(c.area_px2, c.branch_count, c.length_px, c.max_width_px) for c in measure(mask)]
        return np.array(sorted(rows))

    mask = generate_sample(96, seed)[1] if seed % 2 else generate_blobs(seed)
    actual = summarize_cracks(np.rot90(mask[::-1] if is_flipped else mask, turn_count))
    assert actual == pytest.approx(summarize_cracks(mask), rel=0.01, abs=0.3)


@settings(max_examples=10)
@given(SEEDS, st.floats(0, 2))
def test_any_mask_gives_one_finite_crack_for_each_component(seed, smoothness):
    mask = generate_blobs(seed, smoothness)
    image = np.random.default_rng(seed).integers(256, size=(*mask.shape, 3), dtype=np.uint8)
    cracks = measure(mask)
    labels = ndimage.label(mask, np.ones((3, 3)))[0]
    assert sorted(c.area_px2 for c in cracks) == sorted(np.bincount(labels.ravel())[1:])
    assert all(
        0 < c.length_px < mask.size and 0 < c.mean_width_px <= c.max_width_px + 1e-9 for c in cracks
    )
    # Each area is rounded, and a component can be several cracks.
    areas = [crack.area_px2 for crack in measure(mask, photo=image)]
    assert sum(areas) == pytest.approx(mask.sum(), abs=len(areas) / 2)


@given(SEEDS)
def test_thinning_agrees_with_scikit_image(seed):
    mask = generate_blobs(seed)
    assert np.array_equal(thin_mask(mask), thin(mask))


def test_long_diagonal_of_one_pixel_is_one_crack():
    mask = cv2.line(np.zeros((2100, 3000), np.uint8), (5, 40), (2990, 2050), 1)
    length = np.hypot(2985, 2010)
    assert_measurements(mask, length, mask.sum() / length)


@pytest.mark.parametrize(
    ("mask", "expected"),
    [(np.zeros((9, 9)), []), (np.ones((1, 1)), [1, 1]), (np.ones((40, 150)), [150, 40])],
)
def test_empty_one_pixel_and_full_masks(tmp_path, mask, expected):
    cracks = run_cli("measure", save_image(tmp_path / "m.png", mask > 0), "--json").json()["cracks"]
    actual = [crack[key] for crack in cracks for key in ("length_px", "mean_width_px")]
    assert actual == pytest.approx(expected, abs=0.3)


def test_cli_reports_millimeters_only_with_a_scale(tmp_path):
    mask = np.pad(np.ones((6, 100), bool), 30)
    path = save_image(tmp_path / "m.png", mask)
    [unscaled] = run_cli("measure", path, "--json").json()["cracks"]
    [scaled] = run_cli("measure", path, "--json", "--mm_per_px=0.5").json()["cracks"]
    assert not [key for key in unscaled if "mm" in key]
    assert [scaled[key] for key in ("length_mm", "mean_width_mm", "area_mm2")] == [50, 3, 150]
    assert "50.0 mm" in run_cli("measure", path, "--mm_per_px=0.5").stdout
    assert measure(path, 0.5)[0].length_mm == 50
    run_cli("measure", path, "--mm_per_px=nan").assert_failed("mm_per_px=nan")
    inverted = save_image(tmp_path / "inverted.png", ~mask)
    run_cli("measure", inverted).assert_failed("--crack=dark")
    assert run_cli("measure", inverted, "--json", "--crack=dark").json()["cracks"] == [unscaled]
    with pytest.raises(InputError, match="Threshold"):
        measure(np.random.default_rng(0).random((9, 9)))
