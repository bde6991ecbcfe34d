"""The masks of `inspect --masks`: their matching with the images, and their validation."""

import logging
from collections.abc import Iterable
from functools import cache, cached_property
from itertools import product
from pathlib import Path, PurePath

from crackseg.data.annotations.classes import require_crack_classes
from crackseg.data.annotations.options import AnnotationOptions
from crackseg.data.annotations.predictions import (
    find_recorded_outputs,
    find_unreviewed_predictions,
    is_unedited_export,
)
from crackseg.data.annotations.reports import EXPORT_NAMES, RECORD_NAME
from crackseg.data.annotations.review_labels import find_removed_pixels, read_review_labels
from crackseg.errors import InputError, format_count, format_truncated_list, require
from crackseg.inspection.external_annotations import (
    AnnotatedImage,
    list_annotated_images,
)
from crackseg.inspection.review.records import match_entries, read_report_record
from crackseg.io.discovery import index_files_by_name, normalize_name, walk_files
from crackseg.io.files import compute_sha256
from crackseg.io.image_job import ImageJob
from crackseg.io.images import IMAGE_SUFFIXES, Mask, Size, get_size, require_size
from crackseg.io.inputs import InputImage
from crackseg.io.mask_metadata import is_unreviewed_prediction, read_mask_metadata
from crackseg.io.matching import LABEL_AFFIX, MatchKey, match_files
from crackseg.io.output_directory import OutputDirectory
from crackseg.measure.cracks import read_crack_mask

logger = logging.getLogger(__name__)


def _find_annotations(path: Path, job: ImageJob) -> list[AnnotatedImage]:
    """Return the annotations at `path`, unless it is a directory that has mask files."""
    if path.is_file():
        is_json = path.suffix.lower() == ".json"
        annotations = [*list_annotated_images(path, path.parent)] if is_json else []
        require(
            bool(annotations),
            f"--masks={path} is not a COCO or LabelMe file with an image. Pass such a file, or a "
            "directory.",
        )
        return annotations
    require(path.is_dir(), f"--masks={path} does not exist. Check the path.")
    require(
        not ((path / RECORD_NAME).is_file() and (path / "masks").is_dir()),
        f"--masks={path} is a report. Pass its masks or labelme directory, or its coco.json.",
    )
    paths, annotations, errors = [*walk_files(path, {".json", *IMAGE_SUFFIXES})], [], []
    for json_path in (file for file in paths if file.suffix.lower() == ".json"):
        try:
            annotations += list_annotated_images(json_path, path)
        except InputError as error:
            errors.append(error)
    # Annotation tools keep the images beside their files.
    image_names = {annotation.key.image_name.name for annotation in annotations}
    input_paths = {image.path.resolve() for image in job.images}
    if any(
        file.suffix.lower() != ".json"
        and file.name not in image_names
        and file.resolve() not in input_paths
        for file in paths
    ):
        return []
    require(not errors, format_truncated_list(errors, " "))
    return annotations


def _find_report_directory(path: Path) -> Path | None:
    """Return the report whose masks or exports `path` is, or is among."""
    path = path.resolve()
    roots = (
        entry.parent for entry in (path, *path.parents) if entry.name in ("masks", *EXPORT_NAMES)
    )
    return next((root for root in roots if (root / RECORD_NAME).is_file()), None)


