import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from crackseg.data.datamodules.generated import generate_sample
from crackseg.io.mask_metadata import is_unreviewed_prediction
from tests.helpers import read_array, run_cli, save_image


@pytest.fixture
def mask_path():
    save_image(Path("a.png"), generate_sample(64, 0)[0])
    assert run_cli("segment", "a.png", "--out=out").exit_code == 0
    return Path(shutil.copy("out/masks/a.png", "copy.png"))


def test_predicted_mask_records_its_image_and_pixels(mask_path):
    with Image.open(mask_path) as image:
        assert json.loads(image.text["crackseg"]) == {
            "image_sha256": hashlib.sha256(Path("a.png").read_bytes()).hexdigest(),
            "mask_sha256": hashlib.sha256(np.packbits(read_array(mask_path) > 0)).hexdigest(),
            "predicted": True,
        }
    assert is_unreviewed_prediction(mask_path)


@pytest.mark.parametrize("color", [None, (255, 0, 0, 255), (255, 255, 255, 255), (0, 0, 0, 0)])
def test_editor_that_keeps_the_chunk_counts_only_if_pixels_change(mask_path, color):
    with Image.open(mask_path) as image:
        png_info, pixels = PngInfo(), np.array(image.convert("RGBA"))
        png_info.add_text("crackseg", image.text["crackseg"], zip=True)
    if color:
        pixels[tuple(np.argwhere(pixels[..., 0] == 0)[0])] = color
    assert is_unreviewed_prediction(save_image(mask_path, pixels, pnginfo=png_info)) == (
        color is None
    )


def test_other_files_are_not_predictions():
    Path("text.png").write_text("no image")
    paths = [save_image(Path(name), np.eye(8, dtype=bool)) for name in ("label.png", "label.bmp")]
    assert not any(map(is_unreviewed_prediction, [*paths, Path("text.png"), Path("missing.png")]))
