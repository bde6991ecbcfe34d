"""A mask as LabelMe polygons and as COCO run-length encodings. Both restore it exactly."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict
from typing import Any, NamedTuple

import cv2
import numpy as np
from pycocotools import mask as coco

from crackseg.inspection.review.ownership import CrackPixels
from crackseg.io.images import Size
from crackseg.io.mask_metadata import CHUNK_KEYWORD, MaskMetadata
from crackseg.measure.geometry import Array

CLASS_NAME = "crack"
LABELME_VERSION = "5.0.0"  # of the format that is written; every later release reads it

Record = dict[str, Any]


class CocoImage(NamedTuple):
    """An image's records, without their IDs."""

    image: Record
    annotations: list[Record]


def split_by_crack(pixels: CrackPixels) -> dict[int, Array]:
    """Return the (N, 2) pixels of each crack, by number."""
    order = pixels.numbers.argsort(kind="stable")
    numbers, starts = np.unique(pixels.numbers[order], return_index=True)
    return dict(zip(numbers.tolist(), np.split(pixels.points[order], starts)[1:], strict=True))


def _join_holes(ring: Array, holes: Iterable[Array], raster: Array) -> Array:
    """Connect each hole to the boundary above it, since a LabelMe polygon is a single ring."""
    for hole in sorted(holes, key=lambda hole: hole[:, 1].min()):
        hole = np.roll(hole, -hole[:, 1].argmin(), axis=0)
        x, y = hole[0]
        top = np.flatnonzero(raster[:y, x] == 0)[-1] + 1
        index = ((ring[:, 0] == x) & (ring[:, 1] == top)).argmax()
        ring = np.vstack([ring[: index + 1], hole, hole[:1], ring[index:]])
    return ring


def _trace_polygons(points: Array) -> Iterator[Array]:
    """Yield one polygon for each component, through the centers of its boundary pixels."""
    origin = points.min(axis=0) - 1
    raster = np.zeros((points.max(axis=0) - origin + 2)[::-1], np.uint8)
    raster[*(points - origin).T[::-1]] = 1
    contours, hierarchy = cv2.findContours(raster, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_NONE)
    parents = hierarchy[0, :, 3]
    for index in np.flatnonzero(parents < 0).tolist():
        holes = (contours[child][:, 0] for child in np.flatnonzero(parents == index).tolist())
        ring = _join_holes(contours[index][:, 0], holes, raster)
        # Both ends stay, so that the closing edge is short, unlike that of an open line.
        is_corner = np.ones(len(ring), bool)
        is_corner[1:-1] = np.diff(ring, 2, axis=0).any(axis=1)
        corners = ring[is_corner] + origin
        yield np.pad(corners, ((0, max(0, 3 - len(corners))), (0, 0)), "edge")


def encode_labelme(
    cracks: Mapping[int, Array], size: Size, image_path: str, metadata: MaskMetadata
) -> bytes:
    """`cracks` is from `split_by_crack`, and `image_path` is relative to the LabelMe file."""
    shapes = [
        {
            "label": CLASS_NAME,
            "points": polygon.tolist(),
            "group_id": number or None,
            "shape_type": "polygon",
            "flags": {},
        }
        for number, points in cracks.items()
        for polygon in _trace_polygons(points)
    ]
    document = {
        "version": LABELME_VERSION,
        "flags": {},
        "shapes": shapes,
        "imagePath": image_path,
        "imageData": None,
        "imageHeight": size[1],
        "imageWidth": size[0],
        CHUNK_KEYWORD: asdict(metadata),
    }
    return json.dumps(document, separators=(",", ":")).encode()


def _encode_rle(points: Array, size: Size) -> Record:
    """Count the runs from the pixels' indices, so that the time does not depend on `size`."""
    width, height = size
    indices = np.sort(points @ (height, 1))
    is_break = np.diff(indices) > 1
    starts, stops = indices[np.r_[True, is_break]], indices[np.r_[is_break, True]] + 1
    edges = np.unique(np.r_[starts, stops, width * height])
    counts = np.diff(edges, prepend=0).tolist()
    rle = coco.frPyObjects({"size": [height, width], "counts": counts}, height, width)
    return {"size": [height, width], "counts": rle["counts"].decode()}


def build_coco_image(
    cracks: Mapping[int, Array], size: Size, image_path: str, metadata: MaskMetadata
) -> CocoImage:
    """The arguments are as in `encode_labelme`."""
    annotations = [
        {
            "category_id": 1,
            "segmentation": _encode_rle(points, size),
            "area": len(points),
            "bbox": [*points.min(axis=0).tolist(), *(np.ptp(points, axis=0) + 1).tolist()],
            "iscrowd": 0,
            "number": number or None,
        }
        for number, points in cracks.items()
    ]
    image = {"file_name": image_path, "width": size[0], "height": size[1]}
    return CocoImage(image | {CHUNK_KEYWORD: asdict(metadata)}, annotations)


def encode_coco(images: Iterable[CocoImage]) -> bytes:
    image_records, annotations = [], list[Record]()
    for image_id, (image, records) in enumerate(images, 1):
        image_records.append({"id": image_id} | image)
        for record in records:
            annotations.append({"id": len(annotations) + 1, "image_id": image_id} | record)
    document = {
        "info": {"description": "Cracks from crackseg inspect"},
        "licenses": [],
        "categories": [{"id": 1, "name": CLASS_NAME, "supercategory": "defect"}],
        "images": image_records,
        "annotations": annotations,
    }
    return json.dumps(document).encode()
