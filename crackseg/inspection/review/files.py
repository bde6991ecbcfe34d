"""The files of a report that hold its masks after the review: masks, labels and annotations."""

import logging
import os
import posixpath
import zlib
from collections.abc import Mapping

from crackseg.data.annotations.reports import COCO_NAME, find_unmeasured_edits
from crackseg.data.annotations.review_labels import mark_restored_pixels, read_review_labels
from crackseg.errors import format_truncated_list
from crackseg.inference.writers import MAX_JPEG_SIDE_PX, encode_image, encode_mask
from crackseg.inspection.external_masks import ExternalMasks
from crackseg.inspection.results import ImageResult, InspectionReport
from crackseg.inspection.review.formats import (
    CocoImage,
    build_coco_image,
    encode_coco,
    encode_labelme,
    split_by_crack,
)
from crackseg.inspection.review.labels import ReviewLabeler
from crackseg.inspection.review.ownership import CenterlineIndex
from crackseg.inspection.tracing import TracedImage
from crackseg.io.image_job import ImageJob
from crackseg.io.inputs import InputImage
from crackseg.io.mask_metadata import MaskMetadata, compute_mask_sha256
from crackseg.io.transaction import OutputTransaction
from crackseg.measure import Crack

logger = logging.getLogger(__name__)


class AnnotationFiles:
    """Stages those files. One that the user has edited or put there is kept."""

    def __init__(
        self, job: ImageJob, transaction: OutputTransaction, masks: ExternalMasks | None
    ) -> None:
        self._job, self._outputs, self._masks = job, transaction, masks
        self._coco_images: dict[str, CocoImage] = {}
        self._kept_names: list[str] = []

    def _claim_name(self, name: str) -> bool:
        """Return whether `name` may be written, and otherwise record it as kept."""
        if os.path.lexists(self._outputs.path / name) and self._outputs.is_edited(name):
            self._kept_names.append(name)
            return False
        return True

    def stage_image(
        self,
        image: InputImage,
        traced: TracedImage,
        cracks: Mapping[int, Crack],
        result: ImageResult,
    ) -> None:
        """`cracks` are those before the review, and `result` is after it."""
        job, mask = self._job, traced.mask
        labeler = ReviewLabeler(result.review, cracks) if result.review else None
        is_staged = job.get_output_name(image, "masks") in self._outputs.staged
        is_mask_writable = is_staged or job.is_requested(image, "masks")
        previous_path = self._masks.find_retained_review_mask(image) if self._masks else None
        if mask is None or traced.decoded is None:
            if labeler:
                from crackseg.inspection.mosaic import stage_reviewed_mosaic  # loads GDAL

                stage_reviewed_mosaic(image, traced, labeler, job, is_mask_writable, previous_path)
            return
        if labeler:
            labels, mask = labeler.label_pixels(
                mask, traced.decoded.valid_mask, traced.is_predicted
            )
            if previous_path:
                mark_restored_pixels(labels, read_review_labels(previous_path))
            job.write(image, "reviewed", encode_image(labels, "png", compress_type=zlib.Z_RLE))
            if is_mask_writable:
                job.write(image, "masks", encode_mask(mask, image.sha256, traced.is_predicted))
        if max(traced.size) > MAX_JPEG_SIDE_PX:  # there is no image to refer to
            return
        pixels = CenterlineIndex.from_cracks(result.numbered_cracks).assign_pixels(mask)
        arguments = split_by_crack(pixels), traced.size
        metadata = MaskMetadata(image.sha256, compute_mask_sha256(mask), traced.is_predicted)
        image_name, name = (job.get_output_name(image, kind) for kind in ("full_size", "labelme"))
        self._coco_images[result.name] = build_coco_image(*arguments, image_name, metadata)
        if self._claim_name(name):
            image_path = posixpath.join(*[".."] * name.count("/"), image_name)
            job.write(image, "labelme", encode_labelme(*arguments, image_path, metadata))

    def stage_report(self, report: InspectionReport) -> None:
        """Stage the COCO file, and warn of edits that `report` does not contain."""
        images = [
            record for image in report.images if (record := self._coco_images.get(image.name))
        ]
        if (images or COCO_NAME in self._outputs.manifest) and self._claim_name(COCO_NAME):
            self._outputs.write(COCO_NAME, encode_coco(images))
        if paths := find_unmeasured_edits(self._outputs, self._kept_names, report.measured_edits):
            logger.warning(
                "The edits in %s are kept, but were not measured. Pass --masks %s.",
                format_truncated_list(paths),
                self._outputs.path / paths[0].relative_to(self._outputs.path).parts[0],
            )
