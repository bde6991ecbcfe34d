"""Which lines form one crack, and what the logits add to a mask or erase from it."""

import csv
import json

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

from crackseg.errors import InputError
from crackseg.measure import (
    Calibration,
    assemble_cracks,
    locate_specks,
    measure,
    refine_mask,
    trace_cracks,
)
from tests.helpers import run_cli, save_image

SHAPE = 300, 400


def draw_bands(*bands):
    """Return the mask of `bands`, each x0, y0, x1, y1 and width, with square ends."""
    y, x = np.indices(SHAPE)
    mask = np.zeros(SHAPE, bool)
    for x0, y0, x1, y1, width in bands:
        vector = complex(x1 - x0, y1 - y0)
        local = (x - x0 + 0.5 + 1j * (y - y0 + 0.5)) * abs(vector) / vector
        mask |= (local.real >= 0) & (local.real < abs(vector)) & (np.abs(local.imag) < width / 2)
    return mask


def draw_grid(line_count, spacing):
    stop = 30 + (line_count - 1) * spacing
    offsets = range(30, stop + 1, spacing)
    return draw_bands(*[b for i in offsets for b in ((28, i, stop + 2, i, 4), (i, 28, i, stop, 4))])


def render_image(mask):
    gray = gaussian_filter(np.where(mask, 25.0, 170), 0.7)
    gray += np.random.default_rng(0).normal(0, 2, mask.shape)
    return np.dstack([gray.astype(np.uint8)] * 3)


def make_logits(*layers, background=-8):
    logits = np.full(SHAPE, background, np.float32)
    for mask, logit in layers:
        logits[mask] = logit
    return logits


LINE = draw_bands((20, 150, 380, 150, 6))
GAPS = np.broadcast_to(np.arange(400) % 100 >= 80, SHAPE) & (np.arange(400) < 300)


def test_gaps_are_bridged_only_where_the_image_shows_the_crack():
    mask = LINE & ~GAPS
    [crack] = measure(mask, photo=render_image(LINE))
    assert (crack.length_px, crack.gap_length_px) == pytest.approx((360, 60), abs=2)
    assert (len(crack.segments), crack.pattern, crack.area_px2) == (1, "single", mask.sum())
    assert len(measure(mask, photo=render_image(mask))) == len(measure(mask)) == 4


@pytest.mark.parametrize(("gap_logit", "expected_count"), [(-1, 1), (-4, 1), (-8, 4)])
def test_gaps_are_closed_only_where_the_logits_show_the_crack(gap_logit, expected_count):
    logits = make_logits((LINE, 6), (LINE & GAPS, gap_logit))
    assert len(measure(logits > 0, logits=logits)) == expected_count


@pytest.mark.parametrize(("gap_gray_level", "expected_count"), [(25, 1), (110, 2)])
def test_long_gap_needs_a_line_as_dark_as_the_crack(gap_gray_level, expected_count):
    gap = LINE & (np.abs(np.arange(400) - 200) < 45)
    image = render_image(LINE)
    image[gap] = image[gap].clip(gap_gray_level)
    assert len(measure(LINE & ~gap, photo=image)) == expected_count


def test_gap_after_a_corner_is_bridged():
    bands = (20, 100, 203, 100, 6), (200, 100, 200, 280, 6)
    mask = draw_bands(bands[0], (200, 130, 200, 280, 6))
    assert len(measure(mask, photo=render_image(draw_bands(*bands)))) == 1
    assert len(measure(mask, photo=render_image(mask))) == 2


def test_component_labels_skip_the_nodes_at_window_edges():
    mask = LINE | draw_bands((20, 250, 380, 250, 6))
    cores = [(left, 0, left + 100, 300) for left in range(0, 400, 100)]
    traces = [trace for core in cores for trace in trace_cracks(mask, core=core)]
    cracks = assemble_cracks(traces, split_components=False).cracks
    assert [crack.length_px for crack in cracks] == pytest.approx([360, 360], abs=1)


def test_parallel_cracks_are_not_bridged():
    mask = draw_bands((20, 140, 380, 140, 4), (20, 154, 380, 154, 4))
    assert len(measure(mask, photo=render_image(mask), logits=make_logits((mask, 6)))) == 2


