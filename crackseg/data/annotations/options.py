"""The options that resolve ambiguous labels."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from typing import Literal, get_args

from crackseg.errors import InputError, require

FOLDER_SAMPLES_HINT = (
    "With folder_samples, --NAME=VALUE is the argument reading=AnnotationOptions(NAME=VALUE). "
    "For a published layout, pass --data=Folder --data.root=DIR --data.reading.NAME=VALUE."
)


def _list_literal_values(annotation: object) -> list[str]:
    """Return ["a", "b"] for `Literal["a", "b"] | None`, and [] for a union of plain types."""
    return [value for member in get_args(annotation) for value in get_args(member)]


@dataclass(frozen=True)
class AnnotationOptions:
    """How to interpret ambiguous labels. An ambiguity that no option resolves is an error.

    Args:
        crack: What counts as crack: bright, dark, or a comma-separated list of mask values,
            colors as #rrggbb, or class names.
        line_width_px: The width at which lines, and open lines stored as polygons, are drawn.
        orientation: Whether labels match an image after its EXIF orientation is applied (upright)
            or before (stored).
        unlabelled: Treat images without a label or without annotations as crack_free, or skip them.
        skip_unusable: Skip the images whose annotations cannot be used, and list them.
        accept_predictions: Accept masks that crackseg predicted and nobody has edited as labels.
        label_format: The format to read, if there are several.
        polygons: Treat all polygons as outlines, also those that look like boxes or open lines,
            or all as lines.
        encoding: The encoding of annotation files and class lists. None means UTF-8.
    """

    crack: str | int | None = None
    line_width_px: float | None = None
    orientation: Literal["upright", "stored"] | None = None
    unlabelled: Literal["crack_free", "skip"] | None = None
    skip_unusable: bool = False
    accept_predictions: bool = False
    label_format: Literal["masks", "labelme", "coco", "yolo"] | None = None
    polygons: Literal["outlines", "lines"] | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        for field in fields(self):
            value, choices = getattr(self, field.name), _list_literal_values(field.type)
            require(
                value is None or not choices or value in choices,
                f"Expected {field.name} in {choices}, got {value!r}.",
            )
        width = self.line_width_px
        require(
            width is None or 1 <= width < math.inf, f"Expected line_width_px >= 1, got {width}."
        )
        require(
            self.polygons != "lines" or width is not None,
            "--polygons=lines needs the line width, as in --line_width_px=3.",
        )
        try:
            "".encode(self.encoding or "utf-8")
        except (LookupError, ValueError) as error:
            raise InputError(
                f"Unknown --encoding={self.encoding}. Give a name such as gbk, cp1252 or utf-16."
            ) from error

    @property
    def crack_classes(self) -> set[str]:
        text = "" if self.crack is None else str(self.crack).casefold()
        return {name.strip() for name in text.split(",")} - {""}


@contextmanager
def add_options_hint(hint: str = FOLDER_SAMPLES_HINT) -> Iterator[None]:
    """Add `hint`, on how to pass these options here, to an InputError that suggests one."""
    try:
        yield
    except InputError as error:
        if " --" in str(error):
            error.add_note(hint)
        raise
