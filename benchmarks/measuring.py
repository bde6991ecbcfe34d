"""Speed of `measure` and `inspect`."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.ndimage import distance_transform_edt
from skimage.morphology import skeletonize

from benchmarks.segmenting import MOSAIC_SHAPES, get_deepcrack_directory, make_mosaic
from benchmarks.timing import time_command, time_function
from crackseg import Model
from crackseg.io.images import read_image
from crackseg.measure import measure


def add_arguments(parser):
    parser.add_argument(
        "--image", type=Path, action="append", default=[], help="an image to measure as well"
    )


def _time_image(name, image, model):
    result = model.segment(image)
    mask = result.mask
    functions = {
        "segment": partial(model.segment, image),
        "measure mask": partial(measure, mask),
        "measure with image": partial(measure, mask, photo=image, logits=result.logits),
        "skeletonize + EDT": lambda: distance_transform_edt(mask)[skeletonize(mask)],
    }
    seconds = {step: round(time_function(function, 1), 2) for step, function in functions.items()}
    crack_count = len(functions["measure with image"]())
    return {"image": name, "components": len(measure(mask)), "cracks": crack_count, **seconds}


def _time_synthetic_masks():
    for scale in (1, 10):
        y, x = np.ogrid[: 120 * scale, :3000]
        masks = {
            "isolated blobs": (y % 12 < 3) & (x % 30 < 4),
            "dense grid": ((y + x) % 40 < 4) | ((y - x) % 40 < 4),
        }
        for name, mask in masks.items():
            seconds = time_function(partial(measure, mask), 1)
            yield {"mask": name, "crack pixels": int(mask.sum()), "seconds": round(seconds, 2)}


def run(options):
    root, model = get_deepcrack_directory(), Model(device="cpu")
    mosaic = make_mosaic(root / "test_img", *MOSAIC_SHAPES["12 MP"])
    images = {"12 MP mosaic of DeepCrack": mosaic}
    images |= {f"camera image {n}": read_image(path) for n, path in enumerate(options.image, 1)}
    with tempfile.TemporaryDirectory() as directory:
        Image.fromarray(mosaic).save(mosaic_path := f"{directory}/mosaic.jpg", quality=92)
        commands = {
            "inspect, DeepCrack's test images": (
                "inspect",
                root / "test_img",
                "--out",
                f"{directory}/set",
            ),
            "inspect, 12 MP mosaic": ("inspect", mosaic_path, "--out", f"{directory}/large"),
            "measure, its mask": ("measure", f"{directory}/large/masks/mosaic.png"),
            "measure, a DeepCrack label": ("measure", min((root / "test_lab").glob("*.png"))),
        }
        command_rows = [
            {"command": name, **time_command(*arguments).to_row()}
            for name, arguments in commands.items()
        ]
    return {
        "seconds": [_time_image(name, image, model) for name, image in images.items()],
        "commands": command_rows,
        "scaling": list(_time_synthetic_masks()),
    }
