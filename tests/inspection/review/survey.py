"""Images of straight dark lines, with a stand-in for the model that detects exactly those."""

import json
from pathlib import Path

import cv2
import numpy as np
import torch

from crackseg import Model
from crackseg.inference.backends.pytorch import TorchBackend
from crackseg.inference.model_info import ModelInfo
from crackseg.inspection import inspect_images
from tests.helpers import save_image

HEIGHT, WIDTH = 200, 260
# Start, end and thickness, widest first, so that they are cracks 1 to 3. Crack 3 ends on crack 1.
LINES = ((20, 40), (240, 40), 9), ((20, 170), (110, 170), 6), ((180, 40), (180, 185), 3)
FAINT_LINE = (20, 110), (140, 110)  # the stand-in misses it


class DarknessNet(torch.nn.Module):
    def forward(self, images):
        return (0.3 - images.mean(1, keepdim=True)) * 60


def create_model(threshold=0.5):
    info = ModelInfo({"class_path": "DarknessNet"}, threshold, {})
    return Model(TorchBackend(DarknessNet(), info, "cpu"), pyramid=False)


def render_wall(seed=0):
    canvas = np.full((HEIGHT, WIDTH), 170, np.uint8)
    cv2.line(canvas, *FAINT_LINE, 105, 3)
    for start, end, thickness in LINES:
        cv2.line(canvas, start, end, 30, thickness)
    noise = np.random.default_rng(seed).normal(0, 2, canvas.shape)
    return (cv2.GaussianBlur(canvas, (0, 0), 0.8) + noise).round().astype(np.uint8)


def save_walls(*names):
    for seed, name in enumerate(names):
        save_image(Path(f"in/{name}").absolute(), render_wall(seed))


def run_inspect(output_directory="out", **options):
    """Return the first image's result. Without `masks`, the stand-in runs."""
    options = options if "masks" in options else {"model": create_model()} | options
    report = inspect_images("in", output_directory, **options)
    assert not report.failures
    return report.images[0]


def build_entry(result, rejected=(), **fields):
    entry = {"photo": result.name, "image_sha256": result.image_sha256}
    cracks = [{"number": number, "decision": "rejected"} for number in rejected]
    return entry | {"run_sha256": result.run_sha256, "cracks": cracks} | fields


def save_review(*entries, path="review.json"):
    Path(path).write_text(json.dumps({"format_version": 1, "photos": entries}))
    return path


def get_sizes(result):
    return {
        number: (round(crack.length_px, 6), crack.area_px2, crack.max_width_px)
        for number, crack in result.numbered_cracks.items()
    }


def edit_json(path, edit):
    document = json.loads(Path(path).read_text())
    edit(document)
    Path(path).write_text(json.dumps(document, indent=2))


def trace_faint_line(path="out/labelme/wall.json", points=FAINT_LINE, shape_type="linestrip"):
    shape = {"label": "crack", "points": points, "shape_type": shape_type}
    edit_json(path, lambda document: document["shapes"].append(shape))