@pytest.mark.parametrize("scale", [1, 0.2])
def test_refinement_erases_specks_and_does_not_widen_a_crack(scale):
    halo = draw_bands((20, 150, 380, 150, 10))
    pore, scratch = draw_bands((50, 50, 70, 50, 20)), draw_bands((200, 50, 280, 50, 3))
    unseeded = draw_bands((20, 250, 380, 250, 4))
    layers = (halo | unseeded, -1), (LINE | pore, 6), (scratch, 0.3)
    logits = scale * make_logits(*layers)
    assert np.array_equal(refine_mask(logits > 0, logits), LINE)
    specks = sorted(locate_specks(logits > 0, LINE).tolist())
    assert specks == [pytest.approx(center, abs=1) for center in ([60, 50], [240, 50])]
    [crack] = measure(logits > 0, logits=logits)
    assert crack.confidence == pytest.approx(1 / (1 + np.exp(-6 * scale)), abs=0.01)


@pytest.mark.parametrize(
    ("length", "width", "logit", "expected_count"),
    [(45, 4, 6, 1), (110, 20, 6, 1), (45, 4, 1, 0), (60, 20, 6, 0)],
)
def test_short_confident_line_is_a_crack_in_a_large_image(length, width, logit, expected_count):
    logits = np.full((1400, 1400), -8, np.float32)
    logits[100 : 100 + width, 100 : 100 + length] = logit
    assert len(measure(logits > 0, logits=logits)) == expected_count


def test_mask_without_logits_keeps_its_specks_and_counts_omitted_ones():
    mask = LINE | draw_bands((50, 50, 70, 50, 4), (200, 50, 206, 50, 4))
    traces = trace_cracks(mask, render_image(mask))
    calibration = Calibration.from_scale(0.5)
    for minimum, expected in ((0, (3, 0)), (5, (2, 1)), (11, (1, 2))):
        schedule = assemble_cracks(traces, calibration, min_length_mm=minimum)
        assert (len(schedule.cracks), schedule.omitted_count) == expected
    assert [crack.confidence for crack in measure(mask, 0.5, min_length_mm=5)] == [None] * 2
    with pytest.raises(InputError, match="min_length_mm=5 requires"):
        measure(mask, min_length_mm=5)


@settings(max_examples=8)
@given(st.integers(0, 10**6))
def test_refined_mask_alone_gives_the_same_cracks(seed):
    field = gaussian_filter(np.random.default_rng(seed).normal(size=(2, 150, 200)), (0, 9, 9))
    ridges, dropouts = field / field.std()
    logits = (5 - 60 * np.abs(ridges) + 4 * dropouts).clip(-8).astype(np.float32)
    mask, image = logits > 0, render_image(np.abs(ridges) < 0.05)
    expected = measure(mask, photo=image, logits=logits)
    actual = measure(refine_mask(mask, logits, image), photo=image)
    assert [c.to_dict(False) for c in actual] == [
        c.to_dict(False) | {"confidence": None} for c in expected
    ]


@pytest.mark.parametrize(
    ("bands", "expected_lengths"),
    [
        ([(20, 150, 380, 150, 6), (200, 150, 225, 110, 4)], [407]),  # a short branch
        ([(20, 150, 380, 150, 6), (200, 150, 200, 20, 6)], [360, 130]),
        ([(20, 150, 380, 150, 6), (140, 20, 260, 280, 6)], [360, 286]),
        (
            [(200, 150, 200, 10, 4), (200, 150, 60, 230, 10), (200, 150, 380, 254, 22)],
            [208, 161, 140],
        ),
    ],
)
def test_long_cracks_that_touch_are_separate(bands, expected_lengths):
    mask = draw_bands(*bands)
    cracks = measure(mask, photo=render_image(mask))
    assert [crack.length_px for crack in cracks] == pytest.approx(expected_lengths, rel=0.06)
    assert {crack.pattern for crack in cracks} == {"branched"}
    assert len(measure(mask)) == 1


def test_crack_that_touches_a_wide_gap_is_separate():
    mask = draw_bands((0, 60, 400, 60, 80), (200, 60, 200, 290, 8))
    cracks = measure(mask, photo=render_image(mask))
    assert [crack.mean_width_px for crack in cracks] == pytest.approx([80, 8], rel=0.05)


@pytest.mark.parametrize(
    ("line_count", "pattern", "is_one_crack"),
    [(2, "single", True), (3, "network", False), (5, "network", True)],
)
def test_network_has_the_area_of_its_hull(line_count, pattern, is_one_crack):
    mask = draw_grid(line_count, 60)
    schedule = assemble_cracks(trace_cracks(mask, render_image(mask)), Calibration.from_scale(2))
    assert (schedule.pattern, len(schedule.cracks) == 1) == (pattern, is_one_crack)
    expected_area = (2 * 60 * (line_count - 1)) ** 2 * (pattern == "network")
    assert schedule.network_area_mm2 == pytest.approx(expected_area, rel=0.02)


