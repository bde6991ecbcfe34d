"""The configuration of one source of a mix, and the listing of its samples."""

import math
import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np

from crackseg.data.annotations.options import AnnotationOptions
from crackseg.data.datamodules.crack500 import Crack500
from crackseg.data.datamodules.deepcrack import DeepCrack
from crackseg.data.mix.weak_labels import LabelKind
from crackseg.data.samples import Sample
from crackseg.data.validation.dataset import validate_dataset
from crackseg.data.validation.samples import validate_samples
from crackseg.errors import InputError, require
from crackseg.io.discovery import index_files_by_name
from crackseg.io.images import Mask, RGBImage, read_image

MIN_SCALE, MAX_SCALE = 0.05, 20


@dataclass
class Source:
    """One dataset of a mix.

    Args:
        root: Its directory, absolute or relative to the mix's root. By default, its name.
        labels: `tight` masks follow the crack's edges, `centerline` masks are 1 px lines, and
            `loose` masks are wider than the crack. `crack_free` and `unlabelled` sources are
            directories of images alone; only a teacher can supervise the latter.
        weight: Its relative frequency among the training crops.
        scale: The range of the log-uniform magnification of its crops.
        synthetic: The fraction of its crops that get generated cracks and distractors.
        layout: `folder` is whatever `crackseg check` reads. Only training splits are used.
        reading: How to interpret ambiguous labels, with `layout: folder`.
        group_pattern: A regular expression. Images in whose names it matches the same text stay
            in one split, as near-duplicates always do.
        top_fraction: The fraction of each image's rows that is used, from the top.
    """

    root: str | None = None
    labels: LabelKind = "tight"
    weight: float = 1.0
    scale: tuple[float, float] = (0.5, 2.0)
    synthetic: float = 0.0
    layout: Literal["folder", "DeepCrack", "Crack500"] = "folder"
    reading: AnnotationOptions = AnnotationOptions()  # noqa: RUF009 (frozen)
    group_pattern: str | None = None
    top_fraction: float = 1.0

    def __post_init__(self) -> None:
        require(0 < self.weight < math.inf, f"Expected weight > 0, got weight={self.weight}.")
        require(
            MIN_SCALE <= self.scale[0] <= self.scale[1] <= MAX_SCALE,
            f"Expected an ascending scale from {MIN_SCALE} to {MAX_SCALE}, got scale={self.scale}.",
        )
        require(
            0 <= self.synthetic <= self.has_exact_labels,
            "Expected synthetic from 0 to 1 for tight and crack_free labels and 0 otherwise, "
            f"got synthetic={self.synthetic} for labels={self.labels}.",
        )
        require(
            0 < self.top_fraction <= 1,
            f"Expected 0 < top_fraction <= 1, got top_fraction={self.top_fraction}.",
        )
        try:
            re.compile(self.group_pattern or "")
        except re.error as error:
            raise InputError(
                f"Expected a regular expression, got group_pattern={self.group_pattern!r} "
                f"({error})."
            ) from error

    @property
    def has_exact_labels(self) -> bool:
        return self.labels in ("tight", "crack_free")


def _read_without_mask(path: Path) -> tuple[RGBImage, Mask]:
    image = read_image(path)
    return image, np.zeros(image.shape[:2], np.bool_)


def download_source(source: Source, root: Path) -> None:
    """Download the dataset into `root` if it is absent and has a public URL."""
    if source.layout == "DeepCrack":
        DeepCrack(root=str(root)).prepare_data()


def list_samples(source: Source, root: Path) -> list[Sample]:
    """Return the training samples in `root`, validated as for any other datamodule."""
    if source.layout != "folder":
        dataset = DeepCrack if source.layout == "DeepCrack" else Crack500
        return validate_samples(dataset(root=str(root)).parts()["train"], max_cached_pixels=0)
    if source.labels in ("crack_free", "unlabelled"):
        paths = index_files_by_name(root)
        return [Sample(name, name, partial(_read_without_mask, paths[name])) for name in paths]
    report = validate_dataset(root, source.reading)
    report.require_valid()
    return [*report.splits["train"]]
