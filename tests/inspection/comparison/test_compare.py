import json

import cv2
import numpy as np
import pytest
import rasterio

from crackseg.errors import InputError
from crackseg.inspection import compare_images, inspect_images
from crackseg.inspection.comparison.registration import register_images
from tests.helpers import read_array, read_directory_contents, run_cli, save_image
from tests.inspection.comparison.survey import (
    OBLIQUE,
    SIZE,
    X,
    Y,
    compare_surveys,
    get_statuses,
    read_rows,
    render_texture,
    run_compare,
    save_survey,
)

# Widest first, so these are the cracks 1, 2 and 3.
WIDE, MEDIUM, THIN = CRACKS = (60, 340, 60, 7), (60, 340, 120, 4), (60, 200, 180, 2.5)


@pytest.fixture
def surveys(tmp_path):
    return tmp_path / "before", tmp_path / "after"


def test_growth_is_measured_in_the_later_images_scale(surveys):
    before, after = surveys
    save_survey(before, CRACKS)
    save_survey(after, [WIDE, (60, 340, 120, 5), (60, 250, 180, 2.5), (120, 260, 240, 9)], OBLIQUE)
    rows = compare_surveys(before, after, "--mm_per_px=0.1")
    assert get_statuses(rows) == {1: "unchanged", 2: "wider", 3: "longer", 4: "new"}
    assert float(rows[2]["width_change_mm"]) == pytest.approx(0.105, abs=0.03)
    assert float(rows[3]["length_change_mm"]) == pytest.approx(5.25, abs=0.7)
    assert float(rows[4]["length_change_px"]) == pytest.approx(147, abs=12)
    assert abs(float(rows[1]["width_change_px"])) < float(rows[1]["least_width_change_px"]) < 1
    assert 0 == float(rows[1]["length_change_px"]) < float(rows[1]["least_length_change_px"]) < 50
    assert [row["number"] for row in read_rows(after / "out/cracks.csv")] == list("4123")


def test_the_images_decide_and_not_the_masks(surveys):
    before, after = surveys
    save_survey(before, CRACKS, masked=[(60, 200, 60, 7), THIN])
    save_survey(after, [WIDE, MEDIUM, (60, 250, 180, 2.5)], OBLIQUE, masked=CRACKS)
    rows = compare_surveys(before, after)
    assert get_statuses(rows) == {1: "unchanged", 2: "longer", 3: "unchanged"}
    assert float(rows[2]["length_change_px"]) == pytest.approx(52, abs=12)


def test_partial_widening_is_located(surveys):
    before, after = surveys
    save_survey(before, [MEDIUM])
    save_survey(after, [MEDIUM, (230, 340, 120, 5.2)], OBLIQUE)
    assert get_statuses(compare_surveys(before, after)) == {1: "wider"}
    (change,) = json.loads((after / "out/changes.json").read_bytes())["photos"][0]["changes"]
    assert np.concatenate(change["wider_px"])[:, 0].min() > 185


@pytest.mark.parametrize("obstacle", ["object", "tape", "darkness", "blur"])
def test_a_crack_that_was_hidden_is_not_growth(surveys, obstacle):
    before, after = surveys
    save_survey(before, CRACKS, masked=[WIDE, (60, 200, 120, 4)])
    gray = read_array(before / "in/wall.png")
    hidden = {"darkness": gray // 60, "blur": cv2.GaussianBlur(gray, (0, 0), 7)}.get(
        obstacle, render_texture(5) + (70 if obstacle == "tape" else 0)
    )
    margin = 12 if obstacle == "tape" else 28
    is_hidden = ((abs(Y - 120) < margin) & (X > 200)) | ((abs(Y - 180) < margin) & (X < 220))
    save_image(before / "in/wall.png", np.where(is_hidden, hidden, gray).clip(0, 255).astype("u1"))
    save_survey(after, CRACKS, OBLIQUE)
    statuses = get_statuses(compare_surveys(before, after))
    assert statuses == {1: "unchanged", 2: "unchanged", 3: "not_comparable"}


def test_a_new_shadow_and_stain_are_not_growth(surveys):
    before, after = surveys
    save_survey(before, CRACKS)
    is_shaded = (240 + 3 * np.sin(X / 17) < Y) | (np.hypot(X - 225, Y - 180) < 25)
    masked = [WIDE, MEDIUM, (60, 250, 180, 2.5), (60, 340, 240, 3)]
    save_survey(after, CRACKS, OBLIQUE, masked, shading=1 - 0.4 * is_shaded)
    assert {*get_statuses(compare_surveys(before, after)).values()} <= {
        "unchanged",
        "not_comparable",
    }


