"""The raster stages of an inspection for an image that fits into memory."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from crackseg.errors import require
from crackseg.inference.predictor import Model
from crackseg.inference.segmentation import Segmentation
from crackseg.inference.writers import encode_mask, write_segmentation_images
from crackseg.inspection.external_masks import ExternalMasks
from crackseg.io.image_job import ImageJob
from crackseg.io.images import DecodedImage, Mask, RGBImage, Size, get_size
from crackseg.io.inpainting import inpaint
from crackseg.io.inputs import InputImage
from crackseg.measure import Trace, locate_specks, refine_mask, trace_cracks
from crackseg.measure.geometry import Array

EXCLUDED_COLOR = np.array([190, 205, 230], np.uint8)


class TracedImage(NamedTuple):
    traces: list[Trace]
    size: Size
    background: RGBImage  # the decoded pixels, or the thumbnail of a mosaic
    speck_points: Array | None  # (N, 2), or None if no model ran
    is_predicted: bool  # whether the mask is a model's, and nobody has edited it
    mask_path: Path | None = None  # of a mosaic, a scratch file with its mask before the review
    # These are None for a mosaic.
    excluded_mask: Mask | None = None  # the marker's paper and the horizon, if there are any
    decoded: DecodedImage | None = None  # as it was measured, with `excluded_mask` as nodata
    mask: Mask | None = None  # before the review


def compute_refined_mask(segmentation: Segmentation) -> Mask:
    return refine_mask(
        segmentation.mask, segmentation.logits, segmentation.photo, segmentation.valid_mask
    )


def require_valid_pixels(image: InputImage, has_valid_pixels: bool) -> None:
    require(
        has_valid_pixels,
        f"{image.path} has only transparent or nodata pixels, or shows only the marker's paper. "
        "Remove it, or save it as opaque.",
    )


def exclude_pixels(decoded: DecodedImage, is_excluded: Mask | None) -> DecodedImage:
    """Return the image with the excluded pixels as nodata."""
    if is_excluded is None:
        return decoded
    valid_mask = ~is_excluded & (True if decoded.valid_mask is None else decoded.valid_mask)
    return DecodedImage(inpaint(decoded.pixels, valid_mask), valid_mask)


def trace_image(
    image: InputImage,
    decoded: DecodedImage,
    is_excluded: Mask | None,
    source: Model | ExternalMasks,
    job: ImageJob,
) -> TracedImage:
    """Stage the mask and trace it. Excluded pixels count as nodata."""
    background, size = decoded.pixels, get_size(decoded.pixels)
    decoded = exclude_pixels(decoded, is_excluded)
    require_valid_pixels(image, decoded.valid_mask is None or bool(decoded.valid_mask.any()))
    if isinstance(source, Model):
        segmentation = source.segment(decoded)
        mask, logits = compute_refined_mask(segmentation), segmentation.logits
        write_segmentation_images(segmentation, image, job, mask)
        speck_points, is_predicted = locate_specks(segmentation.mask, mask), True
    else:
        mask = source.restore_removed_pixels(image, source.read_mask(image, size))
        logits, speck_points, is_predicted = None, None, source.is_predicted(image)
        if source.is_copied(image, job):
            job.write(image, "masks", encode_mask(mask, image.sha256, is_predicted))
    traces = trace_cracks(mask, decoded.pixels, decoded.valid_mask, logits)
    return TracedImage(
        traces, size, background, speck_points, is_predicted, None, is_excluded, decoded, mask
    )
