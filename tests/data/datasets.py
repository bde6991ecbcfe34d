"""Writers of small datasets in the directory d/, and readers of the result."""

import json
from pathlib import Path

import numpy as np

from crackseg.data import AnnotationOptions, validate_dataset
from crackseg.data.datamodules.generated import generate_sample
from tests.helpers import run_cli, save_image

WIDTH, HEIGHT = 120, 90
OUTLINE = np.array([[10, 20], [60, 30], [110, 25], [111, 29], [60, 35], [10, 24]])
POLYLINE = np.array([[10, 20], [30, 45], [50, 50], [70, 70], [90, 62], [110, 40]])
FORMATS = ["coco", "yolo", "labelme"]


def write_image(index, directory="d/images"):
    return save_image(Path(directory, f"{index}.png"), generate_sample(WIDTH, 1, index)[0][:HEIGHT])


def write_text(name, text, encoding="utf-8"):
    path = Path("d", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding)


def write_labelme(index, shapes, encoding="utf-8"):
    write_image(index)
    content = {"shapes": shapes, "imageWidth": WIDTH, "imageHeight": HEIGHT}
    write_text(f"images/{index}.json", json.dumps(content, ensure_ascii=False), encoding)


def write_dataset(label_format, polygons_by_image, classes=("crack",)):
    """All polygons have the last of `classes`."""
    class_index = len(classes) - 1
    images, annotations = [], []
    for index, polygons in enumerate(polygons_by_image):
        write_image(index)
        images.append({"id": index, "file_name": f"{index}.png", "width": WIDTH, "height": HEIGHT})
        annotations += [
            {"image_id": index, "category_id": class_index, "segmentation": [p.ravel().tolist()]}
            for p in polygons
        ]
        if label_format == "labelme":
            write_labelme(index, [{"label": classes[-1], "points": p.tolist()} for p in polygons])
        elif label_format == "yolo":
            rows = ([class_index, *(p / (WIDTH, HEIGHT)).round(6).ravel()] for p in polygons)
            write_text(f"labels/{index}.txt", "\n".join(" ".join(map(str, row)) for row in rows))
            write_text("data.yaml", json.dumps({"names": classes}))
    if label_format == "coco":
        categories = [{"id": index, "name": name} for index, name in enumerate(classes)]
        content = {"images": images, "annotations": annotations, "categories": categories}
        write_text("annotations.json", json.dumps(content))


def load_masks(**options):
    """Return the training targets of the dataset in d/, in the order of their paths."""
    report = validate_dataset(Path("d"), AnnotationOptions(**options))
    report.require_valid()
    return [sample.load()[1] for sample in report.samples]


def run_check(*options):
    return run_cli("check", "d", "--json", *options).json()


def create_mask(window):
    mask = np.zeros((HEIGHT, WIDTH), bool)
    mask[window] = True
    return mask
