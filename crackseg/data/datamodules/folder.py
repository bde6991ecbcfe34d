"""The datamodule of a user's own dataset directory."""

import logging
from typing import Any

from crackseg.data.annotations.options import AnnotationOptions, add_options_hint
from crackseg.data.datamodules.base import CrackData, Splits
from crackseg.data.download import get_dataset_directory
from crackseg.data.splits import hold_out
from crackseg.data.validation.dataset import validate_dataset
from crackseg.errors import require

logger = logging.getLogger(__name__)

MIN_TEST_IMAGES = 10


class Folder(CrackData):
    """Images with masks, or with LabelMe, COCO or YOLO files, as `crackseg check` reads them.

    Args:
        root: The dataset directory. By default, `name` in $CRACKSEG_DATA.
        name: The dataset's name in results.
        test_fraction: The fraction held out for the test if there is no test directory.
        reading: How to interpret ambiguous labels.
        most_held_out_pixels: Limits the time spent on scoring. If the test images would exceed
            this pixel count, test_fraction and val_fraction shrink alike, down to ten test images.
    """

    def __init__(
        self,
        root: str | None = None,
        name: str = "photos",
        test_fraction: float = 0.2,
        reading: AnnotationOptions = AnnotationOptions(),  # noqa: B008
        most_held_out_pixels: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        require(0 < test_fraction < 1, f"Expected 0 < data.test_fraction < 1, got {test_fraction}.")
        self.root, self.test_fraction = get_dataset_directory(name, root), test_fraction
        self.reading, self.most_held_out_pixels = reading, most_held_out_pixels
        self.title = f"own folder {name}"

    def parts(self) -> Splits:
        with add_options_hint("In `lightning fit`, an option --NAME is --data.reading.NAME."):
            report = validate_dataset(self.root, self.reading)
            report.require_valid()
        for note in report.notes:
            logger.warning("Note: %s", note)
        message = f"{self.root} has too few distinct images to train"
        require(not report.count_missing_sources(("test",)), f"{message} and test on. Add more.")
        require(
            not (self.val_fraction and report.count_missing_sources()),
            f"{message}, validate and test on. Add more, or pass --data.val_fraction=0.",
        )
        splits: Splits = {split: [*samples] for split, samples in report.splits.items()}
        if "test" not in splits:
            self._hold_out_test(splits)
        return splits

    def _hold_out_test(self, splits: Splits) -> None:
        train = splits["train"]
        pixel_count = self.test_fraction * sum(sample.pixel_count for sample in train)
        factor = (self.most_held_out_pixels or pixel_count) / pixel_count
        factor = min(1, max(factor, MIN_TEST_IMAGES / (self.test_fraction * len(train))))
        self.val_fraction *= factor
        min_kept_sources = 2 if self.val_fraction and "val" not in splits else 1
        splits["train"], splits["test"] = hold_out(
            train, self.test_fraction * factor, f"test {self.split_seed}", min_kept_sources
        )
