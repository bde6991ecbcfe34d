"""`crackseg check`, and its agreement with the Folder datamodule."""

import shutil
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from crackseg.data import Folder
from crackseg.errors import InputError
from tests.helpers import read_array, run_cli, save_image, write_pairs


def write_dataset(root=Path("d"), names="abcde", seed=0):
    write_pairs(root / "images", root / "masks", names, seed=seed)


def test_summary_and_contact_sheet():
    write_dataset()
    save_image(Path("d/masks/a.png"), np.zeros((64, 64), np.uint8))
    masks = [read_array(path) for path in Path("d/masks").iterdir()]
    summary = run_cli("check", "d", "--json", "--sheet=sheet.png").json()
    assert summary["crack_fraction"] == sum(map(np.count_nonzero, masks)) / sum(map(np.size, masks))
    assert (summary["photos"], summary["crack_free_photos"]) == (5, 1)
    assert summary["sizes"] == {"55x64": 2, "64x64": 3}
    sheet = read_array("sheet.png").astype(int)
    assert 0.01 < np.mean(sheet[..., 0] - sheet[..., 1] > 60) < 0.2
    run_cli("check", "d", "--sheet=sheet.png").assert_failed("exists")


@pytest.mark.parametrize(
    ("corrupt", "words"),
    [
        (lambda: Path("d/train/masks/a.png").unlink(), ["a.jpg has no label", "--unlabelled"]),
        (lambda: Path("d/train/images/a.jpg").unlink(), ["a.png has no image"]),
        (lambda: save_image(Path("d/train/masks/a.png"), np.eye(5) > 0), ["a.png is 5x5"]),
        (lambda: Path("d/train/images/a.jpg").write_text("x"), ["a.jpg is damaged"]),
        (lambda: write_dataset(Path("d/test"), "z"), ["several splits", "z.jpg", "a.jpg"]),
        (lambda: Path("d/train/masks/a.txt").touch(), ["masks and yolo", "--label_format"]),
    ],
)
def test_check_and_folder_report_the_same_errors(corrupt, words):
    write_dataset(Path("d/train"))
    corrupt()
    run_cli("check", "d").assert_failed(*words)
    with pytest.raises(InputError) as error:
        Folder("d").setup("fit")
    assert all(word in str(error.value) for word in words)


def test_unlabelled_option_resolves_images_without_labels():
    write_dataset()
    Path("d/masks/a.png").unlink()
    for option, counts in (("crack_free", (5, 1)), ("skip", (4, 0))):
        summary = run_cli("check", "d", f"--unlabelled={option}", "--json").json()
        assert (summary["photos"], summary["crack_free_photos"]) == counts
        assert "a.jpg" in summary["notes"][0]


@pytest.mark.parametrize("seed", range(3))
def test_recompressed_image_stays_in_the_split_of_its_original(seed):
    write_pairs(Path("d/images"), Path("d/masks"), "abcdefgh", size=192)
    for path in list(Path("d/images").iterdir()):
        Image.open(path).save(path.with_stem(f"{path.stem}2"), quality=60)
        shutil.copy(f"d/masks/{path.stem}.png", f"d/masks/{path.stem}2.png")
    (data := Folder("d", split_seed=seed)).setup("fit")
    splits = [{name[0] for name in names} for names in data.get_split_names().values()]
    assert sum(map(len, splits)) == 8
    assert all(splits)


def test_deepcrack_leak_is_noted(real_data):
    summary = run_cli("check", real_data("deepcrack"), "--json").json()
    assert summary["splits"] == {"train": 300, "test": 237}
    [note] = summary["notes"]
    assert "11158" in note and "11216" in note


@pytest.mark.parametrize(
    ("counts", "is_sufficient"),
    [
        ({"train": 2}, False),
        ({"train": 3}, True),
        ({"train": 1, "test": 4}, False),
        ({"train": 2, "test": 1}, True),
        ({"train": 1, "val": 4}, False),
        ({"train": 1, "val": 1, "test": 1}, True),
        ({"val": 1, "test": 4}, False),
        ({"test": 3}, True),
    ],
)
def test_dataset_is_ready_only_if_it_can_be_split(counts, is_sufficient):
    for seed, (split, count) in enumerate(counts.items()):
        write_dataset(Path("d", split), "abcde"[:count], seed=10 * seed)
    output = run_cli("check", "d").stdout
    assert ("Ready for training." in output) == is_sufficient
    assert ("split again" in output) == ("train" not in counts)
    data = Folder("d")
    if is_sufficient:
        data.setup("fit")
        assert all(data.splits.values())
    else:
        with pytest.raises(InputError, match="too few distinct images"):
            data.setup("fit")


def test_holding_out_the_test_leaves_a_source_for_validation():
    write_dataset(Path("d"), "abc")
    for file, copy in product([*Path("d").rglob("a.*")], range(5)):
        shutil.copy(file, file.with_stem(f"a{copy}"))
    data = Folder("d")
    data.setup("fit")
    assert {split: len(samples) for split, samples in data.splits.items()} == {
        "train": 6,
        "val": 1,
        "test": 1,
    }