def test_numbers_survive_splits_merges_and_absence(tmp_path):
    first, second, third = (tmp_path / name for name in "abc")
    parts = [WIDE, (40, 160, 120, 5), (260, 350, 120, 4), THIN]
    save_survey(first, parts)
    joined = [WIDE, (40, 350, 120, 4), (40, 160, 120, 5), THIN]
    split = [(60, 190, 60, 7), (270, 340, 60, 7), *joined[1:3]]
    gap = [(60, 190, 60, 7), (270, 340, 60, 7)]
    save_survey(second, [*gap, *joined[1:]], OBLIQUE, masked=split)
    rows = compare_surveys(first, second)
    assert get_statuses(rows) == {
        1: "unchanged", 2: "longer", 3: "unchanged", 4: "not_comparable", 5: "unchanged"
    }  # fmt: skip
    assert (rows[3]["merged_into"], rows[5]["split_from"]) == ("2", "1")
    assert rows[4]["cause"] == "not found again"

    save_survey(third, [*gap, *joined[1:], (100, 300, 240, 9)])
    rows = compare_surveys(second, third)
    assert get_statuses(rows) == dict.fromkeys(range(1, 6), "unchanged") | {6: "new"}
    assert sorted(row["number"] for row in read_rows(third / "out/cracks.csv")) == list("12456")


def test_a_crack_out_of_view_is_not_comparable(surveys):
    before, after = surveys
    shift = np.array([[1, 0, 0], [0, 1, -90], [0, 0, 1.0]])
    save_survey(before, CRACKS)
    save_survey(after, CRACKS, shift)
    rows = compare_surveys(before, after)
    assert (rows[1]["status"], rows[1]["cause"]) == ("not_comparable", "out of view")
    assert rows[1]["width_change_px"] == rows[1]["length_change_px"] == ""


def test_pairing_and_failures_are_reported_by_name(surveys):
    before, after = surveys
    for name in ("a/Wall", "=other", "gone"):
        save_survey(before, CRACKS, name=name)
    for name, seed in (("a/wall", 0), ("=other", 1), ("extra", 0)):
        save_survey(after, CRACKS, OBLIQUE, name=name, seed=seed)
    save_image(after / "in/a/wall.jpg", read_array(after / "in/a/wall.png"), quality=90)
    (after / "in/a/wall.png").unlink()
    result = run_compare(before, after)
    assert result.exit_code == 1
    for text in ("=other.png: not registered", "gone.png is not compared", "extra.png is not comp"):
        assert text in result.stderr
    rows = read_rows(after / "out/changes.csv")
    assert {(row["photo"], row["status"]) for row in rows} == {
        ("a/wall.jpg", "unchanged"),
        *((name, "not_comparable") for name in ("'=other.png", "gone.png", "extra.png")),
    }
    assert [row["number"] for row in rows if "other" in row["photo"]] == list("456")


