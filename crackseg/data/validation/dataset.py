"""Validation of a dataset directory: the function behind `crackseg check` and `Folder`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from crackseg.data.annotations.classes import (
    get_class_name,
    normalize_class_names,
    require_single_crack_class,
    resolve_class_names,
)
from crackseg.data.annotations.files import DatasetFile
from crackseg.data.annotations.layout import Layout, find_layout
from crackseg.data.annotations.options import AnnotationOptions
from crackseg.data.annotations.pairs import ImageLabelPair, UnusableLabelError
from crackseg.data.duplicates import find_near_duplicates, get_roboflow_source, merge_groups
from crackseg.data.samples import Sample
from crackseg.data.validation.labels import LabeledImage, validate_labels
from crackseg.data.validation.layout import (
    report_unmatched_files,
    resolve_unannotated_images,
    validate_classes,
)
from crackseg.data.validation.report import ValidationReport
from crackseg.data.validation.samples import describe_leaks, load_samples
from crackseg.errors import InputError, format_count
from crackseg.io.files import StrPath
from crackseg.io.images import SizeMismatchError


def _read_samples(report: ValidationReport, layout: Layout, options: AnnotationOptions) -> None:
    """Read every image and label, and validate the labels as a whole."""
    tables = {label.path: label.class_table for label in layout.pairs.values()}
    class_names = normalize_class_names(n for table in tables.values() for n in table.values())

    def create_sample(image: DatasetFile) -> Sample:
        pair = ImageLabelPair(image.path, None, options)
        label = layout.pairs.get(image)
        if label and (resolved := resolve_class_names(options, label.class_table, class_names)):
            pair = ImageLabelPair(
                image.path, label.path, resolved, label.annotation, is_review=label.is_review
            )
        return Sample("/".join([*image.directories, image.path.stem]), "", pair, image.split)

    images = [image for image, label in layout.pairs.items() if not label.error]
    images += layout.unmatched_images if options.unlabelled == "crack_free" else []
    samples = [create_sample(image) for image in sorted(images, key=lambda image: image.path)]
    parse_errors = [UnusableLabelError(one.error) for one in layout.pairs.values() if one.error]
    for result in [*parse_errors, *load_samples(samples, max_cached_pixels=0)]:
        match result:
            case LabeledImage():
                report.samples.append(result)
            case UnusableLabelError() if options.skip_unusable:
                report.notes.append(f"Skipped: {result}")
            case UnusableLabelError():
                report.errors["unusable_labels"].append(
                    f"{result} --skip_unusable skips the image."
                )
            case SizeMismatchError():
                report.errors["size_mismatches"].append(str(result))
            case _:
                report.errors["unreadable"].append(str(result))
    mask_classes = (
        get_class_name(sample.foreground_value, tables[sample.pair.label_path])
        for sample in report.samples
        if sample.pair.label_path
    )
    try:
        require_single_crack_class(filter(None, mask_classes), class_names)
        report.notes += validate_labels(report.samples) + _describe_ignored_pixels(report.samples)
    except InputError as error:
        report.errors["content"].append(str(error))


def _describe_ignored_pixels(samples: Sequence[LabeledImage]) -> list[str]:
    if not (count := sum(bool(sample.ignored_count) for sample in samples)):
        return []
    fraction = sum(s.ignored_count for s in samples) / sum(s.pixel_count for s in samples)
    return [
        f"{fraction:.1%} of all pixels, in {format_count(count, 'image')}, are excluded or not "
        "reviewed, and are not trained on."
    ]


def _group_duplicates(report: ValidationReport) -> None:
    """Give duplicates one source, so that they stay in one split, and report leaks."""
    samples = report.samples
    report.errors["duplicates"] += describe_leaks((sample.split, sample) for sample in samples)
    first_indices: dict[str, int] = {}
    edges = [
        (first_indices.setdefault(key, index), index)
        for index, sample in enumerate(samples)
        for key in filter(None, (sample.image_sha256, get_roboflow_source(sample.pair.image_path)))
    ]
    edges += find_near_duplicates([sample.descriptor for sample in samples])
    sources = merge_groups([sample.source for sample in samples], edges)
    notes = {
        sources[i]: f"{samples[i].pair.image_path} and {samples[j].pair.image_path} are "
        "near-duplicates in different splits, which inflates the scores."
        for i, j in edges
        if samples[i].split != samples[j].split
        and samples[i].image_sha256 != samples[j].image_sha256
    }
    report.notes += notes.values()
    report.samples = [replace(s, source=source) for s, source in zip(samples, sources, strict=True)]


def _disambiguate_names(report: ValidationReport) -> None:
    """Replace a name that recurs within a split by the image's relative path."""
    counts = Counter((sample.name, sample.split) for sample in report.samples)
    ambiguous_names = {name for (name, _), count in counts.items() if count > 1}
    for index, sample in enumerate(report.samples):
        if sample.name in ambiguous_names:
            name = sample.pair.image_path.relative_to(report.root).as_posix()
            report.samples[index] = replace(sample, name=name)


def _validate_training_split(report: ValidationReport) -> None:
    train = [sample for sample in report.samples if sample.split == "train"]
    if not any(sample.crack_pixel_count for sample in train or report.samples):
        report.errors["content"].append(
            "No training label contains a crack. Check the labels and --crack."
        )
    if report.samples and (split := report.splits["train"][0].split) in ("val", "test"):
        report.notes.append(
            f"There is no train directory, so the {split} images are split again, and most become "
            "training images. `crackseg score` scores predictions for all of them."
        )


def validate_dataset(
    root: StrPath,
    options: AnnotationOptions = AnnotationOptions(),  # noqa: B008
) -> ValidationReport:
    """Read every image and label under `root`, as `crackseg check` does.

    Args:
        root: The dataset directory, in a layout of docs/own_photos.md.
        options: How to interpret ambiguous labels.

    Returns:
        The samples, and every error of individual files. `require_valid()` raises those.

    Raises:
        InputError: The layout, the label format or the crack class cannot be determined.
    """
    root = Path(root).expanduser()
    layout = find_layout(root, options)
    report = ValidationReport(root, layout.label_format)
    validate_classes(report, layout, options)
    resolve_unannotated_images(report, layout, options)
    report_unmatched_files(report, layout, options)
    _read_samples(report, layout, options)
    _group_duplicates(report)
    _disambiguate_names(report)
    if report.is_valid:
        _validate_training_split(report)
    return report
