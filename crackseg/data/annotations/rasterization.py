"""Vector annotations, and their rasterization by the rules of the tool that defines each format."""

import base64
import io
from collections.abc import Set
from dataclasses import dataclass, field
from typing import Any, Literal

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from pycocotools import mask as coco

from crackseg.data.annotations.masks import Label
from crackseg.data.annotations.options import AnnotationOptions
from crackseg.data.annotations.polygons import (
    Points,
    PolygonType,
    classify_pixels,
    classify_polygon,
    estimate_filled_area,
    remove_closing_point,
)
from crackseg.data.annotations.rle import decode_rle
from crackseg.errors import InputError, require
from crackseg.io.images import Mask, Size
from crackseg.io.mask_metadata import MaskMetadata

LINE_KINDS = ("line", "linestrip")
# LabelMe's class 0. Its shapes cut holes into earlier shapes.
LABELME_BACKGROUND = "_background_"
# The error of a normalized coordinate with 4 decimals in an image of 4,000 px.
YOLO_ROUNDING_ERROR_PX = 0.2


@dataclass(frozen=True)
class Shape:
    location: str  # within its file, for error messages
    names: tuple[str, ...]  # of its class: the display name, then any numeric ID
    kind: str
    points: Any = ()
    content: Any = None  # of a "mask" or an "rle"

    @property
    def is_background(self) -> bool:
        return self.names == (LABELME_BACKGROUND,)

    def is_crack(self, classes: Set[str]) -> bool:
        return not classes or any(name.strip().casefold() in classes for name in self.names)


@dataclass
class Annotation:
    label_format: Literal["labelme", "coco", "yolo"]
    size: Size | None  # if the file states it
    shapes: list[Shape] = field(default_factory=list)
    declared_classes: frozenset[str] = frozenset()  # with or without shapes
    metadata: MaskMetadata | None = None  # if `inspect` has exported it


class _Rasterizer:
    """Accumulates the shapes of one image."""

    def __init__(self, label_format: str, size: Size, options: AnnotationOptions) -> None:
        self.label_format, self.size, self.options = label_format, size, options
        self.canvas = Image.new("L", size)
        self.draw = ImageDraw.Draw(self.canvas)
        self.yolo_polygons: list[Points] = []
        self.coco_rles: list[dict[str, Any]] = []
        self.rle_pixels: list[NDArray[np.int64]] = []
        self.polygon_areas: list[tuple[PolygonType, float]] = []

    def add_shape(self, shape: Shape) -> None:
        value = int(not shape.is_background)
        if shape.kind == "rle":
            self.rle_pixels.append(pixels := decode_rle(shape.content, self.size))
            if not self.options.polygons:
                self._record_shape(classify_pixels(pixels), pixels.shape[1])
        elif shape.kind == "mask":
            self._paste_mask(self._get_points(shape), shape.content, value)
        elif shape.kind in LINE_KINDS:
            self._draw_line(self._get_points(shape), value)
        elif shape.kind == "rectangle" and shape.is_background:
            self.draw.rectangle(np.sort(self._get_points(shape), axis=0).ravel().tolist(), value)
        else:
            require(shape.kind == "polygon", f"is a {shape.kind}, which outlines no crack")
            points = self._get_points(shape)
            if value and self._select_polygon_type(points) == "line":
                self._draw_line(remove_closing_point(points), value)
            else:
                self._fill_polygon(points, value)

    def to_mask(self) -> Mask:
        pixels = np.array(self.canvas)
        for points in self.yolo_polygons:  # one at a time, as fillPoly leaves overlaps empty
            cv2.fillPoly(pixels, [points.astype(np.int32)], 1)
        for rows, columns in self.rle_pixels:
            pixels[rows, columns] = 1
        if self.coco_rles:
            pixels |= coco.decode(coco.merge(self.coco_rles))
        return np.asarray(pixels != 0)

    def _get_points(self, shape: Shape) -> Points:
        points = np.array(shape.points, np.float64).reshape(-1, 2)
        require(len(points) >= 2, "has too few points")
        if self.label_format == "yolo":
            points = points * self.size
        normalized = points / self.size
        overlaps = (normalized.min(axis=0) <= 1).all() and (normalized.max(axis=0) >= 0).all()
        require(bool(overlaps and np.abs(normalized - 0.5).max() < 1), "lies outside the image")
        return points

    def _select_polygon_type(self, points: Points) -> PolygonType:
        """Return how to draw a polygon, and record what it looks like for dataset validation."""
        if self.options.polygons:
            return "line" if self.options.polygons == "lines" else "outline"
        polygon_type = "line" if len(points) == 2 else classify_polygon(points, self.size)
        self._record_shape(polygon_type, estimate_filled_area(points))
        return polygon_type if self.options.line_width_px else "outline"

    def _record_shape(self, polygon_type: PolygonType, area: float) -> None:
        require(
            polygon_type != "box" or not self.options.skip_unusable,
            "is a box stored as a polygon (--polygons=outlines fills it)",
        )
        self.polygon_areas.append((polygon_type, area))

    def _draw_line(self, points: Points, value: int) -> None:
        require(bool(self.options.line_width_px), "is a line, which needs --line_width_px")
        width = round(self.options.line_width_px or 0)
        self.draw.line(points.ravel().tolist(), value, width, joint="curve")

    def _fill_polygon(self, points: Points, value: int) -> None:
        require(len(points) >= 3, "has too few points (--line_width_px draws it as a line)")
        coordinates = points.ravel().tolist()
        if self.label_format == "yolo":
            # Ultralytics truncates. Polygons traced from a mask lie on pixel indices up to the
            # rounding of their decimals, where truncation would shift half of the vertices.
            indices = points.round()
            is_traced = np.abs(points - indices).max() <= YOLO_ROUNDING_ERROR_PX
            self.yolo_polygons.append(indices if is_traced else points)
        elif self.label_format == "coco" and coco.area(
            rles := coco.frPyObjects([coordinates], *self.size[::-1])
        ):
            self.coco_rles += rles
        else:  # LabelMe, or a COCO polygon so thin that it contains no pixel center
            self.draw.polygon(coordinates, fill=value, outline=value)

    def _paste_mask(self, corners: Points, content: str, value: int) -> None:
        """LabelMe rounds the top-left corner, and crops the bitmap to a box of integers."""
        image = Image.open(io.BytesIO(base64.b64decode(content)), formats=["PNG"])
        bitmap = np.asarray(image.convert("L")) > 0
        (left, top), (right, bottom) = corners.round().astype(int).tolist()
        if np.array_equal(corners, corners.round()):
            bitmap = bitmap[: bottom - top + 1, : right - left + 1]
        self.canvas.paste(value, (left, top), Image.fromarray(bitmap))


def rasterize_annotation(annotation: Annotation, size: Size, options: AnnotationOptions) -> Label:
    """Rasterize the crack shapes of `annotation` into a mask of `size`.

    Raises:
        InputError: A shape cannot be used. The message names the shape and the cause.
    """
    rasterizer = _Rasterizer(annotation.label_format, size, options)
    crack_classes = options.crack_classes
    for shape in annotation.shapes:
        try:
            if shape.is_background or shape.is_crack(crack_classes):
                rasterizer.add_shape(shape)
        except InputError as error:
            raise InputError(f"{shape.location} {error}") from error
        except (ValueError, TypeError, KeyError, OSError, OverflowError) as error:
            raise InputError(f"{shape.location} is malformed ({error})") from error
    return Label(rasterizer.to_mask(), polygon_areas=rasterizer.polygon_areas)
