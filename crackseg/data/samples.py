"""The record of one labeled image, and the listing of samples from two directories."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from crackseg.data.annotations.options import AnnotationOptions
from crackseg.data.annotations.pairs import ImageLabelPair
from crackseg.data.annotations.predictions import require_reviewed_masks
from crackseg.data.transforms.scaling import scale_image
from crackseg.io.files import StrPath
from crackseg.io.images import Mask, RGBImage
from crackseg.io.inpainting import inpaint
from crackseg.io.matching import match_directories

CACHE_PIXELS = 2**29  # 2 GiB, at 4 bytes for an RGB pixel and its label


@dataclass(frozen=True)
class Sample:
    """A labeled image that is decoded on demand.

    Attributes:
        name: Identifies the sample in a run's `split.json`.
        source: Samples with equal sources, such as crops of one image, stay in one split.
        load: Returns the uint8 RGB image (H, W, 3) and the boolean mask (H, W). If pixels are
            ignored, the mask is a `numpy.ma.MaskedArray` that masks them.
        split: The split that the directory layout assigns, if any.
        cached: The result of `load`. This and the following fields are set by validation.
        pixel_count: H * W.
        image_sha256: The hash of the decoded image.
        mask_sha256: The hash of the decoded mask.
        ignored_count: The number of ignored pixels.
        negative_points: Flat indices on rejected cracks, where crops are placed as on cracks.
    """

    name: str
    source: str
    load: Callable[[], tuple[RGBImage, Mask]]
    split: str | None = None
    cached: tuple[RGBImage, Mask] | None = None
    pixel_count: int = 0
    image_sha256: str = ""
    mask_sha256: str = ""
    ignored_count: int = 0
    negative_points: Sequence[int] = ()

    def load_arrays(self) -> tuple[RGBImage, Mask]:
        """Return the image and the mask, from the cache if possible."""
        return self.cached or self.load()

    def load_inpainted(self) -> tuple[RGBImage, Mask]:
        """Likewise, for code that cannot ignore pixels: they are inpainted, and show no crack."""
        image, mask = self.load_arrays()
        if np.ma.is_masked(mask):
            return inpaint(image, ~np.ma.getmaskarray(mask)), np.ma.getdata(mask)
        return image, mask


def _load_scaled(sample: Sample, scale: float) -> tuple[RGBImage, Mask]:
    image, mask = sample.load_inpainted()
    return scale_image(image, scale), scale_image(mask * np.uint8(255), scale) >= 128


def scale_sample(sample: Sample, scale: float) -> Sample:
    """Return a copy of `sample` whose sides are multiplied by `scale` when it is loaded."""
    if scale == 1:
        return sample
    return Sample(f"{sample.name} x{scale:g}", sample.source, partial(_load_scaled, sample, scale))


def folder_samples(
    image_directory: StrPath,
    mask_directory: StrPath,
    source_of: Callable[[Path], str],
    reading: AnnotationOptions = AnnotationOptions(),  # noqa: B008
) -> list[Sample]:
    """Match images with masks by name. The datamodule validates their content in `setup`.

    Args:
        image_directory: Searched recursively.
        mask_directory: Has one mask for each image, in the same relative directory.
        source_of: Maps an image path to a key. Images with equal keys stay in one split.
        reading: `crack`, `orientation` and `accept_predictions` resolve ambiguous masks.
    """
    pairs = match_directories(Path(image_directory), Path(mask_directory))
    if not reading.accept_predictions:
        require_reviewed_masks([mask_path for _, mask_path in pairs.values()])
    return [
        Sample(name, source_of(image_path), ImageLabelPair(image_path, mask_path, reading))
        for name, (image_path, mask_path) in pairs.items()
    ]
