"""Enlarged views of a crack's widest point, with a scale bar."""

import math
from collections.abc import Callable, Sequence

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from crackseg.inspection.page.findings import Finding
from crackseg.inspection.page.outlines import locate_anchor
from crackseg.io.images import RGBImage, get_size
from crackseg.measure.calibration import compute_jacobians

type RegionReader = Callable[[tuple[slice, slice]], RGBImage]  # takes rows and columns

CLOSE_UP_SIZE = 560, 420
MIN_CROP_WIDTH_PX, MAX_CROP_WIDTH_PX, CROP_WIDTH_IN_CRACK_WIDTHS = 280, 4096, 12
ARROW_GAP_PX, ARROW_LENGTH_PX, MAX_SCALE_BAR_LENGTH_PX = 12, 36, 170
SCALE_BOX_HEIGHT_PX = 52
# The maximum count, and the count of first-ranked cracks that are shown even if not flagged.
IMAGE_QUOTA, REPORT_QUOTA = (120, 3), (360, 12)


def select_close_ups(findings: Sequence[Finding], quota: tuple[int, int]) -> list[Finding]:
    """Select from ranked `findings`: the flagged, then the annotated and the first-ranked."""
    max_count, leading_count = quota
    others = (
        finding
        for rank, finding in enumerate(findings)
        if not finding.is_flagged
        and (rank < leading_count or finding.review.note or finding.review.gauge_mm is not None)
    )
    return [*(finding for finding in findings if finding.is_flagged), *others][:max_count]


def _draw_scale_bar(image: Image.Image, units_per_px: float, unit: str, bottom: int) -> None:
    max_length = MAX_SCALE_BAR_LENGTH_PX * units_per_px
    power = 10 ** math.floor(math.log10(max_length))
    length = power * next((digit for digit in (5, 2) if digit * power <= max_length), 1)
    draw, font, label = ImageDraw.Draw(image), ImageFont.load_default(24), f"{length:g} {unit}"
    bar_length = round(length / units_per_px)
    right = 24 + max(bar_length, draw.textlength(label, font))
    draw.rectangle((0, bottom - SCALE_BOX_HEIGHT_PX, right, bottom), "white")
    draw.rectangle((12, bottom - 16, 11 + bar_length, bottom - 10), "black")
    draw.text((12, bottom - 24), label, "black", font, "ls")


def render_close_up(finding: Finding, read_region: RegionReader) -> RGBImage:
    """Return an image of CLOSE_UP_SIZE, in which two arrows point at the crack from its sides."""
    image, crack = finding.image, finding.crack
    point, normal, width_px = locate_anchor(crack)
    crop_width = np.clip(
        CROP_WIDTH_IN_CRACK_WIDTHS * width_px, MIN_CROP_WIDTH_PX, MAX_CROP_WIDTH_PX
    )
    zoom = max(CLOSE_UP_SIZE[0] / crop_width, min(np.divide(CLOSE_UP_SIZE, image.size)))
    crop_size = np.minimum(np.divide(CLOSE_UP_SIZE, zoom).round(), image.size).astype(int)
    corner = (point - crop_size / 2).round().clip(0, image.size - crop_size).astype(int)
    (left, top), (right, bottom) = corner.tolist(), (corner + crop_size).tolist()
    pixels = read_region((slice(top, bottom), slice(left, right)))
    interpolation = cv2.INTER_CUBIC if zoom > 1 else cv2.INTER_AREA
    resized = cv2.resize(pixels, None, fx=zoom, fy=zoom, interpolation=interpolation)
    offset = np.subtract(CLOSE_UP_SIZE, get_size(resized)) // 2
    close_up = Image.new("RGB", CLOSE_UP_SIZE, "#e8eaed")
    close_up.paste(Image.fromarray(resized), tuple(offset.tolist()))

    homography = image.calibration.homography if image.calibration else np.eye(3)
    horizontal_scale = float(np.linalg.norm(compute_jacobians(homography, point)[:, 0]))
    center = (point + 0.5 - corner) * zoom + offset
    for direction in (normal, -normal):
        tip = center + direction * (zoom * width_px / 2 + ARROW_GAP_PX)
        base, wing = tip + ARROW_LENGTH_PX * direction, direction[::-1] * (13, -13)
        ImageDraw.Draw(close_up).polygon([*tip, *base + wing, *base - wing], "white", "black", 2)
    bottom = SCALE_BOX_HEIGHT_PX if center[1] > 0.7 * close_up.height else close_up.height
    _draw_scale_bar(close_up, horizontal_scale / zoom, crack.unit, bottom)
    return np.asarray(close_up)
