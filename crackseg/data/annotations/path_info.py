"""Inference of a file's role (image or label) and split from its directory names."""

import re
from functools import lru_cache
from pathlib import PurePath
from typing import NamedTuple

# Later roles take precedence within one directory name.
ROLE_WORDS = {
    "image": "image images img imgs photo photos jpegimages picture pictures",
    "label": "mask masks label labels lab gt groundtruth truth annotation annotations ann annot "
    "segmentationclass segmentationclasspng",
    "other": "segmentationobject segmentationobjectpng segmentationclassvisualization "
    "segmentationobjectvisualization visualization overlays probabilities previews imagesets",
}
SPLIT_WORDS = {
    "train": "train training traincrop",
    "val": "val valid validation valcrop",
    "test": "test testing testcrop",
}
ROLE_BY_WORD = {word: role for role, words in ROLE_WORDS.items() for word in words.split()}
SPLIT_BY_WORD = {word: split for split, words in SPLIT_WORDS.items() for word in words.split()}
KEYWORDS = {*ROLE_BY_WORD, *SPLIT_BY_WORD}
STOP_WORDS = {"dir", "set", "data", "ground", "seg", "segmentation", "machine"}
# Supervisely exports previews and instance masks beside masks_machine.
PREVIEW_DIRECTORIES = {"masks_human", "masks_instances"}


class PathInfo(NamedTuple):
    role: str | None = None
    split: str | None = None
    directories: tuple[str, ...] = ()  # those that name neither a role nor a split


def _tokenize(name: str) -> list[str]:
    """Drop the year of COCO's "train2017", and split CamVid's "trainannot"."""
    name = re.sub(r"20\d\d$", "", name.casefold())
    return re.findall(r"[^\W_]+", re.sub(r"annot$", " annot", name))


def parse_split(name: str) -> str | None:
    return next((SPLIT_BY_WORD[word] for word in _tokenize(name) if word in SPLIT_BY_WORD), None)


@lru_cache(maxsize=1024)
def parse_directory(directory: PurePath) -> PathInfo:
    """Parse a path relative to the dataset root. `masks` takes precedence over `crack_masks`."""
    role = fallback_role = split = None
    remainder: list[str] = []
    for depth, name in enumerate(directory.parts, 1):
        if name.casefold() in PREVIEW_DIRECTORIES:
            return PathInfo("other")
        words = _tokenize(name)
        is_laboratory = words == ["lab"] and depth < len(directory.parts)
        roles = {ROLE_BY_WORD[word] for word in words if word in ROLE_BY_WORD and not is_laboratory}
        named_role = max(roles, key=list(ROLE_WORDS).index, default=None)
        if set(words) <= KEYWORDS | STOP_WORDS and (named_role or parse_split(name)):
            role, split = role or named_role, split or parse_split(name)
        elif named_role and not role:
            fallback_role, split = named_role, split or parse_split(name)
            remainder += filter(None, ["_".join(word for word in words if word not in KEYWORDS)])
        else:
            remainder.append(name)
    return PathInfo(role or fallback_role, split, tuple(remainder))
