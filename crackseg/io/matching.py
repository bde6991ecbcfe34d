"""Matching of images with their labels, for datasets, `check`, `score` and `inspect --masks`."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence, Set
from itertools import product
from pathlib import Path, PurePath
from typing import NamedTuple, Self

from crackseg.errors import format_truncated_list, require
from crackseg.io.discovery import index_files_by_name, normalize_name
from crackseg.io.images import IMAGE_SUFFIXES

LABEL_AFFIX = re.compile(
    r"[_\-. ](?:masks?|labels?|lab|gt|seg)$|^(?:mask|label|gt)[_\-. ]", re.IGNORECASE
)
IMAGE_AFFIX = re.compile(r"[_\-. ](?:image|img)$|^(?:image|img)[_\-. ]", re.IGNORECASE)


class MatchKey(NamedTuple):
    """The properties by which a file is matched.

    Attributes:
        path: The file. Only its last component is compared.
        image_name: The name of the image that the file is or refers to, such as LabelMe's
            `imagePath`.
        scopes: Files match only within equal scopes, such as their relative directories. The
            scopes are tried in order, and the last one repeats while other files have more.
    """

    path: PurePath
    image_name: PurePath
    scopes: Sequence[Hashable]

    @classmethod
    def from_relative_path(cls, path: PurePath, parents: Sequence[str] = ()) -> Self:
        """Scope a file by its directory, prefixed with as many of the last `parents` as match."""
        starts = range(len(parents) + 1)
        return cls(path, path, [(*parents[start:], *path.parent.parts) for start in starts])


def _strip_affixes(key: MatchKey) -> str:
    return IMAGE_AFFIX.sub("", LABEL_AFFIX.sub("", key.image_name.stem))


# The names to compare of an image and of a label, in order of precedence.
_NAME_RULES: list[tuple[Callable[[MatchKey], str], Callable[[MatchKey], str]]] = [
    (lambda image: image.path.stem, lambda label: label.path.stem),
    (lambda image: image.path.name, lambda label: label.path.stem),
    (lambda image: image.path.name, lambda label: label.image_name.name),
    (lambda image: image.path.stem, lambda label: LABEL_AFFIX.sub("", label.image_name.stem)),
    (_strip_affixes, _strip_affixes),
]


def _group_files[File](
    files: Mapping[File, MatchKey], level: int, get_name: Callable[[MatchKey], str], is_exact: bool
) -> dict[Hashable, list[File]]:
    groups: dict[Hashable, list[File]] = defaultdict(list)
    for file, key in files.items():
        name = get_name(key) if is_exact else normalize_name(get_name(key))
        groups[key.scopes[min(level, len(key.scopes) - 1)], name].append(file)
    return groups


def match_files[Image, Label](
    images: Mapping[Image, MatchKey],
    labels: Mapping[Label, MatchKey],
    is_compatible: Callable[[Image, Label], bool] = lambda *_: True,
) -> dict[Image, Label]:
    """Return the label of each image that has an unambiguous one. No label is used twice.

    `a.jpg` matches `a.png`, `a.jpg.png`, `a_mask.png` and the like, in any letter case.

    Args:
        images: The key of each image.
        labels: The key of each label.
        is_compatible: Returns False to reject a match.
    """
    images, labels = dict(images), dict(labels)
    level_count = max((len(key.scopes) for key in (*images.values(), *labels.values())), default=0)
    matches: dict[Image, Label] = {}
    for level, (get_image_name, get_label_name), is_exact in product(
        range(level_count), _NAME_RULES, (True, False)
    ):
        label_groups = _group_files(labels if images else {}, level, get_label_name, is_exact)
        for key, candidates in _group_files(images, level, get_image_name, is_exact).items():
            match candidates, label_groups.get(key):
                case [image], [label] if is_compatible(image, label):
                    matches[image] = label
                    del images[image], labels[label]
    return matches


def match_directories(
    image_directory: Path, label_directory: Path, suffixes: Set[str] = IMAGE_SUFFIXES
) -> dict[str, tuple[Path, Path]]:
    """Return each image and its label, by the image's relative path without its extension.

    Raises:
        InputError: A file in either directory has no match at its relative location in the other.
    """
    images, labels = (
        {
            path: MatchKey.from_relative_path(path.relative_to(directory))
            for path in index_files_by_name(directory, suffixes).values()
        }
        for directory in (image_directory, label_directory)
    )
    matches = match_files(images, labels)
    for unmatched, directory in (
        (images.keys() - matches.keys(), label_directory),
        (labels.keys() - matches.values(), image_directory),
    ):
        require(
            not unmatched,
            f"{directory} has no match for {format_truncated_list(sorted(unmatched))}. "
            "Add the missing files, or remove the unmatched ones.",
        )
    return {
        key.path.with_suffix("").as_posix(): (path, matches[path]) for path, key in images.items()
    }
