"""Parsers of LabelMe, COCO and YOLO files."""

import json
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import Any

from crackseg.data.annotations.class_tables import ClassTable
from crackseg.data.annotations.rasterization import Annotation, Shape
from crackseg.data.annotations.text import create_encoding_error, read_text
from crackseg.errors import InputError, require
from crackseg.io.mask_metadata import CHUNK_KEYWORD, MaskMetadata

# The image path that a file states, and that image's annotation.
Entry = tuple[PureWindowsPath | None, Annotation]


def _parse_size(record: dict[str, Any], width_key: str, height_key: str) -> tuple[int, int] | None:
    return (int(record[width_key]), int(record[height_key])) if record.get(width_key) else None


def _parse_metadata(record: dict[str, Any]) -> MaskMetadata | None:
    return MaskMetadata(**record[CHUNK_KEYWORD]) if record.get(CHUNK_KEYWORD) else None


def _parse_labelme(content: dict[str, Any]) -> Entry:
    shapes = [
        Shape(
            f"shape {number}",
            (str(shape["label"]),),
            shape.get("shape_type") or "polygon",
            shape["points"],
            shape.get("mask"),
        )
        for number, shape in enumerate(content["shapes"], 1)
    ]
    image_path = content.get("imagePath")
    size = _parse_size(content, "imageWidth", "imageHeight")
    annotation = Annotation("labelme", size, shapes, metadata=_parse_metadata(content))
    return PureWindowsPath(image_path) if image_path else None, annotation


def _parse_coco_shapes(record: dict[str, Any], names: dict[str, str]) -> Iterator[Shape]:
    category_id, outlines = str(record["category_id"]), record.get("segmentation")
    identity = f"annotation {record.get('id')}", (names.get(category_id, category_id), category_id)
    if not outlines:
        yield Shape(*identity, "box with an empty segmentation")
    elif isinstance(outlines, dict):
        yield Shape(*identity, "rle", content=outlines)
    else:
        for outline in outlines if isinstance(outlines[0], list) else [outlines]:
            yield Shape(*identity, "polygon", outline)


def _parse_coco(content: dict[str, Any], path: Path) -> list[Entry]:
    categories = content.get("categories", [])
    names = {str(category["id"]): str(category["name"]) for category in categories}
    # Roboflow lists the project's name as a category, and as the supercategory of the real ones.
    parent_names = {str(category.get("supercategory")) for category in categories}
    declared_classes = frozenset(
        str(category["name"])
        for category in categories
        if category["name"] not in parent_names or category.get("supercategory") != "none"
    )
    entries: dict[str, Entry] = {
        str(image["id"]): (
            PureWindowsPath(image["file_name"]),
            Annotation(
                "coco",
                _parse_size(image, "width", "height"),
                [],
                declared_classes,
                _parse_metadata(image),
            ),
        )
        for image in content["images"]
    }
    require(
        len(entries) == len(content["images"]), f"{path} repeats an image's id. Export it again."
    )
    for record in content["annotations"]:
        image_id = str(record["image_id"])
        require(image_id in entries, f"{path} has no image with id={image_id}. Export it again.")
        entries[image_id][1].shapes.extend(_parse_coco_shapes(record, names))
    return list(entries.values())


def read_json_labels(path: Path, encoding: str | None) -> list[Entry]:
    """Return an empty list if the file is neither LabelMe nor COCO."""
    try:
        content = json.loads(read_text(path, encoding) if encoding else path.read_bytes())
        keys = content.keys() if isinstance(content, dict) else set()
        if "shapes" in keys:
            return [_parse_labelme(content)]
        return _parse_coco(content, path) if keys >= {"images", "annotations"} else []
    except UnicodeDecodeError as error:
        raise create_encoding_error(path, encoding) from error
    except (
        ValueError,
        TypeError,
        KeyError,
        AttributeError,
        OverflowError,
        RecursionError,
    ) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path} cannot be read ({cause}). Export it again.") from error


def read_yolo(path: Path, class_table: ClassTable, encoding: str | None) -> Annotation:
    annotation = Annotation("yolo", None, [], frozenset(class_table.values()))
    for line_number, line in enumerate(read_text(path, encoding).splitlines(), 1):
        try:
            values = [float(token) for token in line.split()]
        except ValueError as error:
            raise InputError(
                f"{path}, line {line_number}, must contain space-separated numbers ({error}). "
                "Export it again."
            ) from error
        if values:
            class_index, kind = f"{values[0]:g}", "box" if len(values) == 5 else "polygon"
            names = class_table.get(class_index, class_index), class_index
            annotation.shapes.append(Shape(f"line {line_number}", names, kind, values[1:]))
    return annotation
