"""EXIF orientation and transparency apply to an image and its label alike."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from crackseg.data import AnnotationOptions
from crackseg.data.datamodules.generated import generate_sample
from crackseg.errors import InputError
from tests.data.datasets import load_masks
from tests.helpers import run_cli, save_image


@pytest.mark.parametrize("suffix", ["jpg", "heic"])
def test_rotated_image_with_a_mask_on_its_stored_pixels(suffix):
    image, mask = generate_sample(64, 1, 0)
    exif = Image.Exif()
    exif[274] = 3
    save_image(Path(f"d/images/0.{suffix}"), image, exif=exif.tobytes())
    save_image(Path("d/masks/0.png"), mask)
    run_cli("check", "d").assert_failed("both orientations", "--orientation")
    assert np.array_equal(load_masks(orientation="stored")[0], np.rot90(mask, 2))
    assert np.array_equal(load_masks(orientation="upright")[0], mask)
    save_image(Path("d/masks/0.png"), mask, exif=exif)  # with its own tag, it is rotated once
    assert np.array_equal(load_masks(orientation="stored")[0], np.rot90(mask, 2))


@pytest.mark.parametrize("name", ["orientation", "unlabelled", "label_format", "polygons"])
def test_unknown_option_value_is_rejected(name):
    with pytest.raises(InputError, match=f"Expected {name} in .*, got 'Stored'"):
        AnnotationOptions(**{name: "Stored"})


def test_transparent_pixels_are_never_crack():
    image, mask = generate_sample(64, 1, 0)
    is_opaque = np.broadcast_to(np.arange(64) < 32, mask.shape)
    assert (mask & is_opaque).any() and (mask & ~is_opaque).any()
    save_image(Path("d/images/0.png"), np.dstack([image, is_opaque * np.uint8(255)]))
    save_image(Path("d/masks/0.png"), mask)
    assert np.array_equal(load_masks()[0], mask & is_opaque)
