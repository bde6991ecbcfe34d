import io

import numpy as np
import pytest
from PIL import Image

from tests.inspection.comparison.survey import OBLIQUE, run_compare, save_survey
from tests.inspection.page.survey import MARKUP_NAME, MARKUP_TEXT

TABLET = {"viewport": {"width": 768, "height": 1024}, "has_touch": True, "is_mobile": True}
YELLOW = 255, 210, 31


@pytest.fixture(scope="module")
def changes_path(tmp_path_factory):
    before, after = map(tmp_path_factory.mktemp, ("before", "after"))
    for name, seed in ((MARKUP_NAME, 0), ("<b>other", 1)):
        save_survey(before, [(60, 340, 80, 5)], name=name)
        save_survey(after, [(60, 340, 80, 5), (120, 280, 200, 6)], OBLIQUE, name=name, seed=seed)
    assert run_compare(before, after, "--title", MARKUP_TEXT).exit_code == 1
    return after / "out/changes.html"


def capture_viewer(page):
    page.evaluate("new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)))")
    return np.array(Image.open(io.BytesIO(page.locator("#viewer").screenshot())).convert("RGB"))


@pytest.mark.parametrize("device", [{}, TABLET], ids=["laptop", "tablet"])
def test_slider_and_marks_show_a_new_crack(changes_path, open_page, device):
    page = open_page(changes_path, **device)
    assert page.text_content("h1") == MARKUP_TEXT
    assert page.text_content("#image") == f"{MARKUP_NAME}.png (1 changed)"
    assert "<b>other.png: not registered" in page.text_content("#uncompared")
    assert page.locator("#changes .status").all_text_contents() == ["new", "unchanged"]
    assert page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"]

    page.click("#changes tr")
    assert (capture_viewer(page) == YELLOW).all(axis=2).sum() > 500
    page.keyboard.press("m")
    darkest_levels = []
    for position in ("100", "0"):
        page.fill("#slider", position)
        pixels = capture_viewer(page)
        assert not (pixels == YELLOW).all(axis=2).any()
        y, x = np.array(pixels.shape[:2]) // 2
        darkest_levels.append(pixels[y - 50 : y + 50, x - 50 : x + 50].min())
    assert darkest_levels[0] > 90 > 60 > darkest_levels[1]
