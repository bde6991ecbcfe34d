"""The `measure` function, which runs all stages on one image."""

import os
from pathlib import Path

import numpy as np

from crackseg.data.annotations.masks import read_label
from crackseg.data.annotations.options import AnnotationOptions
from crackseg.errors import require
from crackseg.io.files import StrPath
from crackseg.io.images import Mask, RGBImage
from crackseg.measure.assembly import assemble_cracks
from crackseg.measure.calibration import Calibration
from crackseg.measure.geometry import Array
from crackseg.measure.refinement import refine_mask
from crackseg.measure.results import Crack
from crackseg.measure.traces import trace_cracks

MAX_CRACK_FRACTION = 0.8  # a close-up can be mostly crack, but a mask with more is inverted


def read_crack_mask(path: Path, crack: str | None = None) -> Mask:
    """Read a mask file, whose crack classes `crack` selects as the option --crack does."""
    classes = AnnotationOptions(crack).crack_classes
    return read_label(path, classes, (MAX_CRACK_FRACTION, 1 - 1e-9)).mask


def _is_thresholded(mask: Mask, logits: Array, valid_mask: Mask | None) -> bool:
    """Return whether every valid crack pixel has a higher logit than every other valid pixel."""
    is_valid = True if valid_mask is None else valid_mask
    lowest = logits.min(where=mask & is_valid, initial=np.inf)
    return bool(lowest > logits.max(where=~mask & is_valid, initial=-np.inf))


def measure(
    mask: StrPath | Array,
    mm_per_px: float | Calibration | None = None,
    photo: RGBImage | None = None,
    min_length_px: float = 0,
    valid_mask: Mask | None = None,
    *,
    logits: Array | None = None,
    min_length_mm: float = 0,
) -> list[Crack]:
    """Measure the cracks in a mask. Without `photo` and `logits`, each component is one crack.

    Args:
        mask: A mask file, or a binary array of shape (height, width) that is nonzero on cracks.
        mm_per_px: The scale, which enables the values in millimeters.
        photo: The image, uint8 RGB of shape (height, width, 3). If given, widths are measured on
            its intensity instead of on the mask, and gaps that it shows as cracked are bridged.
        min_length_px: Shorter cracks are omitted.
        valid_mask: Bool of shape (height, width). False pixels count as outside the image.
        logits: The model's float32 output, which gives the confidence. A mask that is a threshold
            of it is first refined by `refine_mask`. A refined or edited one is measured as it is.
        min_length_mm: Shorter cracks are omitted. Requires a scale.

    Returns:
        The cracks, longest first.
    """
    calibration = mm_per_px
    if calibration is not None and not isinstance(calibration, Calibration):
        calibration = Calibration.from_scale(float(calibration))
    require(
        bool(calibration or not min_length_mm), f"min_length_mm={min_length_mm} requires mm_per_px."
    )
    if isinstance(mask, str | os.PathLike):
        mask = read_crack_mask(Path(mask).expanduser())
    mask = np.asarray(mask)
    require(
        mask.ndim == 2 and mask.size > 0,
        f"Expected a non-empty mask of shape (height, width), got {mask.shape}.",
    )
    foreground = mask != 0
    require(
        mask.dtype == np.bool_ or bool((mask[foreground] == mask.max()).all()),
        "mask has more than one nonzero value. Threshold it first.",
    )
    for name, array, dtype, shape in (
        ("photo", photo, "uint8", (*mask.shape, 3)),
        ("valid_mask", valid_mask, "bool", mask.shape),
        ("logits", logits, "float32", mask.shape),
    ):
        if array is not None:
            require(
                array.dtype == dtype and array.shape == shape,
                f"Expected {name} as {dtype} of shape {shape}, got {array.dtype} of {array.shape}.",
            )
    if logits is not None and _is_thresholded(foreground, logits, valid_mask):
        foreground = refine_mask(foreground, logits, photo, valid_mask)
    traces = trace_cracks(foreground, photo, valid_mask, logits)
    split_components = photo is not None or logits is not None
    schedule = assemble_cracks(traces, calibration, min_length_px, min_length_mm, split_components)
    return sorted(schedule.cracks, key=lambda crack: -(crack.get_size("length") or 0))
