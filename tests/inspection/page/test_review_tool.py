"""The review tool of report.html, in a real browser."""

import csv
import io
import json
import shutil
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest
import rasterio
from PIL import Image
from playwright.sync_api import expect

from benchmarks.mosaics import UTM_TRANSFORM
from tests.helpers import read_array, run_cli, save_image
from tests.inspection.page.survey import (
    MARKUP_NAME,
    MARKUP_TEXT,
    OPTIONS,
    SIZE,
    render_cracks,
    run_inspect,
    save_sample,
)

PHOTO = f"{MARKUP_NAME}.png"
TABLET = {"viewport": {"width": 820, "height": 1100}, "has_touch": True, "is_mobile": True}
IMAGE_NAMES, CRACK_NUMBERS = "#image-table td:nth-child(2)", "#crack-table td:nth-child(2)"
CRACK_REVIEWS, SELECTED_NUMBER = "#crack-table td:last-child", "#crack-table [aria-selected=true] b"


def press_keys(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def get_image_box(page):
    """Return the image's box on the screen, once it is drawn."""
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    return page.locator("#viewer img").first.bounding_box()


def convert_to_screen(page, x, y):
    box = get_image_box(page)
    zoom = box["width"] / SIZE[0]
    return box["x"] + (x + 0.5) * zoom, box["y"] + (y + 0.5) * zoom


def get_button(page, action):
    return page.locator(f"[data-action={action}]")


def save_review(page, path="review.json"):
    with page.expect_download() as download:
        get_button(page, "saveReview").click()
    assert download.value.suggested_filename == "review.json"
    download.value.save_as(Path(path).absolute())
    entries = json.loads(Path(path).read_bytes())["photos"]
    for entry in entries:
        assert datetime.fromisoformat(entry.pop("saved_at")).tzinfo == UTC
    return {entry["photo"]: entry for entry in entries}


def read_scale_bar(page, image_width_px):
    """Return the length that the bar states, and its length in image pixels."""
    zoom = get_image_box(page)["width"] / image_width_px
    length = float(page.locator(".scale-bar").inner_text().split()[0])
    return length, page.locator(".scale-bar i").bounding_box()["width"] / zoom


def test_tables_sort_and_filter(open_page, report_path):
    page = open_page(report_path)
    expect(page.locator(IMAGE_NAMES)).to_have_text([PHOTO, "a/narrow.png", "plain.png"])
    statuses = page.locator("#crack-table .swatch").evaluate_all("all => all.map(e => e.ariaLabel)")
    assert statuses == ["over the limit", "may be over", "within the limit"]
    for _ in range(2):
        page.locator("#crack-table").get_by_text("Width").click()
    expect(page.locator(CRACK_NUMBERS)).to_have_text(["3", "2", "1"])
    page.select_option("#crack-filter", "notWithinLimit")
    expect(page.locator(CRACK_NUMBERS)).to_have_text(["2", "1"])
    page.select_option("#image-filter", "crackFree")
    expect(page.locator(IMAGE_NAMES)).to_have_text(["plain.png"])
    page.select_option("#image-filter", "all")
    page.fill("#image-search", "NARROW")
    expect(page.locator("#image-name")).to_have_text("a/narrow.png")


def test_viewer_zooms_selects_and_leaves_the_crack_visible(open_page, report_path):
    page = open_page(report_path)

    def read_column():
        """Return the screen's pixels across the widest crack, which has rows 144 to 156."""
        x, y = convert_to_screen(page, 250, 150)
        clip = {"x": round(x), "y": round(y) - 20, "width": 1, "height": 41}
        return np.asarray(Image.open(io.BytesIO(page.screenshot(clip=clip))), int)[:, 0, :3]

    page.mouse.click(*convert_to_screen(page, 400, 450))
    expect(page.locator(SELECTED_NUMBER)).to_have_text("3")
    page.locator(CRACK_NUMBERS).first.click()
    press_keys(page, "1")
    assert get_image_box(page)["width"] == pytest.approx(SIZE[0])
    outlined = read_column()
    press_keys(page, "o")
    plain = read_column()
    assert np.array_equal(outlined[12:29], plain[12:29])
    assert (
        plain[20].max() < 60 and np.ptp(plain, axis=1).max() < 10 < np.ptp(outlined, axis=1).max()
    )

    point = convert_to_screen(page, 250, 150)
    page.mouse.move(*point)
    page.mouse.wheel(0, -200)
    expect(page.locator(".scale-bar")).to_have_text("5 mm")
    assert convert_to_screen(page, 250, 150) == pytest.approx(point, abs=1.5)
    assert read_scale_bar(page, SIZE[0]) == pytest.approx((5, 50), abs=0.5)
    page.locator("#profile").hover()
    expect(page.locator("#profile")).to_contain_text("1.3")
    assert page.locator("#profile path.limit").count() == 1


def test_scale_bar_follows_the_perspective(open_page):
    save_sample(".", "tilted", [(100, 700, 300, 7)])
    Path("scales.csv").write_text(
        "photo,x1,y1,x2,y2,x3,y3,x4,y4,width_mm,height_mm\ntilted,200,100,600,100,700,500,100,500,300,300"
    )
    page = open_page(run_inspect(".", "report", "--scales=scales.csv"))
    for key, row in (("ArrowUp", 299.5 - 192), ("ArrowDown", 299.5 + 192)):
        press_keys(page, "0", "1", key, key, key)
        length_mm, length_px = read_scale_bar(page, SIZE[0])
        assert length_mm / length_px == pytest.approx(300 / (400 + (row - 100) / 2), rel=0.01)


def test_keyboard_review_survives_a_reload_and_is_applied(open_page, report_path, survey):
    shutil.copytree(report_path.parent, "report")
    page = open_page(Path("report/report.html").absolute())
    press_keys(page, "a", "g")
    page.keyboard.type("1,25\nn")
    page.keyboard.insert_text(MARKUP_TEXT)
    press_keys(page, "Enter", "j", "r", "j", "r", "u", "m")
    press_keys(
        page, "1", "x", "ArrowUp", "Space", *["ArrowDown", "ArrowRight"] * 2, "Space", "Enter"
    )
    press_keys(page, "Shift+J", "Shift+J", "m")
    expect(page.locator("#progress")).to_contain_text("2 of 3")
    page.reload()
    expect(page.locator("#image-name")).to_have_text("plain.png")
    page.locator(IMAGE_NAMES).first.click()
    expect(page.locator(CRACK_REVIEWS)).to_have_text(["accepted, note, gauge", "rejected", ""])
    expect(page.locator("#save-status")).to_have_text("Not saved: 2 images")
    entries = save_review(page)
    assert entries.keys() == {PHOTO, "plain.png"}
    assert entries[PHOTO]["cracks"] == [
        {"number": 1, "decision": "accepted", "note": MARKUP_TEXT, "gauge_mm": 1.25},
        {"number": 2, "decision": "rejected", "note": "", "gauge_mm": None},
    ]
    [region] = np.array(entries[PHOTO]["excluded_regions"])
    assert region[[0, 2]].ravel() == pytest.approx([399.5, 386, 527.5, 514], abs=1.5)
    page.emulate_media(media="print")
    expect(page.locator("#unapplied-warning")).to_be_visible()
    expect(page.locator("#review-state")).to_contain_text("Not reviewed")

    run_inspect(survey, "report", *OPTIONS, "--review=review.json")
    page.reload()
    expect(page.locator("#review-state")).to_contain_text("2 of 3")
    expect(page.locator("#unapplied-warning")).to_be_hidden()
    expect(page.locator("#notes td.note")).to_have_text(MARKUP_TEXT)
    expect(page.locator("#top-findings tbody td:nth-child(2)")).to_have_text(["1", "1", "3"])

    # Another browser has only the applied review, and can undo it.
    page = open_page(Path("report/report.html").absolute())
    expect(page.locator(CRACK_NUMBERS)).to_have_text(["1", "3", "2"])
    expect(page.locator("#crack-table td:nth-child(4)").nth(1)).to_have_text("10")
    assert save_review(page, "again.json") == entries
    page.locator(CRACK_NUMBERS).last.click()
    press_keys(page, "r")
    page.get_by_text("Remove region 1").click()
    save_review(page)
    run_inspect(survey, "report", *OPTIONS, "--review=review.json")
    page.reload()
    expect(page.locator("#crack-table td:nth-child(4)")).to_have_text(["60", "60", "20"])


def test_gauge_reading_over_the_limit_flags_the_crack_in_every_output(
    open_page, report_path, survey
):
    page = open_page(report_path)
    page.keyboard.type("g0.1\njjg0.8\n")
    expect(page.locator("#crack-heading")).to_have_text("Crack 3 (single): over the limit")
    statuses = page.locator("#crack-table .swatch").evaluate_all("all => all.map(e => e.ariaLabel)")
    assert statuses == ["over the limit", "may be over", "over the limit"]
    save_review(page)
    inputs = survey / "in", "--masks", survey / "masks"
    result = run_cli("inspect", *inputs, "--out=report", *OPTIONS, "--review=review.json")
    assert "2 over the limit and 1 unknown" in result.stdout
    rows = csv.DictReader(Path("report/cracks.csv").read_text("utf-8-sig").splitlines())
    records = {
        one["photo"]: one for one in json.loads(Path("report/cracks.json").read_bytes())["photos"]
    }
    for cracks in ([row for row in rows if row["photo"] == PHOTO], records[PHOTO]["cracks"]):
        assert [crack["over_limit"] for crack in cracks] == ["yes", "unknown", "yes"]
    page.goto(Path("report/report.html").absolute().as_uri())
    expect(page.locator("#summary")).to_contain_text("possibly wider: 1. Within the limit: 1.")
    expect(page.locator("#top-findings tr", has_text="gauge 0.8")).to_contain_text("over the limit")


def test_touch_review_on_a_tablet(open_page, report_path):
    page = open_page(report_path, **TABLET)
    for size in ((1080, 760), (820, 1100)):
        page.set_viewport_size(dict(zip(("width", "height"), size, strict=True)))
        for control in page.locator("#toolbar header > div > button, #review .controls > *").all():
            expect(control).to_be_in_viewport(ratio=1)
    page.touchscreen.tap(*convert_to_screen(page, 200, 300))
    get_button(page, "reject").tap()
    get_button(page, "toggleRegion").tap()
    corners = [(50, 100), (250, 100), (150, 200)]
    for corner in corners:
        page.touchscreen.tap(*convert_to_screen(page, *corner))
    get_button(page, "finishRegion").tap()
    [entry] = save_review(page).values()
    assert [(crack["number"], crack["decision"]) for crack in entry["cracks"]] == [(2, "rejected")]
    assert np.abs(np.subtract(entry["excluded_regions"], [corners])).max() < 2

    (x, y), initial_width = convert_to_screen(page, 400, 300), get_image_box(page)["width"]
    session = page.context.new_cdp_session(page)
    for event, offset in (("touchStart", 40), ("touchMove", 80), ("touchMove", 120)):
        points = [{"x": x + sign * offset, "y": y, "id": sign + 1} for sign in (-1, 1)]
        session.send("Input.dispatchTouchEvent", {"type": event, "touchPoints": points})
    assert get_image_box(page)["width"] == pytest.approx(3 * initial_width, rel=0.02)
    assert convert_to_screen(page, 400, 300) == pytest.approx((x, y), abs=2)


def test_reviews_stay_with_their_run(open_page, report_path, survey):
    page = open_page(report_path)
    press_keys(page, "r")
    save_review(page)
    press_keys(page, "j", "a")
    page.goto(run_inspect(survey, "other", *OPTIONS, "--min_length_px=300").as_uri())
    expect(page.locator(CRACK_REVIEWS)).to_have_text(["", ""])
    expect(page.locator("#other-runs")).to_contain_text("unsaved decisions on 1 image")
    page.set_input_files("#review-file", "review.json")
    expect(page.locator("#message")).to_contain_text(f"another image or run: {PHOTO}")
    page.set_input_files("#review-file", report_path.with_name("cracks.json"))
    expect(page.locator("#message")).to_contain_text("not a valid review")

    page.goto(report_path.as_uri())
    Path("utf16.json").write_text(Path("review.json").read_text("utf-8"), "utf-16")
    with page.expect_event("dialog", lambda dialog: dialog.accept() or True):
        page.set_input_files("#review-file", "utf16.json")
    expect(page.locator(CRACK_REVIEWS)).to_have_text(["rejected", "", ""])
    press_keys(page, "u")
    expect(page.locator(CRACK_REVIEWS)).to_have_text(["rejected", "accepted", ""])


def test_applied_decision_does_not_override_a_later_one_from_another_browser(open_page, survey):
    path = run_inspect(survey, "report", *OPTIONS)
    pages = []
    for key in "ra":
        pages.append(page := open_page(path))
        page.locator(CRACK_NUMBERS).get_by_text("1").click()
        press_keys(page, key)
        save_review(page)
        run_inspect(survey, "report", *OPTIONS, "--review=review.json")
        page.reload()
        page.wait_for_selector("#viewer img")
    pages[0].reload()
    expect(pages[0].locator(CRACK_REVIEWS)).to_have_text(["accepted", "", ""])
    assert save_review(pages[0])[PHOTO]["cracks"][0]["decision"] == "accepted"


def test_full_storage_and_invalid_reading_are_reported(open_page, report_path):
    page = open_page(report_path, "Storage.prototype.setItem = () => { throw new Error('full'); }")
    page.keyboard.type("rg0.3x")
    press_keys(page, "Escape")
    expect(page.locator("#storage-warning")).to_be_visible()
    expect(page.locator("#message")).to_contain_text('"0.3x" was not recorded')
    [crack] = save_review(page)[PHOTO]["cracks"]
    assert (crack["decision"], crack["gauge_mm"]) == ("rejected", None)


def test_orthomosaic_has_tiles_only_near_its_cracks(open_page):
    gray, mask = render_cracks([(3400, 3900, 150, 9)], (4500, 300))
    save_image(Path("masks/deck.png"), mask)
    Path("in").mkdir()
    options = {"crs": "EPSG:32632", "transform": UTM_TRANSFORM, "dtype": "uint8"}
    with rasterio.open("in/deck.tif", "w", "GTiff", 4500, 300, 1, **options) as dataset:
        dataset.write(gray, 1)
    page = open_page(run_inspect(".", "report"))
    tiles = {path.stem: path for path in Path("report").rglob("tile_*")}
    assert tiles.keys() == {"tile_3072_0", "tile_4096_0"}
    assert (
        np.abs(read_array(tiles["tile_3072_0"])[..., 1] - gray[:, 3072:4096].astype(int)).max() < 20
    )
    press_keys(page, "z")
    box, tile = get_image_box(page), page.locator("#viewer img[src*=tile_3072]")
    assert tile.evaluate("image => image.decode().then(() => image.naturalWidth)") == 1024
    assert tile.bounding_box()["x"] == pytest.approx(box["x"] + box["width"] * 3072 / 4500, abs=1)
