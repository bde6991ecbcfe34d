"""Detection of a dataset's label format, image-label pairs and splits."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from crackseg.data.annotations.class_tables import MASK_PARSERS, create_table_finder
from crackseg.data.annotations.files import (
    DatasetFile,
    classify_files,
    list_dataset_files,
    walk_dataset,
)
from crackseg.data.annotations.options import AnnotationOptions
from crackseg.data.annotations.path_info import SPLIT_BY_WORD
from crackseg.data.annotations.predictions import (
    find_recorded_outputs,
    find_unreviewed_predictions,
    is_unedited_export,
)
from crackseg.data.annotations.reports import (
    find_report_directories,
    list_report_pairs,
    remove_report_files,
)
from crackseg.errors import InputError, format_truncated_list, require
from crackseg.io.matching import MatchKey, match_files

LAYOUT_HINT = "Put the images into images/, and labels of the same names into masks/ beside it."
PREDICTIONS_HINT = "Unedited outputs of crackseg count as labels only with --accept_predictions"


@dataclass
class Layout:
    label_format: str
    pairs: dict[DatasetFile, DatasetFile]  # the label of each image
    unmatched_images: list[DatasetFile]
    unmatched_labels: list[DatasetFile]
    predicted_images: list[DatasetFile]  # whose only label is an unreviewed prediction
    skipped: dict[str, list[Path]]  # by reason


def _match_labels(
    images: list[DatasetFile], labels: list[DatasetFile]
) -> dict[DatasetFile, DatasetFile]:
    """Match within one directory first, then within one split, then across the dataset."""
    is_flat = all(len({file.directories for file in files}) <= 1 for files in (images, labels))

    def get_key(file: DatasetFile) -> MatchKey:
        scopes = (file.split, file.directories), file.split, None
        return MatchKey(file.path, file.image_name, scopes)

    def is_compatible(image: DatasetFile, label: DatasetFile) -> bool:
        """Names such as 0001 recur, so a split or directory that both have must be equal."""
        is_same_split = len({image.split, label.split} - {None}) <= 1
        is_same_directory = len({image.directories, label.directories} - {()}) <= 1
        return is_same_split and (is_flat or is_same_directory)

    image_keys, label_keys = ({file: get_key(file) for file in files} for files in (images, labels))
    return match_files(image_keys, label_keys, is_compatible)


def _read_voc_splits(files: list[DatasetFile]) -> dict[str, str]:
    paths = [file.path for file in files if file.path.parent.name.lower() == "segmentation"]
    return {
        name.strip(): SPLIT_BY_WORD[path.stem.lower()]
        for path in paths
        if path.suffix == ".txt" and path.stem.lower() in SPLIT_BY_WORD
        for name in path.read_text("utf-8-sig", "replace").splitlines()
    }


def _describe_missing_labels(root: Path, has_predictions: bool) -> str:
    if has_predictions:
        return (
            f"All masks in {root} are unreviewed predictions. Correct them, or pass the directory "
            f"of a reviewed report. {PREDICTIONS_HINT}."
        )
    message = f"{root} contains no masks and no LabelMe, COCO or YOLO files."
    if paths := list(walk_dataset(root, {".json", ".xml", ".csv", ".npy"})):
        return (
            f"{message} If {format_truncated_list(paths, max_items=3)} contain annotations, their "
            "format is not supported. Export them as COCO polygons or as PNG masks."
        )
    return f"{message} {LAYOUT_HINT}"


def _select_format(root: Path, labels: list[DatasetFile], requested: str | None) -> str:
    formats = list(dict.fromkeys(label.label_format for label in labels if not label.error))
    require(
        requested in formats if requested else len(formats) <= 1,
        f"{root} contains labels as {' and '.join(formats)}. Select one with --label_format.",
    )
    return requested or next(iter(formats), labels[0].label_format)


def find_layout(root: Path, options: AnnotationOptions) -> Layout:
    """Match the images under `root` with their labels, without decoding the images.

    Raises:
        InputError: `root` has no images, no labels, or labels in several formats.
    """
    require(root.is_dir(), f"{root} is not a directory. {LAYOUT_HINT}")
    files = list_dataset_files(root)
    reports = find_report_directories(files)
    files = remove_report_files(files, reports)
    images, labels = classify_files(root, files, options.encoding)
    if reports and (not images or (root in reports and (root / "reviewed").is_dir())):
        pairs, skipped = list_report_pairs(root, reports, options.accept_predictions)
        return Layout("masks", pairs, [], [], [], skipped)
    outputs: set[Path] = set()
    exports: set[DatasetFile] = set()
    if not options.accept_predictions:
        outputs = find_unreviewed_predictions([file.path for file in labels if not file.annotation])
        outputs |= find_recorded_outputs([file.path for file in images])
        exports = {
            file for file in labels if file.annotation and is_unedited_export(file.annotation)
        }
    predictions = [file for file in labels if file.path in outputs or file in exports]
    skipped = defaultdict(
        list, {PREDICTIONS_HINT: sorted(outputs | {file.path for file in exports})}
    )
    images = [file for file in images if file.path not in outputs]
    labels = [file for file in labels if file.path not in outputs and file not in exports]
    require(bool(images), f"{root} contains no images. {LAYOUT_HINT}")
    if not labels:
        raise InputError(_describe_missing_labels(root, bool(predictions)))

    label_format = _select_format(root, labels, options.label_format)
    if label_format != "masks":  # sample directories then contain exported copies
        images = [image for image in images if image.image_name == image.path]
    selected_labels = []
    for label in labels:
        # Invalid JSON is recorded as LabelMe, but may be COCO.
        may_be_coco = label.error and (label.label_format, label_format) == ("labelme", "coco")
        if label.label_format == label_format or may_be_coco:
            selected_labels.append(label)
        elif label.error:
            skipped["Skipped, not in a label format"].append(label.path)

    pairs = _match_labels(images, selected_labels)
    has_image_directories = pairs and all(image.role for image in pairs)
    unmatched = []
    for image in (image for image in images if image not in pairs):
        is_negative = image.directories and options.unlabelled == "crack_free"
        if image.role or is_negative or not has_image_directories:
            unmatched.append(image)
        else:
            skipped["Skipped, outside the image directories"].append(image.path)
    # Predictions in another directory tree than the dataset's are results, not labels.
    trees = {file.directories[:1] for file in [*pairs, *pairs.values(), *unmatched]}
    predicted = _match_labels(unmatched, [p for p in predictions if p.directories[:1] in trees])

    find_mask_table = create_table_finder(root, MASK_PARSERS, options.encoding)
    voc_splits = _read_voc_splits(files)
    for image, label in pairs.items():
        image.split = image.split or label.split or voc_splits.get(image.path.stem)
        if not label.annotation:
            label.class_table = find_mask_table(label.path.parent)
    matched_labels = set(pairs.values())
    return Layout(
        label_format,
        pairs,
        [image for image in unmatched if image not in predicted],
        [label for label in selected_labels if label not in matched_labels],
        list(predicted),
        skipped,
    )
