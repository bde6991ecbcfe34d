"""Scales from markers, points and corners, against the camera that rendered each view."""

import json
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import pypdfium2
import pytest

from benchmarks import markers as scene
from crackseg.errors import InputError
from crackseg.inspection import inspect_images
from crackseg.inspection.markers import calibrate_from_markers, detect_markers
from crackseg.inspection.paper import find_paper
from tests.helpers import read_array, run_cli, save_image

render_plane = cache(scene.render_plane)
SIZE = 1000, 750


def render_view(tilt_deg, plane=None, **options):
    plane = render_plane() if plane is None else plane
    return scene.render_view(plane, tilt_deg, np.random.default_rng(tilt_deg), **options)


def map_points(homography, points):
    return cv2.perspectiveTransform(np.array([points], float), homography)[0]


def render_sheet(*options):
    assert run_cli("marker", "--out=marker.pdf", *options).exit_code == 0
    [page] = pypdfium2.PdfDocument("marker.pdf")
    return page.render(scene.TEXELS_PER_MM * 25.4 / 72, grayscale=True).to_numpy().squeeze().copy()


def assert_has_only_the_crack(image):
    [crack] = image.cracks
    assert crack.mean_width_mm == pytest.approx(scene.CRACK_WIDTH_MM, rel=0.15)
    assert crack.length_mm == pytest.approx(scene.CRACK_LENGTH_MM, rel=0.03)


@pytest.mark.parametrize(("side_mm", "marker_count"), [(40, 4), (120, 1)])
def test_sheet_fits_a4_and_letter_and_has_its_true_size(side_mm, marker_count):
    sheet = render_sheet(f"--marker_mm={side_mm}")
    assert np.divide(sheet.shape, scene.TEXELS_PER_MM) == pytest.approx((279.4, 210), abs=0.2)
    detector = cv2.aruco.ArucoDetector(cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50))
    sides = [cv2.arcLength(corners, True) / 4 for corners in detector.detectMarkers(sheet)[0]]
    assert sides == pytest.approx([side_mm * scene.TEXELS_PER_MM] * marker_count, abs=1.5)
    ruler_row = sheet[round((279.4 / 2 + 109) * scene.TEXELS_PER_MM)]
    assert np.ptp(np.flatnonzero(ruler_row < 200)) == pytest.approx(900, abs=2)


def test_marker_command_keeps_another_file():
    Path("notes.pdf").write_text("notes")
    run_cli("marker", "--out=notes.pdf").assert_failed("notes.pdf exists")
    run_cli("marker", "--out=a.pdf", "--marker_mm=500").assert_failed("marker_mm <= 120")
    assert Path("notes.pdf").read_text() == "notes"


@pytest.mark.parametrize(
    ("tilt_deg", "markers"),
    [(0, ((-70, 0, 40),)), (35, ((-70, 0, 40),)), (50, ((-70, -40, 40), (0, 40, 40)))],
)
def test_markers_give_the_scale_within_its_interval(tilt_deg, markers):
    view, homography = render_view(tilt_deg, render_plane(markers), blur=1.5)
    calibration = calibrate_from_markers(detect_markers(view), 40, SIZE)
    errors = []
    for x in (-70, 100):
        ends = map_points(homography, [(x, -20), (x + 10, 20)])
        length = np.linalg.norm(np.diff(calibration.convert_to_mm(ends), axis=0))
        assert length == pytest.approx(np.hypot(10, 40), rel=0.01)
        errors.append(calibration.compute_relative_errors(ends[0], np.array([0, 1])))
    assert 0.01 < errors[0] < errors[1] < 0.05


@pytest.mark.parametrize(
    ("tilt_deg", "markers", "options", "message"),
    [
        (0, ((-70, 0, 40),), {"mm_per_px": 1.5}, "px across, below 30"),
        (70, ((0, 0, 40),), {}, "degrees, above 65"),
        (0, ((-70, 0, 40),), {"blur": 5}, "too blurred"),
        (20, ((-70, -40, 40), (100, -20, 36)), {}, "differ in size"),
    ],
)
def test_unreliable_markers_give_no_scale(tilt_deg, markers, options, message):
    view, _ = render_view(tilt_deg, render_plane(markers), **options)
    with pytest.raises(InputError, match=message):
        calibrate_from_markers(detect_markers(view), 40, SIZE)


@pytest.mark.parametrize("surface", [0.3, 0.85], ids=["concrete", "white wall"])
def test_whole_sheet_is_never_a_crack(surface):
    plane, sheet = render_plane((), surface, 80).copy(), render_sheet()
    plane[156:, 156:][: sheet.shape[0], : sheet.shape[1]] = 0.05  # its shadow
    plane[150:, 150:][: sheet.shape[0], : sheet.shape[1]] = 0.03 + 0.82 * sheet / 255
    save_image(Path("wall.png"), render_view(20, plane, mm_per_px=0.45)[0])
    [image] = inspect_images("wall.png", "out", marker_mm=40).images
    assert_has_only_the_crack(image)


def test_white_wall_is_not_taken_for_paper():
    view, homography = render_view(0, render_plane(surface=0.85))
    paper = find_paper(view, detect_markers(view), 40)
    columns, rows = map_points(homography, [(-70, 0), (-45, 25), (-25, 0), (50, 0)]).astype(int).T
    assert paper[rows, columns].tolist() == [True, True, False, False]


