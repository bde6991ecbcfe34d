"""The printed report, the order of its findings, and its image files."""

import datetime
from dataclasses import replace
from pathlib import Path

import numpy as np
import pypdfium2
import pytest
from PIL import Image, ImageColor
from PIL.ExifTags import Base

from crackseg.inspection import inspect_images
from crackseg.inspection.page import close_ups
from crackseg.inspection.page.findings import rank_images
from crackseg.inspection.page.outlines import STATUS_LEGEND
from tests.helpers import read_array, run_cli, save_image
from tests.inspection.page.survey import (
    CRACKS,
    MARKUP_TEXT,
    OPTIONS,
    render_cracks,
    run_inspect,
    save_sample,
)

TERMS = "non-commercial research and education"


@pytest.mark.parametrize("has_scripts", [True, False])
def test_eight_images_print_on_six_pages_despite_long_names(open_page, has_scripts):
    for index in range(8):
        name = f"{'a directory with a long name/' * 4}{index}"
        save_sample(".", name, [(20, 280, 50, 13), (20, 280, 150, 11)], (300, 200))
    labels = [f"--{name}={name} {MARKUP_TEXT}" for name in ("title", "site", "inspector")]
    page = open_page(run_inspect(".", "report", *OPTIONS, *labels), java_script_enabled=has_scripts)
    pdf = page.pdf(format="Letter", display_header_footer=True)  # as the print dialog's default
    pdf_pages = list(pypdfium2.PdfDocument(pdf))
    texts = [" ".join(pdf_page.get_textpage().get_text_range().split()) for pdf_page in pdf_pages]
    assert len(texts) <= 6
    assert "Length of cracking" in texts[0] and "Close-ups" in texts[1]
    expected_texts = [f"{name} {MARKUP_TEXT}" for name in ("title", "site", "inspector")]
    expected_texts += [str(datetime.date.today()), "16 cracks, in 8 images", "Not reviewed"]
    assert [text for text in expected_texts if text not in texts[0]] == []
    assert "Method and limits" in texts[-1] and "cracks.csv" in texts[-1]
    assert b"file://" not in pdf and "file://" not in "".join(texts)
    assert not any(word in "".join(texts) for word in (TERMS, "safe", "Save review"))
    image_filter = [pypdfium2.raw.FPDF_PAGEOBJ_IMAGE]
    assert sum(len([*pdf_page.get_objects(image_filter)]) for pdf_page in pdf_pages) == 16 + 8


def test_report_states_the_terms_and_the_failed_images():
    save_sample(".", "wall", [], (64, 64))
    Path("in/broken.jpg").write_text("not an image")
    run_cli("inspect", "in", "--out=report").assert_failed("broken")
    text = Path("report/report.html").read_text("utf-8")
    assert TERMS in text and "1 file could not be inspected" in text and "<b>broken.jpg</b>" in text


def test_report_counts_the_close_ups_that_it_omits(monkeypatch):
    monkeypatch.setattr(close_ups, "REPORT_QUOTA", (1, 0))
    save_sample(".", "wall", CRACKS)
    text = run_inspect(".", "report", "--limit_px=2").read_text("utf-8")
    assert text.count("/crack_") == 1 and "2 more cracks over the limit are left out" in text


def test_close_up_and_preview_show_the_crack_to_scale(report_path):
    [path] = [path.with_name("crack_1.jpg") for path in report_path.parent.rglob("crack_3.jpg")]
    is_dark = read_array(path).max(axis=2) < 100
    crack_width, bar_length = np.median(is_dark.sum(axis=0)), is_dark[-13].sum()
    assert crack_width / bar_length == pytest.approx(1.3 / 5, rel=0.05)  # the bar reads 5 mm
    [path] = (report_path.parent / "previews").rglob("*Riß.jpg")
    column = read_array(path)[:, 200].astype(int)
    for (_, _, row, _), status in zip(CRACKS[:2], ("yes", "unknown"), strict=True):
        center, color = round(row * 1100 / 800), ImageColor.getrgb(STATUS_LEGEND[status].color)
        assert column[center].max() < 60
        assert np.abs(column[center - 20 : center] - color).max(axis=1).min() < 40


def test_order_is_by_confidence_width_and_extent():
    save_sample(".", "wall", CRACKS[:1])
    report = inspect_images("in", "report", masks="masks", limit_px=7)
    [image], [crack] = report.images, report.cracks
    unresolved = {"max_width_px": None, "max_width_low_px": None, "mask_width_px": 4}
    wide = {"max_width_px": 80, "max_width_low_px": 70, "width_bound_px": 90}
    expected_order = {
        "dense": [replace(crack, confidence=0.9, length_px=500, **unresolved)] * 40,
        "wide": [replace(crack, confidence=0.95)],
        "narrow": [replace(crack, confidence=0.95, max_width_px=4, max_width_low_px=3)],
        "shadow": [replace(crack, confidence=0.6, length_px=300, **wide)],
        "plain": [],
    }
    images = [
        replace(
            image,
            name=name,
            schedule=image.schedule._replace(cracks=cracks),
            numbers=list(range(1, len(cracks) + 1)),
        )
        for name, cracks in sorted(expected_order.items(), reverse=True)
    ]
    assert [image.name for image, _ in rank_images(images, report.limit)] == [*expected_order]


def test_full_size_image_is_upright_and_has_no_metadata():
    gray, mask = render_cracks([(20, 280, 50, 9)], (300, 200))
    exif = Image.Exif()
    exif.update({Base.Orientation: 6, Base.Model: "SecretCam"})
    save_image(Path("in/wall.jpg"), np.rot90(gray), exif=exif, quality=95)
    save_image(Path("masks/wall.png"), mask)
    run_inspect(".", "report")
    assert np.abs(read_array("report/full_size/wall.jpg")[..., 1] - gray.astype(int)).mean() < 2
    files = (path for path in Path("report").rglob("*") if path.is_file())
    assert not any(b"SecretCam" in path.read_bytes() for path in files)
