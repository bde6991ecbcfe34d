"""Selection of the classes that count as crack."""

import re
from collections.abc import Iterable, Set
from dataclasses import replace
from itertools import chain

from crackseg.data.annotations.class_tables import ClassTable
from crackseg.data.annotations.options import AnnotationOptions
from crackseg.errors import format_truncated_list, require

CRACK_NAMES = frozenset({"crack", "cracks"})
BACKGROUND_NAME = re.compile(r"_*(background|ignore|unlabell?ed|void|bg)_*")
NEGATED_CRACK = re.compile(r"(?<![a-z])(no|non|not|un|without)[\W_]*crack|crack[\W_]*(free|less)")
# Other classes of public inspection datasets.
OTHER_DEFECT = re.compile(
    r"(?<![a-z])(spall|rust|corro|pothole|effloresc|rebar|stain|joint|graffiti|patch|delamin|leak"
    r"|honeycomb|scaling|moss|mou?ld|vegetation|shadow|manhole)"
)
SURFACE_NAMES = frozenset({"asphalt", "brick", "concrete", "pavement", "road", "surface", "wall"})


def normalize_class_names(names: Iterable[str]) -> set[str]:
    return {name.strip().casefold() for name in names}


def _is_crack_class(name: str, other_names: Set[str]) -> bool:
    """Return whether the only annotated class, `name`, is unambiguously crack."""
    if name in CRACK_NAMES:
        return True
    if name in SURFACE_NAMES or BACKGROUND_NAME.fullmatch(name):
        return False
    if other_names & CRACK_NAMES or NEGATED_CRACK.search(name):
        return False
    return "crack" in name or not (other_names or OTHER_DEFECT.search(name))


def require_single_crack_class(annotated: Iterable[str], declared: Iterable[str]) -> None:
    """Raise InputError unless the class names identify the crack class without --crack.

    Args:
        annotated: The classes that have shapes or pixels.
        declared: The classes that the dataset lists, annotated or not.
    """
    names = normalize_class_names(annotated)
    unused = {
        n for n in normalize_class_names(declared) - names if not BACKGROUND_NAME.fullmatch(n)
    }
    require(
        len(names) <= 1,
        f"The labels have the classes {format_truncated_list(sorted(names), max_items=20)}. "
        "Pass the crack classes as --crack, separated by commas.",
    )
    for name in names:
        context = (
            f", and none is of {format_truncated_list(sorted(unused), max_items=20)}"
            if unused
            else ""
        )
        require(
            _is_crack_class(name, unused),
            f"All annotations are of the class {name!r}{context}. If they are cracks, pass "
            f"--crack={name!r}. Otherwise export the labels with the crack class.",
        )


def require_crack_classes(
    shape_names: Set[tuple[str, ...]], declared: Set[str], options: AnnotationOptions
) -> None:
    """Raise InputError unless --crack or the `Shape.names` tell which shapes are cracks."""
    annotated = normalize_class_names(names[0] for names in shape_names)
    if not options.crack_classes:
        require_single_crack_class(annotated, declared)
    unknown = options.crack_classes - normalize_class_names(chain(declared, *shape_names))
    require(
        not (shape_names and unknown),
        f"--crack names {format_truncated_list(sorted(unknown))}, but the classes are "
        f"{format_truncated_list(sorted(annotated), max_items=20)}.",
    )


def _format_voc_color(index: int) -> str:
    """The PASCAL VOC colormap interleaves the bits of `index` into the high bits of R, G, B."""
    channels = (
        sum((index >> (3 * bit + channel) & 1) << (7 - bit) for bit in range(3))
        for channel in range(3)
    )
    return f"#{bytes(channels).hex()}"


def get_class_name(foreground_value: str | None, table: ClassTable) -> str | None:
    """Look up a mask's gray value or color. Palette masks show an index in its VOC color."""
    colors = {_format_voc_color(int(key)): name for key, name in table.items() if key.isdecimal()}
    return (colors | table).get(foreground_value or "")


def resolve_class_names(
    options: AnnotationOptions, table: ClassTable, known: Set[str]
) -> AnnotationOptions | None:
    """Replace the class names in `options.crack` with their values in one mask's `table`.

    Args:
        options: The user's options.
        table: The class table of the mask. LabelMe numbers the classes of each image anew.
        known: The normalized class names of all tables in the dataset.

    Returns:
        The options for that mask, or None if it has none of the crack classes.
    """
    names = {name for name in options.crack_classes & known if not name.isdecimal()}
    if not names or not table:
        return options
    values = {value for value, name in table.items() if name.strip().casefold() in names}
    values |= options.crack_classes - names
    return replace(options, crack=",".join(sorted(values))) if values else None
