"""`inspect` on rendered cracks. Tests of widths use external masks, so no model affects them."""

import csv
import json
import shutil
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

from benchmarks.rendered import render_crack
from crackseg import Model
from crackseg.errors import InputError
from crackseg.inspection import inspect_images
from crackseg.measure import refine_mask
from tests.helpers import read_array, read_directory_contents, run_cli, save_image

MARKUP_NAME = "=1+1 <img src=x onerror=alert(1)> #50% Riß"
COMMAND = ("inspect", "in", "--out=out", "--masks=masks")


@cache
def render_seeded_crack(width, **options):
    return render_crack(width, np.random.default_rng(1), **options)


def save_sample(name, image, mask):
    save_image(Path(f"in/{name}.png").absolute(), image)
    save_image(Path(f"masks/{name}.png").absolute(), mask)


@pytest.fixture(autouse=True)
def samples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_sample("a/narrow", *render_seeded_crack(4))
    save_sample("wide", *render_seeded_crack(12))
    save_sample("plain", np.full((90, 120), 140, np.uint8), np.zeros((90, 120), bool))


def run_inspect(*options, masks="masks", output_directory="out"):
    """Return the records of cracks.json by image name."""
    mask_options = ["--masks", masks] if masks else []
    result = run_cli("inspect", "in", "--out", output_directory, *mask_options, *options)
    assert result.exit_code == 0, result.stderr
    document = json.loads(Path(output_directory, "cracks.json").read_text())
    return {record["photo"]: record for record in document["photos"]}


def read_csv_rows():
    with Path("out/cracks.csv").open(encoding="utf-8-sig", newline="") as file:
        return {row["photo"]: row for row in csv.DictReader(file) if row["number"] == "1"}


def test_csv_and_json_have_widths_in_millimeters():
    records, rows = run_inspect("--mm_per_px=0.1", "--limit_mm=0.8"), read_csv_rows()
    assert records["plain.png"]["cracks"] == []
    for name, width, limit_status in (("a/narrow.png", 0.4, "no"), ("wide.png", 1.2, "yes")):
        [crack] = records[name]["cracks"]
        assert crack["mean_width_mm"] == float(rows[name]["mean_width_mm"])
        assert crack["mean_width_mm"] == pytest.approx(width, abs=0.05)
        assert rows[name]["over_limit"] == limit_status
        x, y = np.rint(crack["centreline_px"][0][2]).astype(int)
        assert read_array(Path("out", records[name]["mask"]))[y, x] == 255


def test_python_function_returns_results_and_failures_without_printing(capsys):
    Path("in/broken.jpg").touch()
    report = inspect_images("in", "api", masks="masks", mm_per_px=0.1, limit_mm=0.8)
    assert capsys.readouterr().out == ""
    widths = {image.name: [c.mean_width_mm for c in image.cracks] for image in report.images}
    assert widths["wide.png"] == pytest.approx([1.2], abs=0.05)
    assert report.count_cracks("yes") == 1
    assert [failure.name for failure in report.failures] == ["broken.jpg"]
    run_cli(*COMMAND, "--mm_per_px=0.1", "--limit_mm=0.8").assert_failed("1 of 4 images failed")
    assert Path("api/cracks.csv").read_bytes() == Path("out/cracks.csv").read_bytes()


def test_predicted_masks_are_written_and_measured():
    model = Model()
    report = inspect_images(["in/wide.png"], "out", model)
    assert report.mask_source == model.description
    result = model.segment("in/wide.png")
    expected = refine_mask(result.mask, result.logits, result.photo)
    assert np.array_equal(read_array("out/masks/wide.png") > 0, expected)
    longest = max(report.cracks, key=lambda crack: crack.length_px)
    assert longest.mean_width_px == pytest.approx(12, abs=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"limit_mm": 1}, "limit_mm=1 requires --mm_per_px"),
        ({"limit_px": 4, "mm_per_px": 1}, "limit_px=4 conflicts"),
        ({"limit_px": -2}, "limit_px > 0, got -2"),
        ({"mm_per_px": 0}, "mm_per_px=0"),
        ({"min_length_px": -1}, "min_length_px >= 0, got -1"),
        ({"masks": "masks", "threshold": 0.5}, "runs no model"),
        ({"masks": "absent"}, "absent"),
    ],
)
def test_invalid_arguments_are_rejected(options, message):
    with pytest.raises(InputError, match=message):
        inspect_images("in", "out", **options)
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("limit", "expected_status"), [(0.03, "yes"), (0.19, "unknown"), (0.5, "no")]
)
def test_hairline_is_classified_by_its_interval(limit, expected_status):
    save_sample("hairline", *render_seeded_crack(1.5, blur=0.7, depth=0.9))
    run_inspect("--mm_per_px=0.1", f"--limit_mm={limit}")
    row = read_csv_rows()["hairline.png"]
    low, high = float(row["max_width_low_mm"]), float(row["width_bound_mm"])
    assert (low > limit, high <= limit) == (expected_status == "yes", expected_status == "no")
    assert row["over_limit"] == expected_status


