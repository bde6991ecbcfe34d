"""Images without shapes are crack-free, unless they suggest a partial export."""

import shutil
from pathlib import Path

import pytest

from tests.data.datasets import FORMATS, OUTLINE, run_check, write_dataset, write_image
from tests.helpers import run_cli


@pytest.mark.parametrize("label_format", FORMATS)
def test_mostly_unannotated_images_are_ambiguous(label_format):
    write_dataset(label_format, [[OUTLINE], [OUTLINE], [], []])
    assert run_check()["crack_free_photos"] == 2
    write_dataset(label_format, [[OUTLINE], [], [], []])
    run_cli("check", "d").assert_failed("3 of 4 images have no annotation", "--unlabelled=skip")
    for option, expected in (("skip", (1, 0)), ("crack_free", (4, 3))):
        summary = run_check(f"--unlabelled={option}")
        assert (summary["photos"], summary["crack_free_photos"]) == expected


def test_one_unannotated_coco_file_among_others_is_ambiguous():
    write_dataset("coco", [[], []])
    for index in (0, 1):
        write_image(index + 10, "val").rename(f"val/{index}.png")
    shutil.move("d/annotations.json", "val")
    write_dataset("coco", [[OUTLINE]] * 4)
    Path("d").rename("train")
    Path("d").mkdir()
    for split in ("train", "val"):
        shutil.move(split, "d")
    run_cli("check", "d").assert_failed("2 of 2 images have no annotation", "val")


@pytest.mark.parametrize(("empty_count", "expected_code"), [(2, 0), (3, 1)])
def test_small_split_may_be_mostly_crack_free(empty_count, expected_code):
    write_dataset("yolo", [[]] * empty_count + [[OUTLINE]] * (8 - empty_count))
    for path in [*Path("d").glob("*/*.*")]:
        directory = path.parent / ("val" if int(path.stem) < 3 else "train")
        directory.mkdir(exist_ok=True)
        path.rename(directory / path.name)
    assert run_cli("check", "d").exit_code == expected_code
