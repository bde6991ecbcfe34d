"""A model's scores on the held-out groups of its corpus, and on surfaces outside the corpus."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import cv2
import numpy as np
from skimage.morphology import disk, skeletonize

from crackseg import Model
from crackseg.data.download import get_dataset_directory
from crackseg.data.mix.sources import Source, list_samples
from crackseg.data.samples import folder_samples
from crackseg.system import count_usable_cores
from crackseg.training.experiment import Experiment

TOLERANCE_PX = 4
MAX_FALSE_PIXELS = 50
# The parts of mixed_surfaces that the corpus lacks, by the prefix of their file names.
UNSEEN_PREFIXES = ("GAPS384", "Eugen_Muller")


def list_unseen_sets():
    """Yield the name, label kind and samples of each set that shares no source with the corpus."""
    root = get_dataset_directory("", None)
    if (directory := root / "cracksc").is_dir():
        yield "cracksc", "centerline", folder_samples(directory / "image", directory / "label", str)
    if (directory := root / "mixed_surfaces").is_dir():
        samples = folder_samples(directory / "images", directory / "masks", str)
        for prefix in UNSEEN_PREFIXES:
            yield prefix, "loose", [sample for sample in samples if sample.name.startswith(prefix)]
    if (directory := root / "ccic_sample/Negative").is_dir():
        yield "ccic", "crack_free", list_samples(Source(labels="crack_free"), directory)


def list_held_out_sets():
    """Yield the same for each labelled source's validation images, with their original masks."""
    experiment = Experiment(["hairline_mix_long"])
    experiment.load_data("validate")
    data = experiment.datamodule
    names = set(data.get_split_names()["val"])
    for name, source in data.sources.items():
        if not source.has_exact_labels:
            samples = folder_samples(data.root / name / "images", data.root / name / "masks", str)
            yield name, source.labels, [s for s in samples if f"{name}/{s.name}" in names]
        else:
            samples = data.splits["val"]
            yield name, source.labels, [s for s in samples if s.name.startswith(f"{name}/")]


def count_pixels(mask, label):
    """Return (area, skeleton length, matched skeleton length) of each mask, and their overlap."""
    counts = []
    for own, other in ((mask, label), (label, mask)):
        skeleton = skeletonize(own)
        is_matched = skeleton & (cv2.dilate(other.astype(np.uint8), disk(TOLERANCE_PX)) > 0)
        counts += [own.sum(), skeleton.sum(), is_matched.sum()]
    return [*counts, (mask & label).sum()]


def summarize_counts(counts, kind):
    """Return the scores of one set, from the `count_pixels` row of each image."""
    if kind == "crack_free":
        return {
            "images with false positives": sum(int(row[0] > MAX_FALSE_PIXELS) for row in counts)
        }
    area, length, matched, label_area, label_length, recalled, overlap = np.sum(counts, axis=0)
    precision, recall = matched / max(1, length), recalled / label_length
    scores = {
        "centerline precision": precision,
        "centerline recall": recall,
        "centerline f1": 2 * precision * recall / max(1e-9, precision + recall),
        "mask width": area / max(1, length),
        "label width": label_area / label_length,
        **({"f1": 2 * overlap / (area + label_area)} if kind == "tight" else {}),
    }
    return {key: round(float(value), 4) for key, value in scores.items()}


def score_sample(model, sample):
    image, label = sample.load_arrays()
    return count_pixels(model.segment(image).mask, label)


def run(options):
    model = Model(options.model, "cpu", thread_count=count_usable_cores())
    tables = {"unseen surfaces": list_unseen_sets(), "held-out groups": list_held_out_sets()}
    with ThreadPoolExecutor(count_usable_cores()) as pool:
        return {
            title: [
                {"set": name, "labels": kind, "images": len(samples)}
                | summarize_counts(list(pool.map(partial(score_sample, model), samples)), kind)
                for name, kind, samples in sets
            ]
            for title, sets in tables.items()
        }
