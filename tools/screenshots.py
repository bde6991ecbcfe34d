"""`python -m tools.screenshots` writes the pictures of docs/surveys.md, from generated cracks."""

import shutil
import tempfile
from pathlib import Path

import cv2
import numpy as np
import pypdfium2
from PIL import Image
from playwright.sync_api import Page, sync_playwright

from crackseg.data.datamodules.generated import generate_sample
from crackseg.inspection import compare_images, inspect_images

OUTPUT_DIRECTORY = Path(__file__).parents[1] / "docs" / "surveys"
IMAGE_SIZE = 960, 720
NAMES = [f"bay_{number}.jpg" for number in range(1, 7)]
OPTIONS = {
    "mm_per_px": 0.1,
    "limit_mm": 0.5,
    "title": "Condition survey",
    "site": "Example car park",
    "inspector": "Survey team",
}


def render_concrete(mask: np.ndarray, seed: int) -> Image.Image:
    rng, (width, height) = np.random.default_rng(seed), IMAGE_SIZE
    grids = (rng.standard_normal((height // period, width // period)) for period in (1, 3, 12, 120))
    surface = sum(cv2.resize(grid, IMAGE_SIZE, interpolation=cv2.INTER_CUBIC) for grid in grids)
    darkness = cv2.GaussianBlur(mask.astype(float), (0, 0), 0.7)
    brightness = (1 + 0.028 * surface) * (1 - 0.75 * darkness)
    return Image.fromarray((brightness[..., None] * (184, 180, 172)).clip(0, 255).astype(np.uint8))


def generate_mask(seed: int) -> np.ndarray:
    return generate_sample(IMAGE_SIZE[0], seed)[1][: IMAGE_SIZE[1]]


def write_images(directory: Path) -> None:
    directory.mkdir()
    for seed, name in enumerate(NAMES, 4):
        render_concrete(generate_mask(seed), seed).save(directory / name, quality=92)


def save_screenshot(page: Page, name: str) -> None:
    page.wait_for_timeout(500)  # for the image to be decoded
    page.screenshot(path=OUTPUT_DIRECTORY / name, quality=80)


def save_printed_pages(page: Page, name: str, page_count: int) -> None:
    document = pypdfium2.PdfDocument(page.pdf(format="A4"))
    images = [document[index].render(scale=1).to_pil() for index in range(page_count)]
    width, height = images[0].width + 4, images[0].height + 8
    sheet = Image.new("RGB", (width * page_count + 4, height), "#aab3bd")
    for index, image in enumerate(images):
        sheet.paste(image, (4 + index * width, 4))
    sheet.save(OUTPUT_DIRECTORY / name, quality=80)


def capture_review(page: Page, directory: Path) -> None:
    photos, report, review = (directory / name for name in ("photos", "report", "review.json"))
    write_images(photos)
    inspect_images(photos, report, **OPTIONS)
    page.goto((report / "report.html").as_uri())
    page.wait_for_selector("#viewer img")
    page.keyboard.type("ag0.7\nnDamp after rain\nm")
    save_screenshot(page, "review.jpg")
    with page.expect_download() as download:
        page.keyboard.press("s")
    download.value.save_as(review)
    inspect_images(photos, report, review=review, **OPTIONS)
    page.reload()
    save_printed_pages(page, "report.jpg", 2)


def capture_comparison(page: Page, directory: Path) -> None:
    mask = generate_mask(4)
    right = np.percentile(mask.nonzero()[1], 80)
    earlier = render_concrete(mask & (np.arange(IMAGE_SIZE[0]) < right), 4)
    paths = [directory / name for name in ("earlier.jpg", NAMES[0], "changes")]
    earlier.rotate(2, Image.Resampling.BICUBIC).point(lambda level: 0.85 * level).save(paths[0])
    render_concrete(mask, 4).save(paths[1], quality=92)
    compare_images(*paths, **OPTIONS)
    page.goto((paths[2] / "changes.html").as_uri())
    save_screenshot(page, "comparison.jpg")


def main() -> None:
    OUTPUT_DIRECTORY.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as directory, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1280, "height": 660})
        capture_review(page, Path(directory))
        capture_comparison(page, Path(directory))


if __name__ == "__main__":
    main()
