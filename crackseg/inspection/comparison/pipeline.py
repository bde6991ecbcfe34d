"""The `compare` command: inspect the later survey, and compare each image with its earlier one."""

import logging
import re
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from crackseg.errors import InputError, format_truncated_list, require
from crackseg.inference.predictor import Model
from crackseg.inspection.comparison.changes import describe_absent_crack, iterate_changes
from crackseg.inspection.comparison.earlier_survey import EarlierCracks, EarlierSurvey
from crackseg.inspection.comparison.identity import match_cracks
from crackseg.inspection.comparison.registration import register_images
from crackseg.inspection.comparison.results import Comparison, CrackChange, ImageComparison
from crackseg.inspection.comparison.writers import DOCUMENT_RENDERERS
from crackseg.inspection.options import InspectionOptions
from crackseg.inspection.page.image_files import FULL_SIZE_QUALITY, encode_page_jpeg
from crackseg.inspection.pipeline import Inspection, MeasuredImage, open_inspection
from crackseg.inspection.report_directory import COMPARISON_NAME, PAGE_NAME
from crackseg.inspection.results import ImageResult
from crackseg.io.files import StrPath
from crackseg.io.images import DecodedImage, Mask
from crackseg.io.inputs import InputImage
from crackseg.measure import Calibration
from crackseg.measure.blas import limit_blas_threads
from crackseg.measure.geometry import Array

logger = logging.getLogger(__name__)

MAX_SILENT_SCALE_DIFFERENCE = 0.05
UNSEEN_COLOR = 34, 39, 45  # of the registered image, where the earlier one has no pixels


def _convert_to_gray(decoded: DecodedImage) -> tuple[Array, Mask]:
    gray = cv2.cvtColor(decoded.pixels, cv2.COLOR_RGB2GRAY)
    return gray, np.ones(gray.shape, bool) if decoded.valid_mask is None else decoded.valid_mask


def _describe_uncompared(
    name: str, cause: str, has_failed: bool = False, image: ImageResult | None = None
) -> ImageComparison:
    cracks = sorted(image.numbered_cracks.items()) if image else []
    changes = [CrackChange(number=n, cause=cause, centreline_px=c.centreline_px) for n, c in cracks]
    changes = changes or [CrackChange(number=None, cause=cause)]
    return ImageComparison(name, changes, cause, has_failed, image)


def _stage_uncompared(
    inspection: Inspection, measured: MeasuredImage, cause: str, earlier: EarlierCracks | None
) -> ImageComparison:
    """Give the cracks numbers that `earlier` has not used. It is None without an earlier image."""
    first_number = earlier.last_number + 1 if earlier else 1
    numbers = range(first_number, first_number + len(measured.schedule.cracks))
    result = inspection.stage_image(measured, numbers)
    result = replace(result, last_number=numbers.stop - 1)
    return _describe_uncompared(result.name, cause, earlier is not None, result)


@limit_blas_threads()
def _compare_image(
    inspection: Inspection, survey: EarlierSurvey, image: InputImage
) -> ImageComparison:
    if not (partner := survey.partners.get(image)):
        measured = inspection.measure_image(image)
        return _stage_uncompared(inspection, measured, "no earlier image has its name", None)
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(survey.trace_image, partner)
        measured, job = inspection.measure_image(image), inspection.job
    try:
        before, calibration, traces = future.result()
    except InputError as error:
        cause = f"the earlier image {error}".replace(str(partner.path), partner.relative_path)
        earlier = survey.find_cracks(partner, [], None)
        return _stage_uncompared(inspection, measured, cause.rstrip("."), earlier)
    assert measured.traced.decoded  # orthomosaics have been refused
    before_gray, before_mask = _convert_to_gray(before)
    after_gray, after_mask = _convert_to_gray(measured.traced.decoded)
    try:
        registration = register_images(before_gray, after_gray, (before_mask, after_mask))
    except InputError as error:
        earlier = survey.find_cracks(partner, traces, calibration)
        return _stage_uncompared(inspection, measured, f"not registered, since {error}", earlier)

    if measured.calibration and not calibration:
        calibration = Calibration.from_scale(measured.calibration.mm_per_px / registration.scale)
    earlier = survey.find_cracks(partner, traces, calibration)
    lines = {n: registration.map_lines(lines) for n, lines in earlier.centerlines.items()}
    lineage = match_cracks(lines, measured.schedule.cracks, earlier.last_number)
    result = inspection.stage_image(measured, lineage.numbers)
    result = replace(result, last_number=max(result.last_number, earlier.last_number))

    warped, overlap = registration.warp_before(before.pixels, before_mask, registration.size)
    grays = cv2.cvtColor(warped, cv2.COLOR_RGB2GRAY), after_gray
    warped[~overlap] = UNSEEN_COLOR
    job.write(image, "registered", encode_page_jpeg(warped, FULL_SIZE_QUALITY))
    overlap &= after_mask
    for region in result.review.excluded_regions if result.review else []:
        cv2.fillPoly(overlap.view(np.uint8), [np.rint(region).astype(np.int32)], 0)
    changes = list(
        iterate_changes(grays, overlap, result.numbered_cracks, lines, lineage, result.calibration)
    )
    absent = lines.keys() - {*lineage.numbers, *lineage.merged_into} - earlier.dismissed_numbers
    changes += [describe_absent_crack(number, lines[number], overlap) for number in absent]
    return ImageComparison(
        result.name,
        sorted(changes, key=lambda change: change.number or 0),
        image=result,
        before_name=partner.relative_path,
        scale_ratio=registration.scale,
        layer_names=tuple(job.get_output_name(image, kind) for kind in ("registered", "full_size")),
    )


