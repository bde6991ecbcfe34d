"""How `crackseg segment` names its outputs, and which files it does not replace."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from crackseg.data.datamodules.generated import generate_sample
from tests.helpers import read_array, read_directory_contents, run_cli, save_image, write_pairs


def write_images(*names):
    """Write images whose width is 40 + their index, which identifies their masks."""
    for index, name in enumerate(names):
        save_image(Path(name), generate_sample(64, index)[0][:, : 40 + index])


def run_segment(*inputs, output_directory="out"):
    """Return the index of the source image of each mask."""
    result = run_cli("segment", *inputs, "--out", output_directory)
    assert result.exit_code == 0, result.stderr
    directory = Path(output_directory, "masks")
    return {
        path.relative_to(directory).as_posix(): read_array(path).shape[1] - 40
        for path in read_directory_contents(directory)
    }


@pytest.mark.parametrize(
    ("inputs", "names"),
    [
        (["p"], {"p/a/b.jpg": "a/b.png", "p/c.v2.JPG": "c.v2.png"}),
        (["p"], {"p/a.jpg": "a.jpg.png", "p/a.png": "a.png.png", "p/b.jpg": "b.png"}),
        (["p", "q"], {"p/a.jpg": "p/a.png", "q/a.jpg": "q/a.png", "q/b.jpg": "b.png"}),
        (["p/x/a.jpg", "q/x/a.jpg"], {"p/x/a.jpg": "p/x/a.png", "q/x/a.jpg": "q/x/a.png"}),
        (["p", "p/a.jpg", "./p/"], {"p/a.jpg": "a.png"}),
        (
            ["p"],
            {"p/a.jpg": "a.jpg.png", "p/a.png": "a.png.png", "p/a.jpg.bmp": "a.jpg.bmp.png"},
        ),
    ],
)
def test_output_names_are_unique(inputs, names):
    write_images(*names)
    assert run_segment(*inputs) == {mask: index for index, mask in enumerate(names.values())}


def test_names_differ_in_more_than_case():
    write_images("p/a.jpg", "p/A.jpg")
    assert len({name.lower() for name in run_segment("p")}) == len(list(Path("p").iterdir()))


def test_hidden_files_are_skipped_and_links_are_followed_once():
    write_images("p/a.jpg", "elsewhere/b.jpg", "p/.thumbnails/a.png")
    Path("p/._a.jpg").write_text("metadata")
    Path("p/linked").symlink_to("../elsewhere")
    Path("p/loop").symlink_to(".")
    assert run_segment("p") == {"a.png": 0, "linked/b.png": 1}


def test_earlier_outputs_are_not_inputs():
    write_images("p/a.jpg")
    assert run_cli("segment", "p", "--out=p/first", "--overlays").exit_code == 0
    for directory in ("p/first", "p/second", "p", "p"):
        assert run_segment("p", output_directory=directory) == {"a.png": 0}


def test_labels_are_never_replaced_nor_mixed_with_predictions(tmp_path):
    write_pairs(tmp_path / "data/images", tmp_path / "data/masks", "ab")
    write_images("data/images/unlabelled.jpg")
    before = read_directory_contents(tmp_path)
    run_cli("segment", "data/images", "--out", "data").assert_failed("data/masks/a.png", "--out")
    assert read_directory_contents(tmp_path) == before


def test_edited_mask_is_kept_and_others_are_replaced():
    write_images("p/a.jpg", "p/b.jpg")
    run_segment("p")
    corrected = save_image(Path("out/masks/a.png"), np.eye(64, 40, dtype=bool)).read_bytes()
    save_image(Path("p/b.jpg"), np.zeros((5, 7), np.uint8))
    run_cli("segment", "p", "--out=out").assert_failed("a.png has changed")
    assert Path("out/masks/a.png").read_bytes() == corrected
    assert read_array("out/masks/b.png").shape == (5, 7)


def test_mask_of_another_image_with_the_same_name_is_kept():
    write_images("monday/a.jpg", "tuesday/a.jpg", "tuesday/b.jpg")
    run_segment("monday")
    before = read_directory_contents(Path("out"))
    run_cli("segment", "tuesday", "--out=out").assert_failed("another image")
    assert read_directory_contents(Path("out")) == before
    shutil.move("monday", "moved")
    shutil.move("out", "results")
    assert run_segment("moved", output_directory="results") == {"a.png": 0}


def test_truncated_manifest_loses_only_its_last_entry():
    write_images("p/a.jpg", "p/b.jpg")
    run_segment("p/a.jpg")
    with Path("out/.crackseg-outputs.jsonl").open("a") as manifest:
        manifest.write('\n{"format_version": 1, "na')
    assert run_segment("p") == run_segment("p") == {"a.png": 0, "b.png": 1}


def test_invalid_paths_are_reported():
    write_images("a.jpg")
    Path("empty").mkdir()
    run_cli("segment", "a.jpg", "typo", "--out=out").assert_failed("There is no typo")
    run_cli("segment", "empty", "--out=out").assert_failed("no images in empty")
    run_cli("segment", "a.jpg", "--out=a.jpg").assert_failed("is a file")
    run_cli("segment", "a.jpg", "--out=").assert_failed("empty")
    assert not Path("out").exists()
