"""Resized images with the cracks outlined and numbered."""

from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from crackseg.inspection.page.findings import Finding
from crackseg.inspection.page.outlines import (
    build_legend,
    build_outline,
    get_legend_entry,
    locate_anchor,
)
from crackseg.inspection.results import ImageResult, WidthLimit
from crackseg.inspection.tracing import EXCLUDED_COLOR, TracedImage
from crackseg.io.images import RGBImage, get_size
from crackseg.measure.geometry import Array

LONG_SIDE_PX = 1100
CLEARANCE_PX, LINE_WIDTH_PX, SPECK_RADIUS_PX, SUBPIXEL_BITS = 3, 4, 12, 3
LABEL_SPACING_PX, LABEL_MARGIN_PX, LABEL_FONT_SIZE_PX = 52, 28, 38
LABEL_DIRECTIONS = np.array(
    [(1, -1), (-1, 1), (-1, -1), (1, 1), (0, -1.5), (0, 1.5), (1.5, 0), (-1.5, 0)]
)
LABEL_OFFSETS_PX = LABEL_SPACING_PX * np.vstack([LABEL_DIRECTIONS, 2 * LABEL_DIRECTIONS])


def resize_long_side(pixels: RGBImage, long_side_px: int) -> RGBImage:
    size = get_size(pixels)
    zoom = long_side_px / max(size)
    interpolation = cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC
    target_size = [max(1, round(side * zoom)) for side in size]
    return np.asarray(cv2.resize(pixels, target_size, interpolation=interpolation))


def _convert_to_vertices(points: Array, zoom: float) -> Array:
    return np.asarray(np.rint(((points + 0.5) * zoom - 0.5) * 2**SUBPIXEL_BITS), np.int32)


def _draw_outlines(pixels: RGBImage, result: ImageResult, limit: WidthLimit, zoom: float) -> None:
    """Draw wide lines, and then restore the pixels along their middle."""
    outlines = (
        build_outline(segment, limit) for crack in result.cracks for segment in crack.segments
    )
    lines = [
        (_convert_to_vertices(points[start:stop], zoom), level, width_px * zoom + 2 * CLEARANCE_PX)
        for points, parts in outlines
        for start, stop, level, width_px in parts
    ]
    lines.sort(key=lambda line: line[1])
    legend = build_legend(limit)
    original, interior = pixels.copy(), np.zeros(pixels.shape[:2], np.uint8)
    for target, margin_px, pass_color in (
        (pixels, LINE_WIDTH_PX + 1, "black"),
        (pixels, LINE_WIDTH_PX, None),
        (interior, 0, "white"),
    ):
        for vertices, level, width_px in lines:
            rgb = ImageColor.getrgb(pass_color or legend[level].color)
            thickness = round(width_px) + 2 * margin_px
            cv2.polylines(target, [vertices], False, rgb, thickness, cv2.LINE_8, SUBPIXEL_BITS)
    cv2.copyTo(original, interior, pixels)


def _draw_labels(
    image: Image.Image, findings: Sequence[Finding], limit: WidthLimit, zoom: float
) -> None:
    """Draw each number near its crack's widest point, where it overlaps the fewest others."""
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(LABEL_FONT_SIZE_PX)
    occupied, max_position = np.empty((0, 2)), np.subtract(image.size, LABEL_MARGIN_PX)
    for finding in findings:
        anchor = (locate_anchor(finding.crack).point + 0.5) * zoom
        candidates = np.clip(anchor + LABEL_OFFSETS_PX, LABEL_MARGIN_PX, max_position)
        distances = np.abs(candidates[:, None] - np.vstack([occupied, anchor + 1e-3])).max(axis=2)
        x, y = candidates[(distances < LABEL_SPACING_PX).sum(axis=1).argmin()]
        occupied = np.vstack([occupied, (x, y)])
        label = str(finding.number)
        color = get_legend_entry(finding.crack, limit, finding.review.gauge_mm).color
        half_width = draw.textlength(label, font) / 2 + 9
        draw.line([*anchor, x, y], "black", 2)
        draw.rounded_rectangle((x - half_width, y - 22, x + half_width, y + 22), 5, color, "black")
        draw.text((x, y), label, "black", font, "mm", stroke_width=0.5)


def render_preview(
    traced: TracedImage, result: ImageResult, limit: WidthLimit, labeled: Sequence[Finding]
) -> RGBImage:
    """Resize the image to LONG_SIDE_PX. Tint what is excluded, and circle the specks."""
    pixels = resize_long_side(traced.background, LONG_SIDE_PX)
    zoom = LONG_SIDE_PX / max(result.size)
    excluded = np.zeros(pixels.shape[:2], np.uint8)
    if traced.excluded_mask is not None:
        excluded = resize_long_side(traced.excluded_mask.view(np.uint8), LONG_SIDE_PX)
    for region in result.review.excluded_regions if result.review else []:
        vertices = _convert_to_vertices(np.array(region), zoom)
        cv2.fillPoly(excluded, [vertices], [1], shift=SUBPIXEL_BITS)
    pixels[excluded > 0] = pixels[excluded > 0] // 2 + EXCLUDED_COLOR // 2
    speck_points = [] if traced.speck_points is None else np.rint(traced.speck_points * zoom)
    for x, y in np.asarray(speck_points, int).tolist():
        for gray_level, thickness in ((0, 3), (255, 1)):
            cv2.circle(pixels, (x, y), SPECK_RADIUS_PX, [gray_level] * 3, thickness, cv2.LINE_AA)
    _draw_outlines(pixels, result, limit, zoom)
    preview = Image.fromarray(pixels)
    _draw_labels(preview, labeled, limit, zoom)
    return np.asarray(preview)