class ExternalMasks:
    """The mask files or the annotations at `path`, matched with the images of `job`.

    Attributes:
        directory: `path`, or the directory of that file.
        paths: The file of each image that has one.
        annotations: The annotation of each image that has one. Empty for mask files.
        paths_by_name: All mask files, by their relative path without the extension.
        is_in_place: Whether these are the output directory's own masks.
        report_directory: The report that has exported them, if any. `report` is its record.
        is_own_export: Whether that report is the output directory.
        records: That report's record of each image in `paths`.
    """

    description = "masks that the user gave"  # stored in cracks.json, and read back from it

    def __init__(self, path: Path, job: ImageJob, options: AnnotationOptions) -> None:
        self.directory, self.options = path.parent if path.is_file() else path, options
        self.crack = None if options.crack is None else str(options.crack)
        self.is_in_place = "masks" not in job.kinds
        annotations = [] if self.is_in_place else _find_annotations(path, job)
        self.paths_by_name = {} if annotations else index_files_by_name(path)
        self.annotations = self._match_images(job, {item: item.key for item in annotations})
        require_crack_classes(
            {names for item in self.annotations.values() for names in item.class_names},
            {name for item in self.annotations.values() for name in item.declared_classes},
            options,
        )
        self.paths = {image: one.path for image, one in self.annotations.items()}
        self.paths |= self._match_images(
            job,
            {
                file: MatchKey.from_relative_path(file.relative_to(path))
                for file in self.paths_by_name.values()
            },
        )
        self.report_directory = _find_report_directory(path)
        self.report = self.report_directory and read_report_record(self.report_directory)
        self.is_own_export = self.report_directory == job.outputs.path.resolve()
        exports = {*self.paths.values()} if self.report else set()
        self._edited_paths = exports - find_recorded_outputs([*exports])
        images = [image for image in job.readable_images if image in self.paths]
        self.records = match_entries(self.report.photos if self.report else [], images)
        self._open_outputs = cache(OutputDirectory)

    @staticmethod
    def _match_images[Source](
        job: ImageJob, keys: dict[Source, MatchKey]
    ) -> dict[InputImage, Source]:
        # The masks may come from a run on a parent of the input directory.
        image_keys = {
            image: MatchKey.from_relative_path(
                PurePath(image.name + image.path.suffix),
                image.absolute_path.parts[1 : -image.depth],
            )
            for image in job.images
        }

        def is_compatible(image: InputImage, source: Source) -> bool:
            """Reject wall.png for wall_lab.jpg, since it may belong to an image outside the job."""
            stem = normalize_name(image.path.stem)
            return not LABEL_AFFIX.search(stem) or stem in normalize_name(keys[source].path.stem)

        matches = match_files(image_keys, keys, is_compatible)
        if unused := sorted(map(str, keys.keys() - matches.values())):
            logger.warning(
                "Ignoring %s with no image, or whose image has another mask: %s.",
                format_count(len(unused), "mask"),
                format_truncated_list(unused),
            )
        return matches

    @cached_property
    def _predicted_paths(self) -> set[Path]:
        return find_unreviewed_predictions([*self.paths_by_name.values()])

    def list_measured_edits(self) -> list[str]:
        """Return the SHA-256 of each edited export that this run or an earlier one has measured."""
        earlier_edits = self.report.measured_edits if self.report else []
        return sorted({*earlier_edits, *map(compute_sha256, self._edited_paths)})

    def get_output_name(self, image: InputImage) -> str | None:
        """Return the name of the mask of `image` in the output directory, if it is read there."""
        path = self.paths.get(image) if self.is_in_place else None
        return f"masks/{path.relative_to(self.directory).as_posix()}" if path else None

    def _read_image_sha256_prefix(self, image: InputImage) -> str:
        """Return the start of the SHA-256 of the image that a mask is for, or "" if unknown."""
        path, annotation = self.paths[image], self.annotations.get(image)
        if metadata := annotation.metadata if annotation else read_mask_metadata(path):
            return str(metadata.image_sha256)
        # Many editors drop the metadata, or save under another extension.
        path = path.parent.resolve() / path.name
        for directory, suffix in product(path.parents, (".png", ".tif", ".json")):
            if directory.name in ("masks", "labelme"):
                outputs = self._open_outputs(directory.parent)
                name = path.with_suffix(suffix).relative_to(directory.parent).as_posix()
                if name in outputs.manifest:
                    return "".join(outputs.get_source(name)[1:])
        return self.records[image].image_sha256 if annotation and image in self.records else ""

    def require_matching_images(self, images: Iterable[InputImage]) -> None:
        mismatches = [
            f"{self.paths[image]} was made from another image than {image.path}"
            for image in images
            if image in self.paths
            and not image.sha256.startswith(self._read_image_sha256_prefix(image))
        ]
        require(
            not mismatches,
            f"{format_truncated_list(mismatches, '; ')}. Pass the masks of these images, or "
            "--accept_edited_photos if the images were only retouched or tagged.",
        )

    def is_predicted(self, image: InputImage) -> bool:
        """Return whether the mask of `image` is an unedited prediction."""
        if not (annotation := self.annotations.get(image)):
            return self.paths[image] in self._predicted_paths
        if annotation.metadata:
            return is_unedited_export(annotation.read_annotation())
        # A tool that exports all images again drops the metadata, also of those nobody opened.
        if not (self.report_directory and image in self.records):
            return False
        if not is_unreviewed_prediction(path := self.report_directory / self.records[image].mask):
            return False
        predicted = self.restore_removed_pixels(image, read_crack_mask(path))
        annotated = self.restore_removed_pixels(image, self.read_mask(image, get_size(predicted)))
        return bool((annotated == predicted).all())

    def get_path(self, image: InputImage) -> Path:
        suffix = ".json" if self.annotations else ".tif" if image.mosaic_size else ".png"
        require(
            image in self.paths,
            f"{image.path} has no mask. Save one as {self.directory / image.name}{suffix}, "
            "or pass --segment_missing to predict it.",
        )
        return self.paths[image]

    def find_review_mask(self, image: InputImage) -> Path | None:
        """Return the file with the pixels that a review has erased from the mask of `image`."""
        record = self.records.get(image)
        if not (self.report_directory and record and record.review_mask):
            return None
        path = self.report_directory / record.review_mask
        return path if path.is_file() else None

    def find_retained_review_mask(self, image: InputImage) -> Path | None:
        """Likewise, if this run replaces that file but not the edited mask, which lacks them."""
        is_kept = self.is_own_export and self.paths.get(image) in self._edited_paths
        return self.find_review_mask(image) if is_kept else None

    def is_copied(self, image: InputImage, job: ImageJob) -> bool:
        """In place, only an unedited mask is written again, and only to undo a review."""
        return not self.is_in_place or bool(
            self.find_review_mask(image) and job.is_requested(image, "masks")
        )

    def read_mask(self, image: InputImage, image_size: Size) -> Mask:
        path = self.get_path(image)
        if image in self.annotations:
            return self.annotations[image].rasterize_mask(image.path, image_size, self.options)
        mask = read_crack_mask(path, self.crack)
        require_size(image.path, path, get_size(mask), image_size)
        return mask

    def restore_removed_pixels(self, image: InputImage, mask: Mask) -> Mask:
        """Undo the erasures of a review, so that its cracks are found again and can be kept."""
        if not (path := self.find_review_mask(image)):
            return mask
        labels = read_review_labels(path)
        require_size(image.path, path, get_size(labels), get_size(mask))
        return mask | find_removed_pixels(labels)
