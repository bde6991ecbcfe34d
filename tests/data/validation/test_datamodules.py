"""Every way to add a dataset makes the checks of `crackseg check`."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from crackseg.data import AnnotationOptions, Crack500, CrackData, DeepCrack, Folder
from crackseg.data.samples import folder_samples
from crackseg.errors import InputError
from crackseg.io.mask_metadata import MaskMetadata, compute_mask_sha256
from tests.helpers import read_array, save_image, write_crack500, write_deepcrack


class CustomData(CrackData):
    title = "custom"

    def __init__(self, root, reading=AnnotationOptions()):  # noqa: B008
        super().__init__()
        self.root, self.reading = Path(root), reading

    def parts(self):
        return {
            split: folder_samples(
                self.root / f"{split}_img", self.root / f"{split}_lab", str, self.reading
            )
            for split in ("train", "test")
        }


def list_files(pattern):
    """Return the training files first."""
    return sorted(Path("d").rglob(pattern), key=lambda path: ("train" not in str(path), path))


def invert_masks(count=None):
    for path in list_files("*.png")[:count]:
        save_image(path, 255 - read_array(path))


def assign_two_classes():
    for index, path in enumerate(list_files("*.png")):
        save_image(path, read_array(path) // 255 * np.uint8(1 + index % 2))


def clear_masks():
    for path in list_files("*.png"):
        save_image(path, np.zeros_like(read_array(path)))


def copy_training_pair_into_test():
    for pattern in ("*.jpg", "*.png"):
        paths = list_files(pattern)
        shutil.copy(paths[0], next(path for path in paths if "test" in str(path)))


def rotate_image():
    exif = Image.Exif()
    exif[274] = 3
    path = list_files("*.jpg")[0]
    save_image(path, read_array(path), exif=exif)


def mark_mask_as_predicted():
    path = list_files("*.png")[0]
    metadata = MaskMetadata("", compute_mask_sha256(read_array(path) > 0), predicted=True)
    save_image(path, read_array(path), pnginfo=metadata.to_png_info())


def list_mask_in_manifest():
    """As version 0.1 recorded its outputs, without metadata in the file."""
    path = list_files("*.png")[0]
    entry = {
        "format_version": 1,
        "name": path.relative_to("d").as_posix(),
        "sha256": hashlib.sha256(path.read_bytes()).hexdigest(),
        "source": [],
    }
    Path("d/.crackseg-outputs.jsonl").write_text(json.dumps(entry))


@pytest.mark.parametrize("datamodule_class", [Folder, CustomData, DeepCrack, Crack500])
@pytest.mark.parametrize(
    ("corrupt", "cause"),
    [
        (invert_masks, "foreground"),
        (lambda: invert_masks(count=1), "foreground"),
        (assign_two_classes, "several classes"),
        (clear_masks, "No training"),
        (copy_training_pair_into_test, "several splits"),
        (rotate_image, "both orientations"),
        (mark_mask_as_predicted, "accept_predictions"),
        (list_mask_in_manifest, "accept_predictions"),
    ],
)
def test_every_datamodule_refuses_the_same_labels(datamodule_class, corrupt, cause):
    (write_crack500 if datamodule_class is Crack500 else write_deepcrack)(Path("d"))
    corrupt()
    with pytest.raises(InputError, match=cause):
        datamodule_class(root="d").setup("fit")


def test_folder_samples_takes_the_option_that_its_error_names():
    write_deepcrack(Path("d"))
    expected = read_array("d/test_lab/10-0.png") > 0
    invert_masks()
    with pytest.raises(InputError, match=r"(?s)--crack=dark.*reading=AnnotationOptions"):
        CustomData("d").setup("fit")
    data = CustomData("d", AnnotationOptions(crack="dark"))
    data.setup("fit")
    assert np.array_equal(data.splits["test"][0].load_arrays()[1], expected)
