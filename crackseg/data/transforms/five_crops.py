"""The fusion paper's protocol: corner and center crops, filtered by their crack pixel count."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np

from crackseg.data.samples import Sample
from crackseg.errors import require
from crackseg.io.images import Mask, RGBImage

Window = tuple[slice, slice]


def _crop_and_rotate(
    sample: Sample, window: Window, rotation_count: int, column_step: int
) -> tuple[RGBImage, Mask]:
    image, mask = (
        np.rot90(array[window][:, ::column_step], rotation_count)
        for array in sample.load_inpainted()
    )
    return np.ascontiguousarray(image), np.ascontiguousarray(mask)


@dataclass
class FiveCrops:
    """Train on, validate on and also score the four corners and the center of each image.

    Args:
        size: The side length of these crops. A smaller crop_size trains on random windows of them.
        min_crack_pixels: Crops with fewer are dropped, also from the test.
        mirror: Train on each crop's mirror image too, besides its four 90-degree rotations.
    """

    size: int = 256
    min_crack_pixels: int = 1000
    mirror: bool = False

    def __post_init__(self) -> None:
        require(self.size >= 1, f"Expected data.five_crops.size >= 1, got {self.size}.")

    def select_windows(self, mask: Mask) -> list[Window]:
        """Return the windows with enough crack pixels, clipped to the (H, W) `mask`."""
        bottom, right = (max(0, side - self.size) for side in mask.shape)
        corners = [*product((0, bottom), (0, right)), (bottom // 2, right // 2)]
        windows = [np.s_[top : top + self.size, left : left + self.size] for top, left in corners]
        return [w for w in windows if np.count_nonzero(mask[w]) >= self.min_crack_pixels]

    def create_training_crops(self, samples: Sequence[Sample]) -> list[Sample]:
        orientations = list(product(range(4), (1, -1) if self.mirror else (1,)))
        return [
            Sample(
                sample.name, sample.source, partial(_crop_and_rotate, sample, window, *orientation)
            )
            for sample in samples
            for window in self.select_windows(sample.load_arrays()[1])
            for orientation in orientations
        ]
