"""The contact sheet of `crackseg check --sheet`."""

from itertools import batched
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from crackseg.data.validation.labels import LabeledImage
from crackseg.data.validation.report import ValidationReport
from crackseg.errors import require
from crackseg.io.files import StrPath
from crackseg.io.image_grid import GridCell, make_image_grid

COLUMN_COUNT, MAX_ROW_COUNT, THUMBNAIL_SIZE = 6, 6, 300


def _create_cell(sample: LabeledImage) -> GridCell:
    image, mask = sample.load()
    scale = THUMBNAIL_SIZE / max(sample.dimensions)
    size = [max(1, round(side * scale)) for side in sample.dimensions]
    thumbnail = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    is_crack = cv2.resize(mask * np.uint8(255), size, interpolation=cv2.INTER_AREA) > 0
    thumbnail[is_crack] = thumbnail[is_crack] * 0.6 + (100, 0, 0)
    caption = f"{sample.crack_fraction:.1%} {sample.name}"
    return Image.fromarray(thumbnail), caption if len(caption) < 32 else f"{caption[:29]}..."


def write_contact_sheet(report: ValidationReport, path: StrPath) -> None:
    """Write thumbnails of up to 36 of the report's samples, with their labels in red, to `path`.

    They are evenly spaced by crack fraction, since label errors concentrate at both extremes.
    """
    path = Path(path).expanduser()
    files = (file for s in report.samples for file in (s.pair.image_path, s.pair.label_path))
    require(
        path.parent.resolve() not in map(Path.resolve, {file.parent for file in files if file}),
        f"--sheet={path} is in an image or label directory. Choose another directory.",
    )
    samples = sorted(report.samples, key=lambda sample: -sample.crack_fraction)
    count = min(len(samples), COLUMN_COUNT * MAX_ROW_COUNT)
    cells = [_create_cell(samples[i]) for i in np.linspace(0, len(samples) - 1, count, dtype=int)]
    title = f"{count} of {len(samples)} images, with their labels in red"
    path.parent.mkdir(parents=True, exist_ok=True)
    make_image_grid(title, (), [*batched(cells, COLUMN_COUNT, strict=False)]).save(path)
