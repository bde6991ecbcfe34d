"""The raster stages of an inspection for an orthomosaic: one pass for its mask, one to trace it."""

import math
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from scipy.special import logit

from crackseg.data.annotations.masks import require_one_foreground_value, threshold_by_brightness
from crackseg.data.annotations.review_labels import find_removed_pixels, mark_restored_pixels
from crackseg.errors import require
from crackseg.inference.mosaic import MosaicOutputs, segment_mosaic
from crackseg.inference.predictor import Model
from crackseg.inspection.external_masks import ExternalMasks
from crackseg.inspection.page.previews import LONG_SIDE_PX
from crackseg.inspection.review.labels import ReviewLabeler
from crackseg.inspection.tracing import (
    EXCLUDED_COLOR,
    TracedImage,
    compute_refined_mask,
    require_valid_pixels,
)
from crackseg.io.geotiff import Mosaic, Region, Window, open_mosaic
from crackseg.io.image_job import ImageJob
from crackseg.io.images import DecodedImage, Mask, RGBImage, get_size, require_size
from crackseg.io.inputs import InputImage
from crackseg.io.readers.dispatch import read_geotiff_header
from crackseg.measure import Trace, locate_specks, trace_cracks
from crackseg.measure.cracks import MAX_CRACK_FRACTION

MAX_MISALIGNMENT_PX = 0.5


def _create_mask_reader(mask_file: Mosaic, mosaic: Mosaic) -> Callable[[Region], Mask]:
    """Return a reader for a georeferenced binary mask, which must be on the grid of `mosaic`."""
    (size, transform, _), path = mosaic.georeference, mask_file.path
    require_size(mosaic.path, path, mask_file.georeference.size, size)
    corners = np.array([(0, size[0], 0), (0, 0, size[1])])
    mapped = ~transform @ mask_file.georeference.transform @ tuple(corners)
    require(
        np.abs(mapped - corners).max() <= MAX_MISALIGNMENT_PX,
        f"{path} has another geotransform than {mosaic.path}. Export it on the same grid.",
    )
    foreground_values: set[str | None] = set()

    def read_mask(region: Region) -> Mask:
        raster = mask_file.read_raster(region)
        values = raster.samples if raster.palette is None else raster.convert_to_rgb(None)
        label = threshold_by_brightness(values if values.shape[2] > 1 else values[..., 0], path)
        foreground_values.add(label.foreground_value)
        require_one_foreground_value((path, value) for value in foreground_values)
        return label.mask

    return read_mask


def _copy_external_mask(
    mosaic: Mosaic, image: InputImage, masks: ExternalMasks, job: ImageJob
) -> MosaicOutputs:
    path = masks.get_path(image)
    with ExitStack() as stack:
        if not (masks.annotations or masks.crack) and read_geotiff_header(path):
            mask_file = stack.enter_context(open_mosaic(path, job.outputs))
            read_mask = _create_mask_reader(mask_file, mosaic)
        else:  # telling cracks from other values takes the whole mask
            read_mask = masks.read_mask(image, mosaic.georeference.size).__getitem__
        labels_path = masks.find_review_mask(image)
        labels = labels_path and stack.enter_context(open_mosaic(labels_path, job.outputs))

        def render_window(window: Window, _: DecodedImage) -> tuple[Mask, dict[str, Any]]:
            mask = read_mask(window.region)
            if labels:
                mask = mask | find_removed_pixels(labels.read_samples(window.region)[..., 0])
            return mask, {}

        outputs = MosaicOutputs(mosaic, image, job, [], render_window)
    require(
        outputs.crack_fraction <= MAX_CRACK_FRACTION,
        f"{path} is {outputs.crack_fraction:.0%} crack. If it is inverted, pass --crack dark.",
    )
    return outputs


def _draw_core(thumbnail: RGBImage, zoom: float, window: Window, decoded: DecodedImage) -> None:
    rows, columns = (slice(int(s.start * zoom), int(np.ceil(s.stop * zoom))) for s in window.core)
    target, pixels = thumbnail[rows, columns], decoded.pixels[window.inner]
    if decoded.valid_mask is not None:
        pixels = np.where(decoded.valid_mask[window.inner][..., None], pixels, EXCLUDED_COLOR)
    target[:] = cv2.resize(pixels, get_size(target), interpolation=cv2.INTER_AREA)