def _validate_paths(before: Path, after: Path, directory: Path, report: Path | None) -> None:
    for path in (before, after):
        require(path.exists(), f"There is no {path}. Check the path.")
    require(
        before.is_dir() == after.is_dir(),
        f"Expected two images or two directories, got {before} and {after}.",
    )
    require(
        after.resolve() not in before.resolve().parents,
        f"{before} is inside {after}, so its images would also be later ones. Move it out.",
    )
    is_inspection = (directory / PAGE_NAME).exists() and not (directory / COMPARISON_NAME).exists()
    require(
        not is_inspection and not (report and report.resolve() == directory.resolve()),
        f"{directory} holds an earlier report, which is kept. Pass another --out.",
    )


def _warn_of_scale(images: Iterable[ImageComparison]) -> None:
    ratios = [
        f"{image.name} ({1 / image.scale_ratio:.2f} times)"
        for image in images
        if image.scale_ratio and abs(image.scale_ratio - 1) > MAX_SILENT_SCALE_DIFFERENCE
    ]
    if ratios:
        logger.warning(
            "--mm_per_px is taken as the scale of the later images. A pixel of the earlier ones "
            "has another size in %s.",
            format_truncated_list(ratios),
        )


def compare_images(
    before: StrPath,
    after: StrPath,
    output_directory: StrPath,
    model: Model | StrPath | None = None,
    *,
    before_report: StrPath | None = None,
    **options: Any,
) -> Comparison:
    """Report how cracks have changed. A pair that cannot be compared is listed in `failures`.

    Args:
        before: The earlier image, or a directory of them.
        after: The later image, or a directory whose images have the names of the earlier ones.
        output_directory: Receives the report of `after`, changes.csv, changes.json, changes.html
            and registered/.
        model: As for `inspect_images`.
        before_report: The output directory of an inspection of `before`, or of the comparison in
            which it was the later survey. It gives the earlier cracks and their numbers.
        **options: Those of `inspect_images`. Scales, masks and the review describe `after`.

    Raises:
        InputError: An argument is invalid, or the comparison would replace a protected file or the
            earlier results of a pair that has now failed. `output_directory` is unchanged.
    """
    before, after, directory = (Path(p).expanduser() for p in (before, after, output_directory))
    report_directory = Path(before_report).expanduser() if before_report else None
    _validate_paths(before, after, directory, report_directory)
    validated = InspectionOptions(model=model, **options)
    extras = ["registered"], [*DOCUMENT_RENDERERS]
    with open_inspection(after, directory, validated, *extras) as inspection:
        survey, job = EarlierSurvey(before, report_directory, inspection), inspection.job
        results = job.run(lambda image: _compare_image(inspection, survey, image))
        lost = [
            f"{result.name}: {result.cause}"
            for image, result in results.items()
            if result.has_failed and job.get_output_name(image, "registered") in job.existing_names
        ]
        require(
            not lost,
            f"{format_truncated_list(lost, '; ')}. The earlier comparison in {directory} is "
            "unchanged. Correct the input, or pass another --out.",
        )
        report = inspection.build_report(one.image for one in results.values() if one.image)
        if survey.uses_shipped_weights:
            report = replace(report, uses_shipped_weights=True)
        images = [*results.values()]
        for name, _, message in report.failures:
            cause = re.sub(f"^{re.escape(name)} ", "the later image ", message).rstrip(".")
            images.append(_describe_uncompared(name, cause, has_failed=True))
        for image in survey.unpaired:
            images.append(_describe_uncompared(image.relative_path, "no later image has its name"))
        comparison = Comparison(images, report)
        documents = {name: render(comparison) for name, render in DOCUMENT_RENDERERS.items()}
        inspection.report_directory.commit_report(report, documents)
    if validated.mm_per_px:
        _warn_of_scale(images)
    return comparison
