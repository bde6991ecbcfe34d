"""Listing of a dataset's files, and their classification as images or labels."""

from collections.abc import Iterator, Set
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath

from crackseg.data.annotations.class_tables import (
    MASK_PARSERS,
    YOLO_PARSERS,
    ClassTable,
    create_table_finder,
)
from crackseg.data.annotations.parsers import read_json_labels, read_yolo
from crackseg.data.annotations.path_info import ROLE_BY_WORD, parse_directory, parse_split
from crackseg.data.annotations.rasterization import Annotation
from crackseg.errors import InputError
from crackseg.io.discovery import walk_files
from crackseg.io.images import IMAGE_SUFFIXES, JPEG_SUFFIXES
from crackseg.io.matching import LABEL_AFFIX

NON_LABEL_NAMES = {"classes.txt", "readme.txt", *MASK_PARSERS}


@dataclass(eq=False)
class DatasetFile:
    """An image or a label. A COCO file gives one instance for each of its images."""

    path: Path
    image_name: PurePath  # `path`, unless the file's content or directory names its image
    role: str | None  # this and the next two as in PathInfo
    split: str | None
    directories: tuple[str, ...]
    annotation: Annotation | None = None
    error: str | None = None  # why the annotation could not be parsed
    class_table: ClassTable = field(default_factory=dict)  # of a mask
    is_review: bool = False  # whether it has `ReviewLabel` values

    @property
    def label_format(self) -> str:
        return self.annotation.label_format if self.annotation else "masks"

    def __str__(self) -> str:
        return str(self.path) + (f" for {self.image_name}" if self.label_format == "coco" else "")


def walk_dataset(root: Path, suffixes: Set[str]) -> Iterator[Path]:
    """Yield the files with one of `suffixes`, except those in run directories."""
    return walk_files(root, suffixes, lambda _, names: {"config.yaml", "split.json"} <= set(names))


def list_dataset_files(root: Path) -> list[DatasetFile]:
    """Return the files that may be images, labels or split lists."""
    files = [
        DatasetFile(path, path, *parse_directory(path.parent.relative_to(root)))
        for path in walk_dataset(root, IMAGE_SUFFIXES | {".json", ".txt"})
    ]
    # In a directory of one sample, such as LabelMe's img.png and label.png, the file name gives
    # the role and the directory gives the sample name.
    roles = {
        file: ROLE_BY_WORD.get(file.path.stem.casefold())
        for file in files
        if file.path.suffix.lower() in IMAGE_SUFFIXES
    }
    sample_directories = {file.path.parent for file in roles if roles[file] == "image"}
    sample_directories &= {file.path.parent for file in roles if roles[file] == "label"}
    for file, role in roles.items():
        is_preview = file.path.stem.casefold().endswith(("viz", "overlay"))
        if file.path.parent in sample_directories and (role or is_preview):
            file.role = role or "other"
            file.image_name = PurePath(file.path.parent.name + file.path.suffix)
    return files


def _parse_json_labels(file: DatasetFile, encoding: str | None) -> Iterator[DatasetFile]:
    try:
        entries = read_json_labels(file.path, encoding)
    except InputError as error:
        yield replace(file, annotation=Annotation("labelme", None), error=str(error))
        return
    for image_name, annotation in entries:
        label = replace(file, image_name=image_name or file.image_name, annotation=annotation)
        if annotation.label_format == "coco" and image_name:
            info = parse_directory(image_name.parent)
            label.split = file.split or info.split or parse_split(file.path.stem)
            label.directories += info.directories
        yield label


def _parse_yolo_label(file: DatasetFile, table: ClassTable, encoding: str | None) -> DatasetFile:
    try:
        return replace(file, annotation=read_yolo(file.path, table, encoding))
    except InputError as error:
        return replace(file, annotation=Annotation("yolo", None), error=str(error))


def _has_label_affix(file: DatasetFile, image_stems: set[Path]) -> bool:
    """In an image directory, an affix marks a label only if its image is beside it."""
    stem = LABEL_AFFIX.sub("", file.path.stem)
    return stem != file.path.stem and (not file.role or file.path.parent / stem in image_stems)


def classify_files(
    root: Path, files: list[DatasetFile], encoding: str | None
) -> tuple[list[DatasetFile], list[DatasetFile]]:
    """Return the images and the labels among `files`, with annotation files parsed."""
    files = [file for file in files if file.role != "other"]
    image_stems, jpeg_stems = (
        {file.path.with_suffix("") for file in files if file.path.suffix.lower() in suffixes}
        for suffixes in (IMAGE_SUFFIXES, JPEG_SUFFIXES)
    )
    find_yolo_table = create_table_finder(root, YOLO_PARSERS, encoding)
    images: list[DatasetFile] = []
    labels: list[DatasetFile] = []
    for file in files:
        suffix, stem = file.path.suffix.lower(), file.path.with_suffix("")
        if suffix == ".json":
            labels += _parse_json_labels(file, encoding)
        elif suffix == ".txt":
            is_label = file.role == "label" and file.path.name.lower() not in NON_LABEL_NAMES
            if is_label or stem in image_stems:
                labels.append(_parse_yolo_label(file, find_yolo_table(stem.parent), encoding))
        elif file.role == "label" or _has_label_affix(file, image_stems):
            labels.append(file)
        else:
            is_mask_beside_jpeg = not file.role and suffix == ".png" and stem in jpeg_stems
            (labels if is_mask_beside_jpeg else images).append(file)
    return images, labels