def test_sizes_follow_a_homography_and_its_error():
    homography = np.array([[0.5, 0, 0], [0, 0.2, 0], [0.001, 0, 1]])
    [exact] = measure(LINE, Calibration(homography, 0.3))
    points = np.array([[[19.5, 149.5], [379.5, 149.5]]])
    [(start, end)] = cv2.perspectiveTransform(points, homography)
    assert exact.length_mm == pytest.approx(np.linalg.norm(end - start), rel=0.005)
    assert exact.max_width_mm == pytest.approx(6 * 0.2 / 1.025, rel=0.02)
    assert exact.widest_at_px[0] < 40
    [uncertain] = measure(LINE, Calibration(homography, 0.3, uniform_error=0.3))
    assert uncertain.max_width_low_mm < 0.7 * exact.max_width_mm < exact.max_width_low_mm
    assert uncertain.width_bound_mm > 1.3 * exact.max_width_mm > exact.width_bound_mm


def test_tables_keep_segments_apart_and_split_length_by_width_class(tmp_path):
    visible = draw_bands((20, 150, 200, 150, 4), (200, 150, 380, 150, 12))
    mask = draw_bands((20, 150, 380, 150, 12), (200, 150, 200, 100, 8))  # with an invisible branch
    save_image(tmp_path / "in/wall.png", render_image(visible))
    save_image(tmp_path / "masks/wall.png", mask)
    options = "--masks=masks", "--mm_per_px=0.1", "--limit_mm=0.7"
    assert run_cli("inspect", "in", "--out=out", *options).exit_code == 0
    [crack], segments, [summary] = (
        list(csv.DictReader((tmp_path / f"out/{name}.csv").read_text("utf-8-sig").splitlines()))
        for name in ("cracks", "segments", "summary")
    )
    assert (crack["over_limit"], crack["width_from"], crack["segment_count"]) == (
        "yes",
        "photo",
        "3",
    )
    assert {(row["width_from"], row["over_limit"]) for row in segments} == {
        ("photo", "yes"),
        ("photo", "no"),
        ("too faint", "unknown"),
    }
    classes = "up_to_0.35", "0.35_to_0.7", "0.7_to_1.4", "over_2.8", "unresolved"
    lengths = [float(summary[f"length_mm_{name}"]) for name in classes]
    assert lengths == pytest.approx([0, 18, 18, 0, 5], abs=0.5)
    assert sum(lengths) == pytest.approx(float(summary["length_mm"]), abs=1e-3)

    [image] = json.loads((tmp_path / "out/cracks.json").read_text())["photos"]
    assert image["width_classes"][1] == {"from_mm": 0.35, "to_mm": 0.7, "length_mm": lengths[1]}
    [record] = image["cracks"]
    assert record.keys() - crack.keys() == {"widest_at_px", "centreline_px", "segments"}
    assert record["segments"][0].keys() - segments[0].keys() == {"widest_at_px", "profile"}
    [wide] = (
        segment["profile"] for segment in record["segments"] if segment["over_limit"] == "yes"
    )
    assert wide["width_mm"] == pytest.approx([1.2] * len(wide["point_px"]), abs=0.06)
    assert 0 < wide["distance_mm"][0] < wide["distance_mm"][-1] < 18


@pytest.mark.parametrize("width", [4, 7, 12])
@pytest.mark.parametrize("angle", [20, 30, 45])
def test_overlap_of_crossing_cracks_is_not_their_width(width, angle):
    coverage = np.zeros((1600, 1600), np.uint8)
    for direction in np.radians([7, 7 + angle]):
        offset = 720 * np.array([np.cos(direction), np.sin(direction)])
        cv2.line(coverage, (800 - offset).astype(int), (800 + offset).astype(int), 255, 4 * width)
    mask = cv2.resize(coverage, (400, 400), interpolation=cv2.INTER_AREA) > 127
    cracks = measure(mask, photo=render_image(mask))
    assert max(crack.max_width_px for crack in cracks) == pytest.approx(width, abs=1)


def test_edited_mask_is_not_refined_by_the_logits():
    predicted, drawn = np.zeros((2, 200, 400), bool)
    predicted[50:54, 20:380], drawn[150:154, 100:300] = True, True
    logits = np.where(predicted, 6, -8).astype(np.float32)
    cracks = measure(predicted | drawn, logits=logits)
    assert [crack.length_px for crack in cracks] == pytest.approx([360, 200], rel=0.02)
    assert [round(crack.confidence) for crack in cracks] == [1, 0]
