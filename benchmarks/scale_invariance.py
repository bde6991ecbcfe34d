"""F1 on DeepCrack's test images enlarged 1, 2, 4 and 8 times, with and without the pyramid."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import cv2
import numpy as np

from crackseg import Model
from crackseg.data import DeepCrack
from crackseg.system import count_usable_cores

SCALE_FACTORS = (1, 2, 4, 8)


def add_arguments(parser):
    parser.add_argument(
        "--image_step", type=int, default=1, metavar="N", help="score every Nth test image (1)"
    )


def upsample_pair(image, label, factor):
    """Enlarge the image bicubically, and the label bilinearly with a threshold of one half."""
    resize = partial(cv2.resize, dsize=None, fx=factor, fy=factor)
    return resize(image, interpolation=cv2.INTER_CUBIC), resize(label * np.uint8(255)) > 127


def _count_pixels(models, factor, sample):
    """Return the numerator and the denominator of F1 for each model."""
    image, label = upsample_pair(*sample.load_arrays(), factor)
    masks = (model.segment(image).mask for model in models)
    return [(2 * np.sum(mask & label), mask.sum() + label.sum()) for mask in masks]


def run(options):
    data = DeepCrack()
    data.prepare_data()
    samples = data.parts()["test"][:: options.image_step]
    models = {
        column: Model(options.model, "cpu", thread_count=count_usable_cores(), pyramid=pyramid)
        for column, pyramid in (("f1, single scale", False), ("f1, pyramid", True))
    }
    rows = []
    with ThreadPoolExecutor(count_usable_cores()) as pool:
        for factor in SCALE_FACTORS:
            counts = pool.map(partial(_count_pixels, models.values(), factor), samples)
            numerators, denominators = np.sum(list(counts), axis=0).T
            scores = dict(zip(models, (numerators / denominators).round(4).tolist(), strict=True))
            rows.append({"enlarged": factor, "images": len(samples), **scores})
    return {f"pooled F1 on {data.title} test": rows}