def render_texture():
    noise = np.random.default_rng(0).uniform(60, 220, (250, 333))
    return cv2.resize(noise, SIZE).astype(np.uint8)


def paste_marker(gray, side_px, margin_px):
    """Paste marker 0 with its top left corner at (200, 300)."""
    dictionary = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50)
    cells = cv2.aruco.generateImageMarker(dictionary, 0, side_px)
    card = np.pad(cells, margin_px, constant_values=255)
    gray[300 - margin_px :, 200 - margin_px :][: len(card), : len(card)] = card
    return cv2.GaussianBlur(gray, (0, 0), 0.7)


@pytest.mark.parametrize("margin_px", [0, 3])
def test_texture_beside_a_marker_does_not_bias_the_scale(margin_px):
    gray = paste_marker(render_texture(), 72, margin_px)
    calibration = calibrate_from_markers(detect_markers(gray), 40, SIZE)
    scales = calibration.compute_width_scales(np.array([[(800, 100)], [(800, 700)]]), np.eye(2))
    assert scales == pytest.approx(np.full((2, 2), 40 / 72), rel=0.015)


@pytest.mark.parametrize("margin_px", [0, 30])
def test_white_specimen_on_a_dark_background_is_inspected(margin_px):
    gray = np.full(SIZE[::-1], 50, np.uint8)
    gray[100:650, 120:700] = 245
    gray[130:620, 500:510] = 30  # the crack
    gray = paste_marker(gray, 120, margin_px)
    paper = find_paper(gray, detect_markers(gray), 40)
    assert paper[300:420, 200:320].all()
    assert not paper[130:620, 400:650].any()


def test_print_beside_the_only_whole_marker_is_excluded():
    gray = render_sheet()[900:, 380:].copy()
    [marker] = detect_markers(gray)
    paper = find_paper(gray, [marker], 40)
    assert paper[gray < 128].all()
    assert not paper[:400, 200:300].any()


def test_image_without_a_marker_is_named_and_gets_no_other_scale():
    view, homography = render_view(35)
    save_image(Path("in/tilted.png"), view)
    save_image(Path("in/without.png"), np.full((90, 120), 140, np.uint8))
    run_cli("inspect", "in", "--out=out", "--marker_mm=40").assert_failed("without.png shows no")
    document = json.loads(Path("out/cracks.json").read_text())
    assert [record["photo"] for record in document["failed"]] == ["without.png"]
    [record] = document["photos"]
    assert (record["scale_from"], len(record["cracks"])) == ("marker", 1)
    rows, columns = np.nonzero(read_array("out/masks/tilted.png"))
    assert map_points(np.linalg.inv(homography), np.c_[columns, rows])[:, 0].min() > 40
    result = run_cli("inspect", "in/without.png", "--out=b", "--marker_mm=40", "--mm_per_px=2")
    assert result.exit_code == 0
    assert "without.png shows no" in result.stderr


def write_table(header, *rows):
    Path("scales.csv").write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))


def test_points_and_corners_give_the_scale_and_the_horizon_is_excluded(caplog):
    rows = []
    for name, tilt_deg, options in (("points", 0, {}), ("corners", 45, {"focal_ratio": 0.3})):
        view, homography = render_view(tilt_deg, render_plane(()), **options)
        save_image(Path(f"in/{name}.png"), view)
        corners = map_points(homography, [(-50, -30), (50, -30), (50, 30), (-50, 30)]).round(1)
        sizes = ("", 100, 60) if tilt_deg else (100, "", "")
        rows.append(
            [name, *corners[:2].flat, *(corners[2:].flat if tilt_deg else [""] * 4), *sizes]
        )
    write_table("photo,x1,y1,x2,y2,x3,y3,x4,y4,distance_mm,width_mm,height_mm", *rows)
    report = inspect_images("in", "out", scales="scales.csv", min_length_mm=20)
    assert [image.calibration.source for image in report.images] == ["corners", "points"]
    for image in report.images:
        assert_has_only_the_crack(image)
    assert "corners.png" in caplog.text and "is not inspected" in caplog.text


@pytest.mark.parametrize(
    ("header", "row", "message"),
    [
        ("x1,y1,x2,y2", (0, 0, 50, 0), "line 2: it has x1, y1, x2, y2. Expected"),
        ("mm_per_px,x1,y1,x2,y2,distance_mm", (1, 0, 0, 50, 0, 9), "Expected only mm_per_px"),
        ("x1,y1,x2,y2,distance_mm", (5, 5, 5, 5, 9), "0.0 px apart"),
        ("x1,y1,x2,y2,distance_mm", (0, 0, 50, 0, '"1,000"'), "'1,000' is ambiguous"),
        ("x1,y1,x2,y2,distance_mm", (0, 0, 500, 0, 9), "points outside it"),
        ("x1,y1,x2,y2,x3,y3,x4,y4,width_mm,height_mm", (0, 0, 50, 0, 0, 50, 50, 50, 9, 9), "order"),
        ("x1,y1,x2,y2,x3,y3,x4,y4,width_mm,height_mm", (0, 0, 70, 0, 70, 50, 0, 50, 5, 7), "swap"),
    ],
)
def test_invalid_points_are_rejected(header, row, message):
    save_image(Path("wall.png"), np.full((90, 120), 140, np.uint8))
    write_table(f"photo,{header}", ["wall", *row])
    run_cli("inspect", "wall.png", "--out=out", "--scales=scales.csv").assert_failed(message)