@pytest.mark.parametrize(
    "text",
    [
        "photo,mm_per_px\na/narrow.png,0.25\nwide.png,2\nplain.png,1\nChecked on site,",
        "\ufeffsep=;\r\nSite 4;;\r\n;;\r\nNote;File name;mm per px\r\n"
        ';a\\NARROW.png;0,25\r\n"x;y";wide; 2 \r\n;plain.png;1\r\n;;\r\n',
        'mm/px\timage\n"0.25"\tnarrow.png\n2\tin/wide.png\n1\tplain\n',
    ],
)
def test_scales_are_read_from_spreadsheet_dialects(text):
    Path("scales.csv").write_bytes(text.encode())
    records = run_inspect("--scales=scales.csv")
    assert [records[name]["mm_per_px"] for name in ("a/narrow.png", "wide.png")] == [0.25, 2]
    assert records["wide.png"]["cracks"][0]["mean_width_mm"] == pytest.approx(24, abs=1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("photo,mm_per_px\nwide.png,2\nplain.png,2", "no scale for a/narrow.png"),
        ("photo,mm_per_px\nwide.png,0,25", "line 2, has more cells"),
        ("photo,mm_per_px\nwide.png,-1", "line 2: invalid mm_per_px '-1'"),
        ("photo,mm_per_px\nwide.png,1\nwide.png,2", "different scales"),
        ("photo,mm_per_px\nwide.png,1\n02.png,1", "match no image: '02.png' (line 3)"),
        ("photo,mm_per_px\nwide.png,1\n,2", "match no image: '' (line 3)"),
        ("photo,px_per_mm\nwide.png,1", "columns photo and mm_per_px"),
        ("photo,mm_per_px\nRiß.png,1", "UTF-8"),
    ],
)
def test_invalid_scales_are_rejected_before_writing(text, message):
    Path("scales.csv").write_bytes(text.encode("cp1252"))
    run_cli(*COMMAND, "--scales=scales.csv").assert_failed(message)
    assert not Path("out").exists()


def test_default_scale_does_not_hide_a_misspelled_name():
    command = (*COMMAND, "--scales=scales.csv", "--mm_per_px=9")
    Path("scales.csv").write_text("photo,mm_per_px\nplain.png,1\nwide.jpg,1")
    run_cli(*command).assert_failed("'wide.jpg' (line 3)", "without a row: wide.png")
    Path("scales.csv").write_text("photo,mm_per_px\nplain.png,1\nwide.png,1")
    assert "mm_per_px=9.0 for images not in scales.csv: a/narrow.png" in run_cli(*command).stderr


@pytest.mark.parametrize("output_directory", ["out", "second"])
def test_corrected_masks_are_measured_and_kept(output_directory):
    run_inspect(masks=None)
    shutil.copy("masks/a/narrow.png", "out/masks/a")
    save_image(Path("out/masks/wide.png"), np.zeros_like(read_array("masks/wide.png")))
    masks, report = (read_directory_contents(Path(path)) for path in ("out/masks", "out"))
    run_cli("inspect", "in", "--out=out").assert_failed("wide.png has changed", "--masks out/masks")
    assert read_directory_contents(Path("out")) == report
    records = run_inspect(masks="out/masks", output_directory=output_directory)
    assert [len(records[name]["cracks"]) for name in ("wide.png", "a/narrow.png")] == [0, 1]
    assert read_directory_contents(Path("out/masks")) == masks
    assert Path(output_directory, records["wide.png"]["mask"]).exists()


def test_long_unresolved_crack_is_shown_among_many_short_ones():
    mask = np.zeros((700, 300), bool)
    for top in range(20, 620, 20):
        mask[top : top + 5, 20:50] = True
    image = np.where(mask, 40, 170).astype(np.uint8)
    mask[20:680, 200:208] = True  # not visible in the image
    save_sample("many", image, mask)
    run_inspect("--limit_px=4")
    page = " ".join(Path("out/report.html").read_text("utf-8").split())
    assert 'alt="Close-up of crack 31"' in page


def test_masks_of_a_parent_directory_are_matched():
    shutil.copy("masks/wide.png", "masks/narrow.png")
    [result] = inspect_images("in/a", "out", masks="masks").images
    assert np.array_equal(read_array(Path("out", result.mask_name)) > 0, render_seeded_crack(4)[1])