def test_only_the_same_bricks_are_registered():
    is_joint = (Y % 40 < 6) | ((X + Y // 40 % 2 * 40) % 80 < 6)
    first, second = (np.uint8(render_texture(seed) / 2 + 90 * is_joint) for seed in (0, 1))
    masks = [np.ones(X.shape, bool)] * 2
    registration = register_images(first, cv2.warpPerspective(first, OBLIQUE, SIZE), masks)
    points = np.array([[80.0, 70], [320, 230]])
    expected = cv2.perspectiveTransform(points[None], OBLIQUE)[0]
    assert registration.map_lines([points])[0] == pytest.approx(expected, abs=0.3)
    # A common patch gives enough matches, and the joints then agree everywhere.
    second[100:170, 150:250] = first[100:170, 150:250]
    with pytest.raises(InputError, match="textures do not agree"):
        register_images(first, second, masks)


def test_the_model_numbers_the_earlier_cracks_as_inspect_does(surveys, tmp_path):
    before, after = surveys
    save_survey(before, CRACKS[:2])
    save_survey(after, CRACKS[:2], OBLIQUE, name="other")
    paths = before / "in/wall.png", after / "in/other.png"
    comparison = compare_images(*paths, tmp_path / "out", limit_px=5)
    (image,), (earlier,) = comparison.images, inspect_images(paths[0], tmp_path / "report").images
    assert (image.name, image.before_name) == ("other.png", "wall.png")
    assert [(change.number, change.status) for change in image.changes] == [
        (number, "unchanged") for number in earlier.numbers
    ]
    assert "non-commercial" in (tmp_path / "out/changes.html").read_text("utf-8")


def test_an_earlier_image_without_a_marker_takes_its_scale_from_the_registration(surveys):
    before, after = surveys
    save_survey(before, CRACKS[:2], np.diag([0.6, 0.6, 1]))
    save_survey(after, CRACKS[:2], masked=[WIDE])
    # The cracks are 28 mm long, and would be 17 mm at 0.1 mm per earlier pixel.
    options = "--marker_mm=40", "--mm_per_px=0.1", "--min_length_mm=22", "--out", after / "out"
    result = run_cli("compare", before / "in", after / "in", "--masks", after / "masks", *options)
    assert result.exit_code == 0, result.stderr
    assert str(before) not in result.stderr
    assert "not found again" in [row["cause"] for row in read_rows(after / "out/changes.csv")]


def test_an_unregistered_pair_does_not_reuse_the_earlier_numbers(surveys, tmp_path):
    before, after = surveys
    save_survey(before, CRACKS[:2])
    save_survey(after, [(120, 260, 240, 9)], seed=1)
    (earlier,) = inspect_images(before / "in", tmp_path / "report").images
    comparison = compare_images(before / "in", after / "in", after / "out", masks=after / "masks")
    assert [change.number for change in comparison.failures[0].changes] == [
        max(earlier.numbers) + 1
    ]


def test_a_failed_later_image_is_named_once(surveys):
    before, after = surveys
    for directory in surveys:
        save_survey(directory, CRACKS)
    result = run_compare(before, after, "--marker_mm=40")
    result.assert_failed("wall.png: the later image shows no")
    assert "overlap" not in result.stderr


def test_a_rejected_crack_has_no_row(surveys):
    before, after = surveys
    save_survey(before, CRACKS)
    save_survey(after, [*CRACKS, (120, 260, 240, 9)], OBLIQUE)
    assert compare_surveys(before, after)[4]["status"] == "new"
    record = json.loads((after / "out/cracks.json").read_bytes())["photos"][0]
    entry = {key: record[key] for key in ("photo", "image_sha256", "run_sha256")}
    entry["cracks"] = [{"number": 4, "decision": "rejected"}]
    (after / "review.json").write_text(json.dumps({"format_version": 1, "photos": [entry]}))
    assert [*compare_surveys(before, after, "--review", after / "review.json")] == [1, 2, 3]


def test_refusals_change_no_file(surveys, tmp_path):
    before, after = surveys
    save_survey(before, CRACKS)
    save_survey(after, CRACKS, OBLIQUE)
    compare_surveys(before, after)

    def assert_refused(message, run):
        contents = read_directory_contents(tmp_path)
        result = run()
        assert result.exit_code == 1
        assert message in result.stderr
        assert read_directory_contents(tmp_path) == contents

    def assert_arguments_refused(message, *arguments):
        assert_refused(message, lambda: run_cli("compare", *arguments))

    inputs, output = (before / "in", after / "in"), ("--out", tmp_path / "new")
    assert_arguments_refused("holds an earlier report", *inputs, "--out", before / "out")
    assert_arguments_refused("two images or two", inputs[0], after / "in/wall.png", *output)
    assert_arguments_refused("would also be later ones", inputs[0], before, *output)
    assert_arguments_refused("not a report of", *inputs, *output, "--before_report", after / "out")
    assert_arguments_refused("holds no report", *inputs, *output, "--before_report", before)
    profile = {"width": 8, "height": 8, "count": 1, "dtype": "uint8", "crs": "EPSG:32633"}
    mosaic, transform = tmp_path / "mosaic.tif", rasterio.Affine(0.001, 0, 5e5, 0, -0.001, 5e6)
    with rasterio.open(mosaic, "w", transform=transform, **profile) as file:
        file.write(np.ones((1, 8, 8), np.uint8))
    assert_arguments_refused("does not support orthomosaics", mosaic, mosaic, *output)

    (before / "in/wall.png").write_bytes(b"broken")
    arguments = *inputs, "--masks", after / "masks", "--out", after / "out"
    assert_arguments_refused("The earlier comparison in", *arguments)
    (after / "out/changes.csv").write_text("my notes")
    assert_arguments_refused("changes.csv has changed", *arguments)
