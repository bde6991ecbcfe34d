"""Concrete Crack Images for Classification: 20,000 images with a crack and 20,000 without.

Özgenel, Mendeley Data, doi:10.17632/5y9wdsg2zt.2.
"""

from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from crackseg.data.crops import InfiniteDataset, ReorientedImageDataset
from crackseg.data.datamodules.base import Splits
from crackseg.data.datamodules.published import PublishedData
from crackseg.data.samples import Sample
from crackseg.data.splits import hold_out
from crackseg.errors import format_truncated_list, require
from crackseg.io.discovery import index_files_by_name
from crackseg.io.files import compute_sha256
from crackseg.io.images import Mask, RGBImage, read_image

CLASSES = {"Negative": False, "Positive": True}
DOWNLOAD_HINT = (
    "Get it from https://doi.org/10.17632/5y9wdsg2zt.2 and unpack it there, "
    "or set CRACKSEG_DATA to a directory that contains ccic/."
)


def _read_resized(path: Path, size: int, is_cracked: bool) -> tuple[RGBImage, Mask]:
    image = cv2.resize(read_image(path), (size, size), interpolation=cv2.INTER_AREA)
    return np.asarray(image, np.uint8), np.full((1, 1), is_cracked)


class CCIC(PublishedData):
    """Images in the directories Positive and Negative, each resized whole to `crop_size`.

    Args:
        test_fraction: The fraction of each class held out for the test. Copies stay in one split.
    """

    name = "CCIC"
    fingerprint = "0003ef5449e4577996bfad83e97b64232dd3a0488dd8f7382b71d02169ef56af"
    labels = "images"
    evaluation_batch_size = 32

    def __init__(self, *, test_fraction: float = 0.25, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require(0 < test_fraction < 1, f"Expected 0 < data.test_fraction < 1, got {test_fraction}.")
        require(
            self.five_crops is None,
            "data.five_crops needs masks, which CCIC lacks. Set it to null.",
        )
        self.test_fraction = test_fraction

    def _list_samples(self, directory: str) -> list[Sample]:
        read = partial(_read_resized, size=self.crop_size, is_cracked=CLASSES[directory])
        return [
            Sample(f"{directory}/{name}", compute_sha256(path), partial(read, path))
            for name, path in index_files_by_name(self.root / directory).items()
        ]

    def parts(self) -> Splits:
        self.require_entries(CLASSES, DOWNLOAD_HINT)
        negatives, positives = map(self._list_samples, CLASSES)
        negative_sources = {sample.source for sample in negatives}
        conflicts = [sample.name for sample in positives if sample.source in negative_sources]
        require(
            not conflicts,
            f"{format_truncated_list(conflicts)} are also in Negative. Keep one copy of each.",
        )
        self.verify_fingerprint(sample.source for sample in negatives + positives)
        splits: Splits = defaultdict(list)
        for samples in (negatives, positives):
            train, test = hold_out(samples, self.test_fraction, f"test {self.split_seed}")
            splits["train"] += train
            splits["test"] += test
        # Sorting by hash interleaves the classes, so that a limited test covers both.
        return {name: sorted(splits[name], key=lambda sample: sample.source) for name in splits}

    def create_train_dataset(self) -> InfiniteDataset:
        return ReorientedImageDataset(self.training_samples, self.seed)
