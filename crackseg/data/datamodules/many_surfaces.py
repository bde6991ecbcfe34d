"""DeepCrack, Crack500 and the crack-free images of CCIC as one dataset."""

from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from crackseg.data.datamodules.base import CrackData, Splits
from crackseg.data.datamodules.ccic import CCIC
from crackseg.data.datamodules.crack500 import Crack500
from crackseg.data.datamodules.deepcrack import DeepCrack
from crackseg.data.samples import Sample
from crackseg.data.splits import hold_out
from crackseg.errors import require
from crackseg.io.images import Mask, RGBImage

CCIC_IMAGE_SIZE = 227


def _read_with_empty_mask(sample: Sample) -> tuple[RGBImage, Mask]:
    image, _ = sample.load_arrays()
    return image, np.zeros(image.shape[:2], np.bool_)


class ManySurfaces(CrackData):
    """The training images of DeepCrack and Crack500, and crack-free ones of CCIC.

    It validates on DeepCrack's and Crack500's validation images, and tests on DeepCrack's.

    Args:
        deepcrack_repeats: How often an epoch repeats each DeepCrack image, as Crack500 has more.
        sound_photos: The number of CCIC's crack-free images to use.
    """

    def __init__(self, deepcrack_repeats: int = 7, sound_photos: int = 600, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require(
            deepcrack_repeats >= 1 and sound_photos >= 0,
            "Expected data.deepcrack_repeats >= 1 and data.sound_photos >= 0, "
            f"got {deepcrack_repeats} and {sound_photos}.",
        )
        require(
            self.five_crops is None, "ManySurfaces does not support data.five_crops. Remove it."
        )
        self.deepcrack_repeats, self.sound_photos = deepcrack_repeats, sound_photos
        self.datasets = DeepCrack(), Crack500(), CCIC(crop_size=CCIC_IMAGE_SIZE)

    def prepare_data(self) -> None:
        for dataset in self.datasets:
            dataset.prepare_data()

    def parts(self) -> Splits:
        deepcrack, crack500, ccic = (dataset.parts() for dataset in self.datasets)
        self.is_public = all(dataset.is_public for dataset in self.datasets)
        self.title = " + ".join(dataset.title for dataset in self.datasets)
        train, val = hold_out(deepcrack["train"], self.val_fraction, self.split_seed)
        self.repeated_names = {sample.name for sample in train}
        negatives = [
            replace(sample, load=partial(_read_with_empty_mask, sample))
            for sample in ccic["train"]
            if sample.name.startswith("Negative/")
        ]
        # Subsample Crack500 evenly, so that both datasets have equal weight in validation.
        crack500_val = crack500["val"][:: max(1, len(crack500["val"]) // max(1, len(val)))]
        return {
            "train": train + crack500["train"] + negatives[: self.sound_photos],
            "val": val and val + crack500_val,
            "test": deepcrack["test"],
        }

    @cached_property
    def training_samples(self) -> list[Sample]:
        samples = self.splits["train"]
        repeated = [sample for sample in samples if sample.name in self.repeated_names]
        return samples + repeated * (self.deepcrack_repeats - 1)
