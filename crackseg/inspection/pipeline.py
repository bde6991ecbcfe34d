"""The `inspect` command: obtain each image's mask, measure it, and write the report."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from crackseg.data.annotations.options import AnnotationOptions
from crackseg.errors import InputError, format_count
from crackseg.inference.pipeline import load_model_for_job
from crackseg.inference.predictor import Model
from crackseg.inspection.camera import read_camera_metadata
from crackseg.inspection.external_masks import ExternalMasks
from crackseg.inspection.options import InspectionOptions
from crackseg.inspection.page.image_files import write_image_files
from crackseg.inspection.report_directory import ReportDirectory
from crackseg.inspection.results import ImageFailure, ImageResult, InspectionReport
from crackseg.inspection.review.application import apply_review
from crackseg.inspection.review.files import AnnotationFiles
from crackseg.inspection.review.history import ReviewHistory, ReviewMismatchError
from crackseg.inspection.review.records import ReportRecord
from crackseg.inspection.scale_sources import ScaleSources
from crackseg.inspection.tracing import TracedImage, trace_image
from crackseg.inspection.weights import has_shipped_weights
from crackseg.io.files import StrPath
from crackseg.io.image_job import ImageJob
from crackseg.io.images import load_image
from crackseg.io.inputs import InputImage
from crackseg.io.lock import lock_output_directory
from crackseg.io.transaction import OutputTransaction
from crackseg.measure import Calibration, CrackSchedule, assemble_cracks


class MeasuredImage(NamedTuple):
    """An image's cracks before they are numbered and reviewed."""

    image: InputImage
    traced: TracedImage
    calibration: Calibration | None
    schedule: CrackSchedule


def _describe_original_model(record: ReportRecord) -> str | None:
    is_external = record.masks_from == ExternalMasks.description
    return record.predicted_by if is_external else record.masks_from


