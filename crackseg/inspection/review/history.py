"""Which crack numbers and which review an image gets, from --review and from earlier reports."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from crackseg.errors import InputError, format_count, format_truncated_list, require
from crackseg.inspection.external_masks import ExternalMasks
from crackseg.inspection.options import InspectionOptions
from crackseg.inspection.results import ImageResult
from crackseg.inspection.review.numbering import compute_run_sha256, match_numbers
from crackseg.inspection.review.records import match_entries, read_report_record
from crackseg.inspection.review.schema import ImageReview, Review, read_review
from crackseg.io.image_job import ImageJob
from crackseg.io.inputs import InputImage
from crackseg.measure import Crack

logger = logging.getLogger(__name__)

REVIEW_NAME = "review.json"


class ReviewMismatchError(Exception):
    """Stops the whole job, where an InputError would fail only one image."""


class NumberedRun(NamedTuple):
    """The fields of `ImageResult` that identify an image's cracks."""

    numbers: list[int]
    run_sha256: str
    earlier_runs: list[str]
    last_number: int
    review: ImageReview | None


class ReviewHistory:
    """Validates the reviews of all images of `job`, as far as that is possible before measuring.

    An image's review is its entry in `options.review`, or else the one that the output directory
    has applied, or else the one that the report behind `masks` has applied.
    """

    def __init__(
        self, job: ImageJob, options: InspectionOptions, masks: ExternalMasks | None
    ) -> None:
        self._directory, self._images = job.outputs.path, job.readable_images
        self._masks, self._accept_edited_photos = masks, options.accept_edited_photos
        record = (
            masks.report if masks and masks.is_own_export else read_report_record(self._directory)
        )
        records = record.photos if record else []
        self._replaced = match_entries(records, self._images)
        self._origins = masks.records if masks else {}

        review, self._review_name = options.review, "The review"
        if review is not None and not isinstance(review, Review):
            self._review_name = str(path := Path(review).expanduser())
            review = read_review(path)
        entries = review.photos if review else []
        self._given = match_entries(entries, self._images)
        self._require_given_images(entries)
        self._require_newest_review()

        # A failed image keeps the earlier report anyway.
        covered_names = {entry.photo for entry in entries}
        covered_names |= {record.photo for record in self._replaced.values()}
        covered_names |= {image.relative_path for image in job.failures}
        orphans = [
            record.photo
            for record in records
            if record.review and record.photo not in covered_names
        ]
        require(
            not orphans,
            f"{self._directory} holds decisions on {format_truncated_list(orphans)}, which is not "
            "in the input. Pass the review.json that has them as --review, or another --out.",
        )
        self._saved: dict[InputImage, ImageReview] = {}
        with suppress(InputError):  # the file is optional, and was not asked for
            saved = read_review(self._directory / REVIEW_NAME).photos
            self._saved = match_entries(
                [entry for entry in saved if not entry.is_empty], self._images
            )
        if review is None:
            self._log_implicit_reviews()
        self._log_removed_decisions()

    def _require_given_images(self, entries: Sequence[ImageReview]) -> None:
        used_names = {entry.photo for entry in self._given.values()}
        unused_names = [entry.photo for entry in entries if entry.photo not in used_names]
        unused = format_truncated_list(unused_names)
        require(
            bool(used_names or not entries),
            f"{self._review_name} was made for other images: {unused}. Pass those as the input, "
            "or the review of these images.",
        )
        changed = [
            image.path
            for image, entry in self._given.items()
            if entry.image_sha256 != image.sha256 and not self._accept_edited_photos
        ]
        require(
            not changed,
            f"{self._review_name} was made for another image than {format_truncated_list(changed)}."
            " Pass the review of these images, or --accept_edited_photos if they were only "
            "retouched or tagged.",
        )
        if unused:
            logger.warning("Ignoring the review of images that are not in the input: %s.", unused)

    def _list_applied_reviews(self, image: InputImage) -> list[ImageReview]:
        records = self._replaced.get(image), self._origins.get(image)
        return [record.review for record in records if record and record.review]

    def _require_newest_review(self) -> None:
        """A browser numbers its downloads, so review.json is often the oldest of them."""
        names = [
            image.relative_path
            for image, review in self._given.items()
            if (record := self._replaced.get(image))
            and record.review
            and review.is_superseded_by(record.review)
        ]
        require(
            not names,
            f"{self._review_name} is older than the decisions that {self._directory} holds on "
            f"{format_truncated_list(names)}. Pass the newest download, such as 'review (1).json'. "
            "To return to this one, load it in report.html and save it again.",
        )

    def _log_implicit_reviews(self) -> None:
        """Say which decisions a run without --review keeps, and which it leaves out."""
        applied = {image: self._list_applied_reviews(image) for image in self._images}
        if count := sum(map(bool, applied.values())):
            logger.info("Keeping the applied review of %s.", format_count(count, "image"))
        if any(
            reviews[1:] and not reviews[0].has_same_decisions(reviews[1])
            for reviews in applied.values()
        ):
            logger.warning(
                "%s keeps its own decisions, although the report behind --masks has others. "
                "Pass those as --review to apply them.",
                self._directory,
            )
        if any(
            not (applied[image] and applied[image][0].has_same_decisions(saved))
            for image, saved in self._saved.items()
        ):
            path = self._directory / REVIEW_NAME
            logger.warning("%s has decisions that are not applied. Pass it as --review.", path)

    def _log_removed_decisions(self) -> None:
        if names := [
            image.relative_path
            for image, review in self._given.items()
            if any(map(review.omits_decisions, self._list_applied_reviews(image)[:1]))
        ]:
            listed = format_truncated_list(names)
            logger.warning(
                "%s removes decisions that were applied to %s.", self._review_name, listed
            )

    def _find_mismatch(self, image: InputImage, runs: list[str], last_number: int) -> str | None:
        """Return an error message if a review does not fit `runs`, or would be lost."""
        if review := self._given.get(image):
            if review.run_sha256 not in runs:
                return (
                    f"{self._review_name} was made for another run, which found other cracks in "
                    f"{image.path}. Repeat that run's options, or measure its masks with "
                    "--masks REPORT/masks."
                )
            if (number := max((crack.number for crack in review.cracks), default=0)) > last_number:
                return (
                    f"{self._review_name} names crack {number}, which {image.path} does not have. "
                    "Correct that number."
                )
            return None
        protected, replaced = self._list_applied_reviews(image)[:1], self._replaced.get(image)
        if (saved := self._saved.get(image)) and replaced and saved.run_sha256 in replaced.runs:
            protected.append(saved)
        for review in protected:
            is_same_image = self._accept_edited_photos or review.image_sha256 == image.sha256
            if not is_same_image:
                return (
                    f"{self._directory} holds decisions on another version of {image.path}. Pass "
                    "--accept_edited_photos if it was only retouched or tagged, or another --out."
                )
            if review.run_sha256 not in runs:
                return (
                    f"{self._directory} holds decisions on another run, which found other cracks "
                    f"in {image.path}. Keep them with --masks {self._directory / 'masks'}, or "
                    "pass another --out."
                )
        return None

    def restore_confidences(self, image: InputImage, result: ImageResult) -> ImageResult:
        """A mask has no confidences, so copy those of its report if it gives the same cracks."""
        origin = self._origins.get(image)
        if not origin or origin.run_sha256 != result.run_sha256:
            return result
        confidences = {crack.number: crack.confidence for crack in origin.all_cracks}
        cracks, rejected, excluded = (
            {n: replace(crack, confidence=confidences.get(n)) for n, crack in group.items()}
            for group in (result.numbered_cracks, result.rejected_cracks, result.excluded_cracks)
        )
        schedule = result.schedule._replace(cracks=[*cracks.values()])
        return replace(
            result, schedule=schedule, rejected_cracks=rejected, excluded_cracks=excluded
        )

    def number_cracks(
        self, image: InputImage, cracks: Sequence[Crack], numbers: Sequence[int] | None
    ) -> NumberedRun:
        """Number `cracks`, unless `numbers` does, and select their review.

        Raises:
            ReviewMismatchError: The review was made for other cracks.
        """
        replaced, origin = self._replaced.get(image), self._origins.get(image)
        # Repeated runs from one report into a second continue the numbers of the second.
        is_repeated = replaced and (not origin or origin.run_sha256 in replaced.runs)
        parent = replaced if is_repeated else origin
        review = self._given.get(image) or next(iter(self._list_applied_reviews(image)), None)
        is_edit = origin is not None and numbers is None
        if numbers is None:
            numbers = range(1, len(cracks) + 1)
            if parent and compute_run_sha256(numbers, cracks) != parent.run_sha256:
                rejected = review.select_numbers("rejected") if review else set()
                matched = match_numbers(cracks, parent, rejected)
                if is_edit or compute_run_sha256(matched, cracks) == parent.run_sha256:
                    numbers = matched
        run_sha256, earlier_runs = compute_run_sha256(numbers, cracks), []
        last_number = max(numbers, default=0)
        if parent and (is_edit or run_sha256 == parent.run_sha256):
            earlier_runs = [run for run in parent.runs if run != run_sha256]
            last_number = max(last_number, parent.last_number)
        if message := self._find_mismatch(image, [*earlier_runs, run_sha256], last_number):
            raise ReviewMismatchError(message)

        # An undone review still needs its label image, if an edited file lacks the restored cracks.
        is_retained = self._masks and self._masks.find_retained_review_mask(image)
        if review is None or (review.is_empty and not is_retained):
            return NumberedRun([*numbers], run_sha256, earlier_runs, last_number, None)
        missing = sorted({crack.number for crack in review.cracks} - {*numbers})
        if missing and review.run_sha256 != run_sha256:
            logger.warning(
                "%s: the edited mask no longer has crack %s as it was reviewed.",
                image.path,
                format_truncated_list(missing),
            )
        identity = {"photo": image.relative_path, "image_sha256": image.sha256}
        review = review.model_copy(update=identity | {"run_sha256": run_sha256})
        return NumberedRun([*numbers], run_sha256, earlier_runs, last_number, review)
