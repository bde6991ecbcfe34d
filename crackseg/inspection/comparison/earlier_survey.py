"""The earlier survey: its images, their pairing with the later ones, and their numbered cracks."""

import json
from contextlib import suppress
from pathlib import Path, PurePath
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from crackseg.errors import InputError, format_truncated_list, require
from crackseg.inspection.pipeline import Inspection
from crackseg.inspection.report_directory import COMPARISON_NAME
from crackseg.inspection.review.records import (
    CrackRecord,
    ImageRecord,
    match_entries,
    read_report_record,
)
from crackseg.inspection.scale_sources import ScaleSources
from crackseg.inspection.tracing import compute_refined_mask, exclude_pixels
from crackseg.inspection.weights import has_shipped_weights
from crackseg.io.images import DecodedImage, load_image
from crackseg.io.inputs import InputImage, find_input_images
from crackseg.io.matching import MatchKey, match_files
from crackseg.measure import Calibration, Trace, assemble_cracks, trace_cracks
from crackseg.measure.geometry import Array


class _ComparedImage(BaseModel):
    photo: str
    absent_cracks: list[CrackRecord]


class _ComparisonRecord(BaseModel):
    photos: list[_ComparedImage]


class EarlierImage(NamedTuple):
    """`traces` is empty if the earlier report has the cracks."""

    decoded: DecodedImage
    calibration: Calibration | None
    traces: list[Trace]


class EarlierCracks(NamedTuple):
    """The centerlines of one image's cracks by number, and the highest number ever used."""

    centerlines: dict[int, list[Array]]
    dismissed_numbers: set[int]  # rejected or excluded by a review
    last_number: int


def _read_absent_cracks(directory: Path) -> dict[str, list[CrackRecord]]:
    """Return the cracks of still earlier surveys that a comparison did not find, by image name."""
    if not (path := directory / COMPARISON_NAME).is_file():
        return {}
    try:
        record = _ComparisonRecord.model_validate(json.loads(path.read_bytes()))
    except ValueError as error:
        raise InputError(f"{path} is not as crackseg wrote it. Restore it.") from error
    return {image.photo: image.absent_cracks for image in record.photos}


class EarlierSurvey:
    """Validates the earlier images and their report, before any image is processed.

    Attributes:
        partners: The earlier image of each later one that has one.
        unpaired: The other earlier images.
        uses_shipped_weights: Whether these have found the earlier cracks.
    """

    def __init__(self, path: Path, report_directory: Path | None, inspection: Inspection) -> None:
        self._inspection, job = inspection, inspection.job
        images, skipped = find_input_images([path], inspection.transaction, job.inputs)
        job.skipped += skipped
        mosaics = [image.path for image in images + job.images if image.mosaic_size]
        require(
            not mosaics,
            f"compare does not support orthomosaics: {format_truncated_list(mosaics)}. Export the "
            "same region of both as PNG files, such as with gdal_translate -projwin.",
        )
        keys = [
            {image: MatchKey.from_relative_path(PurePath(image.relative_path)) for image in survey}
            for survey in (job.images, images)
        ]
        self.partners = (
            match_files(keys[0], keys[1]) if path.is_dir() else {job.images[0]: images[0]}
        )
        require(
            bool(self.partners),
            f"No image in {job.inputs[0]} has the name of one in {path}. Give each pair the same "
            "name and subdirectory, or pass two files.",
        )
        paired = {*self.partners.values()}
        self.unpaired = [image for image in images if image not in paired]
        # --mm_per_px and --scales describe the later images only.
        marker_mm = inspection.options.marker_mm
        self._marker_source = ScaleSources(job, None, None, marker_mm) if marker_mm else None
        self._records: dict[InputImage, ImageRecord] = {}
        if report_directory:
            self._read_report(report_directory)
        else:
            self.uses_shipped_weights = has_shipped_weights(inspection.model)

    def _read_report(self, directory: Path) -> None:
        record = read_report_record(directory)
        if not (record and record.photos):
            raise InputError(
                f"--before_report={directory} holds no report with image hashes. Pass the --out of "
                "this version's inspect or compare on the earlier images."
            )
        images = [*self.partners.values()]
        self._records = match_entries(record.photos, images)
        accepts_edits = self._inspection.options.accept_edited_photos
        unknown = [
            image.path
            for image in images
            if not (entry := self._records.get(image))
            or (entry.image_sha256 != image.sha256 and not accepts_edits)
        ]
        require(
            not unknown,
            f"--before_report={directory} is not a report of {format_truncated_list(unknown)}. "
            "Pass the report of the earlier images, or --accept_edited_photos if they were only "
            "retouched or tagged.",
        )
        self._absent_cracks = _read_absent_cracks(directory)
        self.uses_shipped_weights = record.has_shipped_weights

    def trace_image(self, image: InputImage) -> EarlierImage:
        """Decode and segment an earlier image. It needs no scale of its own."""
        decoded, calibration = load_image(image.path), None
        if self._marker_source:
            with suppress(InputError):  # without a marker, the registration gives the scale
                calibration, is_excluded = self._marker_source.calibrate_image(
                    image, decoded.pixels
                )
                decoded = exclude_pixels(decoded, is_excluded)
        if image in self._records:
            return EarlierImage(decoded, calibration, [])
        segmentation = self._inspection.model.segment(decoded)
        mask = compute_refined_mask(segmentation)
        traces = trace_cracks(mask, decoded.pixels, decoded.valid_mask, segmentation.logits)
        return EarlierImage(decoded, calibration, traces)

    def find_cracks(
        self, image: InputImage, traces: list[Trace], calibration: Calibration | None
    ) -> EarlierCracks:
        """Return the cracks of the earlier report, or else those that `inspect` would list."""
        if record := self._records.get(image):
            dismissed = record.rejected_cracks + record.excluded_cracks
            cracks = record.cracks + dismissed + self._absent_cracks.get(record.photo, [])
            lines = {crack.number: [*map(np.array, crack.centreline_px)] for crack in cracks}
            last_number = max([record.last_number, *lines])
            return EarlierCracks(lines, {crack.number for crack in dismissed}, last_number)
        options = self._inspection.options
        schedule = assemble_cracks(
            traces, calibration, options.min_length_px, options.min_length_mm
        )
        lines = {number: crack.centreline_px for number, crack in enumerate(schedule.cracks, 1)}
        return EarlierCracks(lines, set(), len(lines))
