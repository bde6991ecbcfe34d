"""LabelMe and COCO files as the masks of `inspect --masks`."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePath

from crackseg.data.annotations.options import AnnotationOptions
from crackseg.data.annotations.parsers import Entry, read_json_labels
from crackseg.data.annotations.rasterization import Annotation, rasterize_annotation
from crackseg.errors import InputError
from crackseg.io.images import Mask, Size, require_size
from crackseg.io.mask_metadata import MaskMetadata
from crackseg.io.matching import MatchKey


def _read_entries(path: Path) -> list[Entry]:
    try:
        return read_json_labels(path, None)
    except InputError as error:
        if isinstance(error.__cause__, UnicodeError):  # `inspect` has no --encoding
            raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
        raise


@dataclass(frozen=True, eq=False)
class AnnotatedImage:
    """One image of an annotation file."""

    path: Path
    key: MatchKey
    class_names: frozenset[tuple[str, ...]]  # of its shapes, as in `Shape.names`
    declared_classes: frozenset[str]
    size: Size | None
    metadata: MaskMetadata | None
    coco_annotation: Annotation | None  # a LabelMe file is parsed again, as its points are large

    def __str__(self) -> str:
        return f"{self.path} for {self.key.path}" if self.coco_annotation else str(self.path)

    def read_annotation(self) -> Annotation:
        return self.coco_annotation or _read_entries(self.path)[0][1]

    def rasterize_mask(self, image_path: Path, size: Size, options: AnnotationOptions) -> Mask:
        require_size(image_path, self.path, self.size or size, size)
        try:
            return rasterize_annotation(self.read_annotation(), size, options).mask
        except InputError as error:
            raise InputError(f"{self}: {error}. Correct it.") from error


def list_annotated_images(path: Path, root: Path) -> Iterator[AnnotatedImage]:
    """Yield the images of a JSON file under `root`, or none if it is neither LabelMe nor COCO."""
    relative_path = path.relative_to(root)
    for image_name, annotation in _read_entries(path):
        name = PurePath(*image_name.parts) if image_name else relative_path
        is_coco = annotation.label_format == "coco"
        key = MatchKey.from_relative_path(relative_path)._replace(image_name=name)
        if is_coco:
            name = name.relative_to("full_size") if name.is_relative_to("full_size") else name
            key = MatchKey.from_relative_path(relative_path.parent / name)
        yield AnnotatedImage(
            path,
            key,
            frozenset(shape.names for shape in annotation.shapes if not shape.is_background),
            annotation.declared_classes,
            annotation.size,
            annotation.metadata,
            annotation if is_coco else None,
        )
