"""The bundled datamodules, on synthetic data in each layout and on the published datasets."""

import shutil

import numpy as np
import pytest

from crackseg.data import CCIC, Crack500, DeepCrack, Folder, ManySurfaces
from crackseg.data.datamodules.base import FullImageDataset
from crackseg.data.samples import Sample
from crackseg.data.splits import hold_out
from crackseg.data.transforms.five_crops import FiveCrops
from crackseg.errors import InputError
from tests.helpers import run_cli, save_image, write_pairs


def set_up(data):
    data.setup("fit")
    return data


def get_split_sizes(data):
    return [len(samples) for samples in data.splits.values()]


def count_test_crops(data):
    return sum(
        len(data.five_crops.select_windows(sample.load_arrays()[1]))
        for sample in data.splits["test"]
    )


@pytest.fixture
def copy_dataset(synthetic_data, tmp_path):
    return lambda name: shutil.copytree(synthetic_data / name, tmp_path / name)


@pytest.mark.parametrize(
    ("corrupt", "words"),
    [
        (lambda root: shutil.rmtree(root / "test_lab"), ["lacks test_lab"]),
        (lambda root: (root / "train_lab/01-0.png").unlink(), ["01-0.jpg"]),
        (lambda root: (root / "test_img/10-1.jpg").write_text("x"), ["10-1.jpg is damaged"]),
        (lambda root: save_image(root / "test_lab/10-0.png", np.eye(5) > 0), ["10-0.png is 5x5"]),
    ],
)
def test_invalid_files_are_reported_before_the_run_directory_is_created(
    copy_dataset, tmp_path, corrupt, words
):
    corrupt(root := copy_dataset("deepcrack"))
    run_cli("fit", "-c", "sead_deepcrack", "-c", "smoke", f"--data.root={root}").assert_failed(
        *words
    )
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize(
    ("experiment", "hint"),
    [("unet_crack500", "github.com"), ("fan_ccic", "doi.org"), ("sead_ccic_masks", "masks/")],
)
def test_missing_dataset_error_gives_its_source(experiment, hint):
    run_cli("fit", "-c", experiment, "--data.root=nowhere").assert_failed("nowhere", hint)


@pytest.mark.parametrize("dataset", [DeepCrack, Crack500, CCIC])
def test_other_images_in_a_public_layout_are_private(dataset):
    data = set_up(dataset())
    assert not data.is_public
    assert data.title.startswith("custom set")


def test_crack500_keeps_its_own_validation_images():
    assert get_split_sizes(set_up(Crack500())) == [3, 3, 3]
    assert get_split_sizes(set_up(Crack500(val_fraction=0))) == [6, 0, 3]


def test_crack500_lists_from_windows(copy_dataset):
    listing = copy_dataset("crack500") / "train.txt"
    text = listing.read_text().replace("/", "\\").replace("\n", " \r\n") + "\r\n"
    listing.write_bytes(text.encode("utf-8-sig"))
    names = set_up(Crack500(root=listing.parent)).get_split_names()
    assert names == set_up(Crack500()).get_split_names()
    listing.write_bytes(text.encode("utf-16"))
    with pytest.raises(InputError, match="UTF-8"):
        set_up(Crack500(root=listing.parent))


@pytest.mark.parametrize("seed", range(3))
def test_duplicates_in_ccic_stay_in_one_split(copy_dataset, seed):
    root = copy_dataset("ccic")
    for path in list(root.glob("*/*.jpg")):
        shutil.copy(path, path.with_stem(f"copy{path.stem}"))
    data = set_up(CCIC(root=root, crop_size=32, split_seed=seed))
    images = [
        {sample.load_arrays()[0].tobytes() for sample in split} for split in data.splits.values()
    ]
    assert sum(map(len, images)) == len(set.union(*images)) == 48
    assert sum(sample.load_arrays()[1].item() for sample in data.splits["test"]) == 12


def test_folder_with_and_without_split_directories(tmp_path):
    assert get_split_sizes(set_up(Folder(name="ccic_masks"))) == [7, 1, 2]
    for seed, (split, names) in enumerate((("train", "abcd"), ("val", "ef"), ("test", "g"))):
        write_pairs(tmp_path / split / "images", tmp_path / split / "masks", names, seed=seed)
    assert get_split_sizes(set_up(Folder(tmp_path))) == [4, 2, 1]


@pytest.mark.parametrize(("factor", "expected"), [(0.5, [0, 50, 100]), (1.5, [0, 150, 255])])
def test_brightness_multiplies_and_clips(factor, expected):
    sample = Sample("a", "a", lambda: (np.uint8([[[0, 100, 200]]]), np.ones((1, 1), bool)))
    assert FullImageDataset([[sample]], factor)[0].images.flatten().tolist() == expected


def test_published_deepcrack(real_data):
    root = real_data("deepcrack")
    data = set_up(DeepCrack(root=root, val_fraction=0, five_crops=FiveCrops(mirror=True)))
    assert (data.title, data.is_public, get_split_sizes(data)) == ("DeepCrack", True, [300, 0, 237])
    assert (len(data.training_samples), count_test_crops(data)) == (7888, 900)
    splits = hold_out(data.splits["train"], 0.1, seed=0)
    assert [*map(len, splits)] == [270, 30]
    train, val = ({sample.name.split("-")[0] for sample in split} for split in splits)
    assert not train & val


def test_published_crack500(real_data):
    data = set_up(Crack500(root=real_data("crack500"), five_crops=FiveCrops()))
    assert (data.is_public, get_split_sizes(data)[:2]) == (True, [1896, 348])
    assert len(data.training_samples) == 21704


def test_published_ccic(real_data):
    data = CCIC(root=real_data("ccic"))
    splits = data.parts()
    assert (data.is_public, len(splits["train"]), len(splits["test"])) == (True, 30000, 10000)


def test_many_surfaces_trains_on_no_held_out_image_and_no_unlabeled_crack():
    data = ManySurfaces(deepcrack_repeats=3, val_fraction=0.2)
    data.setup("fit")
    names = [sample.name for sample in data.training_samples]
    assert not set(names) & {s.name for s in data.splits["val"] + data.splits["test"]}
    directories = {name.rpartition("/")[0] for name in names}
    assert directories == {"", "traincrop", "Negative"}
    assert {names.count(name) for name in names if "/" not in name} == {3}
    assert not any(s.load_arrays()[1].any() for s in data.splits["train"] if "Negative" in s.name)