class Inspection:
    """The steps of `inspect_images`. `open_inspection` creates it, and validates the inputs."""

    def __init__(
        self,
        inputs: StrPath | Iterable[StrPath],
        transaction: OutputTransaction,
        options: InspectionOptions,
        extra_kinds: Sequence[str] = (),
        extra_names: Sequence[str] = (),
    ) -> None:
        self.transaction, self.options = transaction, options
        masks = Path(options.masks).expanduser() if options.masks else None
        is_in_place = masks and masks.resolve() == (transaction.path / "masks").resolve()
        kinds = ["previews", "full_size", *extra_kinds, *([] if is_in_place else ["masks"])]
        self.job = job = ImageJob(inputs, transaction, kinds, [masks] if masks else [])
        reading = AnnotationOptions(options.crack, options.line_width_px)
        self.external_masks = ExternalMasks(masks, job, reading) if masks else None
        self.report_directory = ReportDirectory(job, transaction, self.external_masks, extra_names)
        self.report_directory.require_replaceable()
        if self.external_masks and not options.accept_edited_photos:
            self.external_masks.require_matching_images(job.readable_images)
        self._history = ReviewHistory(job, options, self.external_masks)
        self._annotation_files = AnnotationFiles(job, transaction, self.external_masks)
        table_path = Path(options.scales).expanduser() if options.scales else None
        self.scale_sources = ScaleSources(job, options.mm_per_px, table_path, options.marker_mm)
        self.limit = options.create_limit(self.scale_sources.has_scale)
        self._sources = {image: self._select_source(image) for image in job.readable_images}

    @cached_property
    def model(self) -> Model:
        """Loaded on first use, which must not be in a worker thread."""
        options = self.options
        arguments = options.device, options.threshold, options.net_class, options.batched
        return load_model_for_job(self.job, options.model, *arguments)

    def _select_source(self, image: InputImage) -> Model | ExternalMasks:
        masks = self.external_masks
        has_mask = masks and (image in masks.paths or not self.options.segment_missing)
        return masks if masks and has_mask else self.model

    def measure_image(self, image: InputImage) -> MeasuredImage:
        """Calibrate an image, obtain and stage its mask, and measure it."""
        source, options = self._sources[image], self.options
        if image.mosaic_size:
            from crackseg.inspection.mosaic import trace_mosaic  # loads GDAL

            calibration = self.scale_sources.calibrate_mosaic(image, image.mosaic_size)
            traced = trace_mosaic(image, source, self.job)
        else:
            decoded = load_image(image.path)
            calibration, is_excluded = self.scale_sources.calibrate_image(image, decoded.pixels)
            traced = trace_image(image, decoded, is_excluded, source, self.job)
        min_lengths = options.min_length_px, options.min_length_mm
        schedule = assemble_cracks(traced.traces, calibration, *min_lengths)
        return MeasuredImage(image, traced, calibration, schedule)

    def stage_image(
        self, measured: MeasuredImage, numbers: Sequence[int] | None = None
    ) -> ImageResult:
        """Number the cracks, apply the review, and stage the image's files.

        Args:
            measured: From `measure_image`.
            numbers: A distinct number for each of `measured.schedule.cracks`. By default they
                count from 1, or are those of the report that the masks come from.
        """
        (image, traced, calibration, schedule), masks = measured, self.external_masks
        run = self._history.number_cracks(image, schedule.cracks, numbers)
        has_metadata = self.options.metadata and not image.mosaic_size
        result = ImageResult(
            image.relative_path,
            traced.size,
            calibration,
            schedule,
            (masks and masks.get_output_name(image)) or self.job.get_output_name(image, "masks"),
            self.job.get_output_name(image, "previews"),
            read_camera_metadata(image.path) if has_metadata else {},
            None if traced.speck_points is None else len(traced.speck_points),
            image_sha256=image.sha256,
            review_mask_name=self.job.get_output_name(image, "reviewed") if run.review else None,
            **run._asdict(),
        )
        cracks, options = result.numbered_cracks, self.options
        result = apply_review(result, traced.traces, options.min_length_px, options.min_length_mm)
        result = self._history.restore_confidences(image, result)
        self._annotation_files.stage_image(image, traced, cracks, result)
        write_image_files(self.job, image, traced, result, self.limit)
        return result

    def _list_failures(self) -> list[ImageFailure]:
        """Redact local paths from the error messages, because reports are shared."""
        failures, masks = [], self.external_masks
        replacements = (masks and masks.directory, "masks"), (self.transaction.path, ".")
        for image, message in self.job.failures.items():
            redacted = message.replace(str(image.path), image.relative_path)
            for directory, replacement in replacements:
                if directory and directory.parts:
                    redacted = redacted.replace(f"{directory}/", f"{replacement}/")
            failures.append(ImageFailure(image.relative_path, message, redacted))
        return sorted(failures)

    def build_report(self, results: Iterable[ImageResult]) -> InspectionReport:
        """Collect the results of `stage_image`, and stage the COCO file."""
        options, masks = self.options, self.external_masks
        self.job.log_skipped()
        predicted_count = sum(source is not masks for source in self._sources.values())
        description = (masks or self.model).description
        if masks and predicted_count:
            count = format_count(predicted_count, "image")
            description += f", and for {count} {self.model.description}"
        origin = masks.report if masks else None
        has_shipped_model = bool(predicted_count) and has_shipped_weights(self.model)
        report = InspectionReport(
            list(results),
            self._list_failures(),
            sorted(self.job.skipped, key=lambda file: file.relative_path),
            self.limit,
            description,
            options.min_length_px,
            options.min_length_mm,
            title=options.title,
            site=options.site,
            inspector=options.inspector,
            uses_shipped_weights=has_shipped_model or bool(origin and origin.has_shipped_weights),
            predicted_by=_describe_original_model(origin) if origin else None,
            measured_edits=masks.list_measured_edits() if masks else [],
        )
        self._annotation_files.stage_report(report)
        return report


@contextmanager
def open_inspection(
    inputs: StrPath | Iterable[StrPath],
    output_directory: StrPath,
    options: InspectionOptions,
    *extras: Sequence[str],
) -> Iterator[Inspection]:
    """Lock `output_directory`, which stays unchanged until the report is committed.

    `extras` are the caller's own kinds of image files, and then its own documents.
    """
    directory = Path(output_directory).expanduser()
    with lock_output_directory(directory), tempfile.TemporaryFile(dir=directory) as spool:
        try:
            yield Inspection(inputs, OutputTransaction(directory, spool), options, *extras)
        except ReviewMismatchError as error:
            raise InputError(str(error)) from error


def inspect_images(
    inputs: StrPath | Iterable[StrPath],
    output_directory: StrPath,
    model: Model | StrPath | None = None,
    **options: Any,
) -> InspectionReport:
    """Measure the cracks in images and write a report. A failed image is listed in `failures`.

    Args:
        inputs: Image files, and directories to search recursively.
        output_directory: Receives report.html and the other files of docs/outputs.md.
        model: A loaded Model, a run directory, a model file or an ONNX file. None selects the
            shipped model.
        **options: The other fields of `InspectionOptions`, such as `mm_per_px` and `review`.

    Raises:
        InputError: An argument is invalid, or the report would replace a protected file or the
            earlier results of an image that has now failed. `output_directory` is unchanged.
    """
    validated = InspectionOptions(model=model, **options)
    with open_inspection(inputs, output_directory, validated) as inspection:
        results = inspection.job.run(
            lambda image: inspection.stage_image(inspection.measure_image(image))
        )
        report = inspection.build_report(results.values())
        inspection.report_directory.commit_report(report)
    return report
