"""Encoding of a segmentation as image files."""

import io
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from crackseg.errors import require
from crackseg.inference.segmentation import Segmentation
from crackseg.io.image_job import ImageJob
from crackseg.io.images import Mask
from crackseg.io.inputs import InputImage
from crackseg.io.mask_metadata import MaskMetadata, compute_mask_sha256

MAX_JPEG_SIDE_PX = 65500


def encode_image(pixels: NDArray[np.uint8], image_format: str, **options: Any) -> bytes:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, image_format, **options)
    return file.getvalue()


def encode_mask(mask: Mask, image_sha256: str, predicted: bool = True) -> bytes:
    """Return a PNG file with values 0 and 255, and a MaskMetadata chunk."""
    png_info = MaskMetadata(image_sha256, compute_mask_sha256(mask), predicted).to_png_info()
    pixels = mask.view(np.uint8) * np.uint8(255)
    # Run-length encoding is both the fastest and the smallest zlib strategy for masks.
    return encode_image(pixels, "png", compress_type=zlib.Z_RLE, pnginfo=png_info)


def write_segmentation_images(
    segmentation: Segmentation, image: InputImage, job: ImageJob, mask: Mask
) -> None:
    """Write `mask`, and the probability map and overlay if `job` requests them."""
    job.write(image, "masks", encode_mask(mask, image.sha256))
    if job.is_requested(image, "probabilities"):
        pixels = segmentation.quantize_probabilities()
        job.write(image, "probabilities", encode_image(pixels, "png", compress_type=zlib.Z_RLE))
    if job.is_requested(image, "overlays"):
        require(
            max(segmentation.mask.shape) <= MAX_JPEG_SIDE_PX,
            f"{image.path} has its mask, but exceeds the {MAX_JPEG_SIDE_PX} px of a JPEG overlay. "
            "Omit --overlays.",
        )
        job.write(image, "overlays", encode_image(segmentation.overlay(), "jpeg", quality=90))