def _trace_windows(
    mosaic: Mosaic,
    paths: dict[str, Path],
    job: ImageJob,
    threshold: float | None,
    is_predicted: bool,
) -> TracedImage:
    """`threshold` is the model's, or None for an external mask."""
    size = mosaic.georeference.size
    zoom = min(1, 2 * LONG_SIDE_PX / max(size))
    width, height = (math.ceil(zoom * side) for side in size)
    thumbnail = np.full((height, width, 3), EXCLUDED_COLOR)
    logit_table = logit(np.arange(256, dtype=np.float32).clip(0.25, 254.75) / 255)
    speck_points = [np.empty((0, 2))]
    with ExitStack() as stack:
        layers = {
            kind: stack.enter_context(open_mosaic(path, job.outputs))
            for kind, path in paths.items()
        }

        def trace_window(window: Window, decoded: DecodedImage) -> list[Trace]:
            _draw_core(thumbnail, zoom, window, decoded)
            mask, logits = layers["masks"].read_samples(window.region)[..., 0] > 0, None
            origin, (rows, columns) = (window.region[1].start, window.region[0].start), window.core
            core = columns.start, rows.start, columns.stop, rows.stop
            if threshold is not None:
                levels = layers["probabilities"].read_samples(window.region)[..., 0]
                points = locate_specks(levels >= 255 * threshold, mask) + origin
                speck_points.append(points[((core[:2] <= points) & (points < core[2:])).all(1)])
                logits = logit_table[levels] if mask.any() else None
            if not mask.any():
                return []
            return trace_cracks(mask, decoded.pixels, decoded.valid_mask, logits, origin, core)

        traces = [trace for traces in mosaic.map_windows(trace_window) for trace in traces]
    specks = None if threshold is None else np.vstack(speck_points)
    return TracedImage(traces, size, thumbnail, specks, is_predicted, paths["masks"])


def trace_mosaic(image: InputImage, source: Model | ExternalMasks, job: ImageJob) -> TracedImage:
    """Stage the mask and trace it. All windows read the finished mask, so their cuts agree."""
    with open_mosaic(image.path, job.outputs) as mosaic:
        if isinstance(source, Model):
            outputs = segment_mosaic(
                source, mosaic, image, job, compute_refined_mask, ["probabilities"]
            )
        else:
            outputs = _copy_external_mask(mosaic, image, source, job)
        require_valid_pixels(image, outputs.valid_count > 0)
        threshold = source.threshold if isinstance(source, Model) else None
        is_predicted = isinstance(source, Model) or source.is_predicted(image)
        traced = _trace_windows(mosaic, outputs.paths, job, threshold, is_predicted)
    if isinstance(source, Model) or source.is_copied(image, job):
        outputs.write_files(is_predicted)
    return traced


def stage_reviewed_mosaic(
    image: InputImage,
    traced: TracedImage,
    labeler: ReviewLabeler,
    job: ImageJob,
    is_mask_writable: bool,
    previous_path: Path | None,
) -> None:
    """Stage the labels of a review, and the mask without what the review has removed.

    `previous_path` is from `ExternalMasks.find_retained_review_mask`.
    """
    assert traced.mask_path
    with (
        open_mosaic(image.path, job.outputs) as mosaic,
        open_mosaic(traced.mask_path, job.outputs) as mask_file,
        open_mosaic(previous_path, job.outputs) if previous_path else nullcontext() as previous,
    ):

        def render_window(window: Window, decoded: DecodedImage) -> tuple[Mask, dict[str, Any]]:
            mask = mask_file.read_samples(window.region)[..., 0] > 0
            origin = window.region[1].start, window.region[0].start
            labels, mask = labeler.label_pixels(
                mask, decoded.valid_mask, traced.is_predicted, origin
            )
            if previous:
                mark_restored_pixels(labels, previous.read_samples(window.region)[..., 0])
            return mask, {"reviewed": labels}

        outputs = MosaicOutputs(mosaic, image, job, ["reviewed"], render_window)
    job.write(image, "reviewed", outputs.paths.pop("reviewed"))
    if is_mask_writable:
        outputs.write_files(traced.is_predicted)
