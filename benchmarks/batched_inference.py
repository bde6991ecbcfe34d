"""The shipped model in PyTorch: tile by tile against batched, and fp16 against fp32."""

from functools import partial

import numpy as np
import torch

from benchmarks.timing import time_function
from crackseg import Model
from crackseg.data import DeepCrack
from crackseg.inference.predictor import DEFAULT_WEIGHTS_PATH
from crackseg.inference.tiling import predict_tiled
from crackseg.training.hardware import describe_hardware

IMAGE_SHAPE, LARGE_SHAPE = (384, 544, 3), (3000, 4000, 3)
VARIANTS = {"default, fp32": None, "batched, fp32": "fp32", "batched, fp16": "fp16"}


def add_arguments(parser):
    parser.add_argument("--inference_repeats", type=int, default=9, help="timed calls per figure")


def _load_images():
    data = DeepCrack()
    data.prepare_data()
    data.setup("validate")
    return [sample.load_arrays()[0] for sample in data.splits["val"]]


def _predict_images(backend, images):
    """From uint8 images on the host to logits on the host, so the call synchronizes the device."""
    if hasattr(backend, "predict_images"):
        return backend.predict_images(images)
    return [predict_tiled(backend, image, backend.image_size) for image in images]


def _compare_masks(masks, expected_masks):
    differing = sum(np.count_nonzero(a != b) for a, b in zip(masks, expected_masks, strict=True))
    total = sum(np.count_nonzero(mask) for mask in (*masks, *expected_masks))
    return {"differing pixels": int(differing), "mask F1": round(float(1 - differing / total), 5)}


def run(options):
    images = _load_images()
    equal_images = [image for image in images if image.shape == IMAGE_SHAPE]
    large_image = np.tile(equal_images[0], (8, 8, 1))[: LARGE_SHAPE[0], : LARGE_SHAPE[1]].copy()
    measure_seconds = partial(time_function, repeat_count=options.inference_repeats)
    rows, expected_masks = [], None
    for name, precision in VARIANTS.items():
        model = Model(DEFAULT_WEIGHTS_PATH, batched=precision)
        masks = [model.segment(image).mask for image in images]
        expected_masks = expected_masks or masks
        predict = partial(_predict_images, model.backend)
        seconds = measure_seconds(partial(predict, equal_images))
        row = {"variant": name, "544x384 images a second": round(len(equal_images) / seconds, 1)}
        for column, function in (
            ("12 MP, ms", partial(predict, [large_image])),
            ("12 MP with the pyramid, ms", partial(model.segment, large_image)),
        ):
            row[column] = round(1000 * measure_seconds(function), 1)
        rows.append(row | _compare_masks(masks, expected_masks))
    device = describe_hardware(torch.device(model.backend.device))["device"]
    return {"device": [{"device": device, "validation images": len(images)}], "inference": rows}
