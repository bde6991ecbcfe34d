"""`crackseg segment` and `Model.segment`, end to end."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from benchmarks.networks import INPUT_SHAPE, create_backend
from benchmarks.timing import time_command, time_function, time_python
from crackseg import Model
from crackseg.data import DeepCrack
from crackseg.io.images import read_image

COLD_START_SCRIPT = "import crackseg, sys; crackseg.Model(device='cpu').segment(sys.argv[1]).mask"
MOSAIC_SHAPES = {"12 MP": (3000, 4000), "100 MP": (8660, 11548)}


def get_deepcrack_directory():
    """Return DeepCrack's root directory, after downloading the dataset if it is missing."""
    data = DeepCrack()
    data.prepare_data()
    return data.root.resolve()


def make_mosaic(directory, height, width):
    """Tile the 544x384 JPEG files in `directory` into one RGB image of the given size."""
    images = map(read_image, sorted(directory.glob("*.jpg")))
    tiles = [image for image in images if image.shape[:2] == (384, 544)]
    row_count, column_count = -(-height // 384), -(-width // 544)
    grid = np.stack([tiles[index % len(tiles)] for index in range(row_count * column_count)])
    grid = grid.reshape(row_count, column_count, 384, 544, 3).swapaxes(1, 2)
    return np.ascontiguousarray(grid.reshape(row_count * 384, -1, 3)[:height, :width])


def _time_segment_command(source, repeat_count):
    usages = []
    for _ in range(repeat_count):
        with tempfile.TemporaryDirectory() as directory:
            usages.append(time_command("segment", source, "--device=cpu", "--out", directory))
    return min(usages)


def _time_unet_forward():
    """Return the seconds per image with PyTorch's defaults, as in smp's examples."""
    net = create_backend("resunet34").net.to(memory_format=torch.contiguous_format)
    with torch.inference_mode():
        return time_function(partial(net, torch.rand(INPUT_SHAPE)), 15)


def run(options):
    image_directory = get_deepcrack_directory() / "test_img"
    paths, model = sorted(image_directory.glob("*.jpg")), Model(device="cpu")
    with tempfile.TemporaryDirectory() as directory:
        mosaics = {name: Path(directory, f"{name}.jpg") for name in MOSAIC_SHAPES}
        for name, shape in MOSAIC_SHAPES.items():
            Image.fromarray(make_mosaic(image_directory, *shape)).save(mosaics[name], quality=92)
        usages = {
            f"segment, {len(paths)} DeepCrack images": _time_segment_command(image_directory, 3),
            "segment, one image": _time_segment_command(paths[0], 5),
            "segment, 12 MP": _time_segment_command(mosaics["12 MP"], 3),
            "segment, 100 MP": _time_segment_command(mosaics["100 MP"], 1),
            "Model.segment from a cold start, one image": min(
                time_python("-c", COLD_START_SCRIPT, paths[0]) for _ in range(3)
            ),
        }
        rows = [{"case": case, **usage.to_row()} for case, usage in usages.items()]
        for name, path in (("one image", paths[0]), ("12 MP", mosaics["12 MP"])):
            seconds = time_function(lambda path=path: model.segment(path).mask, 3)
            rows.append(
                {"case": f"Model.segment once loaded, {name}", "seconds": round(seconds, 3)}
            )
    unet_seconds = round(len(paths) * _time_unet_forward(), 1)
    rows[0]["times as fast as U-Net"] = round(unet_seconds / rows[0]["seconds"], 1)
    rows.append({"case": f"ResU-Net34, {len(paths)} forward passes", "seconds": unet_seconds})
    return {"segmenting": rows}
