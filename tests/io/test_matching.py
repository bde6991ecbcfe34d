"""The image-to-label matcher."""

from pathlib import PurePath

import pytest

from crackseg.io.matching import MatchKey, match_files


def match_names(images, labels, parents=()):
    return match_files(
        {name: MatchKey.from_relative_path(PurePath(name), parents) for name in images},
        {name: MatchKey.from_relative_path(PurePath(name)) for name in labels},
    )


@pytest.mark.parametrize(
    "expected",
    [
        {"a.jpg": "a.png", "A.jpg": "A.png", "b.JPG": "B.png"},
        {"a.jpg": "a.jpg.png", "a.png": "a.png.png"},
        {"a.jpg": "a.png", "a_mask.jpg": "a_mask.png", "img_b.jpg": "b-GT.png"},
        {"x/a.jpg": "x/a_mask.png", "y/a.jpg": "y/a.png", "\u00e9.jpg": "e\u0301.png"},
    ],
)
def test_each_image_gets_its_closest_label(expected):
    assert match_names(expected, reversed(expected.values())) == expected


@pytest.mark.parametrize(
    ("images", "labels"),
    [(["a.jpg", "a.tif"], ["a.png"]), (["a.jpg"], ["a.png", "a.bmp"]), (["a.jpg"], ["x/a.png"])],
)
def test_ambiguous_names_and_other_directories_are_not_matched(images, labels):
    assert match_names(images, labels) == {}


def test_label_with_the_most_parent_directories_is_preferred():
    labels = ["a.png", "site/a.png", "other/site/a.png"]
    assert match_names(["a.jpg"], labels, ("home", "site")) == {"a.jpg": "site/a.png"}