@pytest.mark.parametrize("name", ["wide_mask.png", "WIDE.png", "wide.png.png"])
def test_mask_names_follow_the_rules_for_labels(name):
    Path("masks/wide.png").rename(Path("masks", name))
    assert run_inspect()["wide.png"]["cracks"][0]["area_px2"] == render_seeded_crack(12)[1].sum()


def test_options_may_be_numpy_scalars():
    inspect_images("in", "out", masks="masks", mm_per_px=np.float32(0.5), limit_mm=np.int64(4))
    assert json.loads(Path("out/cracks.json").read_text())["limit_mm"] == 4
    assert read_csv_rows()["wide.png"]["over_limit"] == "yes"


def test_unused_masks_are_listed():
    assert "Ignoring" not in run_cli(*COMMAND).stderr
    shutil.copy("masks/wide.png", "masks/wide_mask.png")
    Path("masks/plain.png").rename("masks/plian.png")
    result = run_cli(*COMMAND[:2], "--out=second", "--masks=masks", "--segment_missing")
    assert result.exit_code == 0
    assert "Ignoring 2 masks" in result.stderr
    assert "masks/plian.png, masks/wide_mask.png" in result.stderr


def test_run_without_results_keeps_the_report():
    run_inspect(masks=None)
    expected = read_directory_contents(Path("out"))
    save_image(Path("wrong/x.png"), np.eye(9) > 0)
    run_cli("inspect", "in", "--out=out", "--masks=wrong").assert_failed("3 of 3", "has no mask")
    assert read_directory_contents(Path("out")) == expected


def test_skipped_files_are_listed_and_may_have_a_scale():
    Path("in/<b>raw.nef").write_text("sensor data")
    Path("scales.csv").write_text("photo,mm_per_px\nwide.png,1\n<b>raw.nef,2")
    result = run_cli(*COMMAND, "--scales=scales.csv", "--mm_per_px=3")
    assert result.exit_code == 0
    [skipped] = json.loads(Path("out/cracks.json").read_text())["skipped"]
    assert skipped["photo"] == "<b>raw.nef"
    assert "<b>&lt;b&gt;raw.nef</b>" in Path("out/report.html").read_text("utf-8")
    for stderr in (result.stderr, run_cli("segment", "in", "--out=segmented").stderr):
        assert f"<b>raw.nef: {skipped['cause']}" in stderr


def test_edited_csv_is_kept():
    run_inspect()
    Path("out/cracks.csv").write_text("my notes")
    run_cli(*COMMAND).assert_failed("cracks.csv has changed")
    assert Path("out/cracks.csv").read_text() == "my notes"


def test_camera_metadata_is_opt_in_and_local_paths_are_redacted(tmp_path):
    exif = Image.Exif()
    exif[Base.Model] = "SecretCam"
    exif[IFD.GPSInfo] = {GPS.GPSLatitudeRef: "S", GPS.GPSLatitude: (33.0, 30.0, 0.0)}
    save_image(tmp_path / "in/tagged.jpg", read_array("in/wide.png"), exif=exif)
    shutil.copy("masks/wide.png", "masks/tagged.png")
    Path("in/broken.jpg").touch()
    shutil.copy("in/plain.png", "in/unmatched.png")
    arguments = [tmp_path / "in", "--out", tmp_path / "out", "--masks", tmp_path / "masks"]
    run_cli("inspect", *arguments).assert_failed("broken.jpg", "unmatched.png has no mask")
    content = b"".join(read_directory_contents(tmp_path / "out").values())
    for private_text in ("SecretCam", "latitude", str(tmp_path)):
        assert private_text.encode() not in content
    [result] = inspect_images("in/tagged.jpg", "tagged", masks="masks", metadata=True).images
    [record] = json.loads(Path("tagged/cracks.json").read_text())["photos"]
    assert result.camera_metadata.items() <= record.items()
    assert (record["camera"], float(record["latitude"])) == ("SecretCam", -33.5)


def test_csv_escapes_a_name_that_looks_like_a_formula():
    for directory in ("in", "masks"):
        Path(directory, "wide.png").rename(f"{directory}/{MARKUP_NAME}.png")
    Path("in/broken.jpg").write_text("not an image")
    run_cli(*COMMAND, "--mm_per_px=0.1", "--limit_mm=0.8").assert_failed("broken")
    assert f"'{MARKUP_NAME}.png" in read_csv_rows()


@pytest.mark.parametrize("name", ["wide_lab", "gt_wide"])
def test_image_does_not_take_the_mask_of_a_shorter_name(name):
    [image] = Path("in").glob("wide.*")
    other = shutil.copy(image, image.with_stem(name))
    run_cli("inspect", other, "--out=out", "--masks=masks").assert_failed("has no mask")
    shutil.copy("masks/wide.png", f"masks/{name}.png")
    assert run_cli("inspect", other, "--out=out", "--masks=masks").exit_code == 0
