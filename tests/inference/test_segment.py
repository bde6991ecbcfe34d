"""`crackseg segment`, `lightning predict` and the Python API, with the shipped weights."""

import struct
import sys
import zlib
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from crackseg import Model
from crackseg.data.datamodules.generated import generate_sample
from crackseg.errors import InputError
from crackseg.inference import segment_images
from crackseg.inference.model_file import save_model
from crackseg.inference.model_info import ModelInfo
from crackseg.inference.predictor import DEFAULT_ONNX_PATH, DEFAULT_WEIGHTS_PATH
from crackseg.inference.tiling import predict_tiled
from tests.helpers import (
    CustomNet,
    compute_mask_f1,
    read_array,
    run_cli,
    run_subprocess,
    save_image,
)

IMAGE, LABEL = (pixels[:200] for pixels in generate_sample(288, 5))
GRAY = np.asarray(Image.fromarray(IMAGE).convert("L"))


@pytest.fixture(scope="module")
def model():
    return Model()


def run_segment(*arguments):
    result = run_cli("segment", *arguments, "--out", "out")
    assert result.exit_code == 0, result.stderr
    return result


def test_shipped_model_detects_a_crack_and_nothing_on_a_uniform_image(model):
    segmentation = model.segment(IMAGE)
    dilated_mask = cv2.dilate(segmentation.mask.view(np.uint8), np.ones((5, 5)))
    assert dilated_mask[LABEL].mean() > 0.9
    assert segmentation.crack_fraction < 3 * LABEL.mean()
    assert not model.segment(np.full((99, 99, 3), 150, np.uint8)).mask.any()


def test_shipped_int8_and_fp32_files_agree(model):
    original = Model(DEFAULT_WEIGHTS_PATH, "cpu")
    original.info.provenance["precision"] = "int8"
    assert model.info == original.info
    fp32, int8 = original.segment(IMAGE), model.segment(IMAGE)
    assert compute_mask_f1(fp32.mask, int8.mask) > 0.98
    assert np.abs(fp32.logits - int8.logits)[fp32.mask].mean() < 0.3
    assert sum(file.stat().st_size for file in DEFAULT_WEIGHTS_PATH.parent.iterdir()) < 15e6


def test_command_outputs_match_the_python_segmentation(tmp_path, model):
    save_image(tmp_path / "photos/a b/Riß 裂缝.PNG", IMAGE)
    result = run_segment("photos", "--overlays", "--probabilities")
    segmentation = model.segment("photos/a b/Riß 裂缝.PNG")
    assert "1 of 1 image in" in result.stdout
    assert np.array_equal(read_array("out/masks/a b/Riß 裂缝.png"), segmentation.mask * 255)
    probabilities = read_array("out/probabilities/a b/Riß 裂缝.png")
    np.testing.assert_allclose(
        probabilities / 255, 1 / (1 + np.exp(-segmentation.logits)), atol=0.002
    )
    redness = -np.diff(read_array("out/overlays/a b/Riß 裂缝.jpg").astype(int))[..., 0]
    assert redness[segmentation.mask].mean() > 70 > 20 > redness[~segmentation.mask].mean()


def test_segment_command_does_not_import_torch(tmp_path):
    save_image(tmp_path / "wall.jpg", IMAGE)
    program = [sys.executable, "-X", "importtime", "-m", "crackseg"]
    result = run_subprocess("segment", "wall.jpg", "--out", "out", program=program)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert result.exit_code == 0
    assert "onnxruntime" in imported
    assert not imported & {"torch", "lightning"}


def test_masks_are_upright_for_every_exif_orientation(tmp_path, model):
    # How each orientation stores an upright image, from the EXIF standard.
    stored = [IMAGE, IMAGE[:, ::-1], IMAGE[::-1, ::-1], IMAGE[::-1], IMAGE.swapaxes(0, 1)]
    stored += [np.rot90(IMAGE), np.rot90(IMAGE, 2).swapaxes(0, 1), np.rot90(IMAGE, -1)]
    for orientation, pixels in enumerate(stored, 1):
        exif = Image.Exif()
        exif[274] = orientation
        save_image(tmp_path / f"in/{orientation}.png", pixels, exif=exif.tobytes())
    run_segment("in")
    expected = model.segment(IMAGE).mask * 255
    for orientation in range(1, 9):
        assert np.array_equal(read_array(f"out/masks/{orientation}.png"), expected)


def test_segment_images_returns_results_failures_and_skipped_files(model, capsys):
    good_path, bad_path = (save_image(Path("in", name), IMAGE) for name in ("a.png", "b.png"))
    assert not segment_images("in", "out").failures
    bad_path.write_text("damaged")
    Path("in/clip.mp4").write_text("stub")
    summary = segment_images(["in"], "out", model, overlays=True)
    assert summary.crack_fractions == {good_path: (read_array("out/masks/a.png") > 0).mean()}
    assert summary.output_paths == {
        good_path: {"masks": Path("out/masks/a.png"), "overlays": Path("out/overlays/a.jpg")}
    }
    assert list(summary.failures) == [bad_path]
    assert summary.stale_masks == [Path("out/masks/b.png")]
    assert [file.relative_path for file in summary.skipped] == ["clip.mp4"]
    assert not capsys.readouterr().out
    run_cli("segment", "in", "--out=out").assert_failed("earlier run: out/masks/b.png")
    with pytest.raises(InputError, match="loaded Model"):
        segment_images("in", "out", model, threshold=0.3)


def test_common_modes_and_bit_depths_give_the_same_mask(tmp_path, model):
    image, directory = Image.fromarray(IMAGE), tmp_path / "in"
    save_image(directory / "deep.png", GRAY * np.uint16(257))
    save_image(directory / "twelve_bits.tiff", GRAY * np.uint16(16))
    cv2.imwrite(directory / "deep_colour.tif", IMAGE[..., ::-1] * np.uint16(257))
    image.save(
        directory / "drone.JPG", "MPO", save_all=True, append_images=[image.reduce(4)], quality=95
    )
    for name, mode in {"a.bmp": "RGB", "b.png": "RGBA", "c.tif": "CMYK", "d.png": "LA"}.items():
        image.convert(mode).save(directory / name)
    image.convert("CMYK").save(directory / "print.jpeg", quality=95)
    image.quantize().save(directory / "palette.png")
    image.save(directory / "misnamed.jpg", "PNG")
    run_segment("in")
    expected = model.segment(IMAGE).mask
    for path in directory.iterdir():
        assert compute_mask_f1(read_array(f"out/masks/{path.stem}.png"), expected) > 0.9, path


def test_transparent_pixels_are_not_crack(model):
    assert not model.segment(np.dstack([IMAGE, np.zeros_like(GRAY)])).mask.any()


def test_segment_accepts_arrays_and_pillow_images(tmp_path, model):
    expected, exif = model.segment(IMAGE).mask, Image.Exif()
    exif[274] = 6
    rotated = Image.open(save_image(tmp_path / "rotated.png", np.rot90(IMAGE), exif=exif))
    for image in (rotated, IMAGE / 255, IMAGE * np.uint16(257), np.asfortranarray(IMAGE)):
        assert np.array_equal(model.segment(image).mask, expected)
    assert compute_mask_f1(model.segment(GRAY).mask, expected) > 0.9
    for invalid_array in (IMAGE.transpose(2, 0, 1), IMAGE[:0], None):
        with pytest.raises(InputError, match="Expected"):
            model.segment(invalid_array)


@pytest.mark.parametrize("shape", [(1, 1), (1, 3000), (2100, 2), (17, 33)])
def test_mask_has_the_shape_of_the_image(model, shape):
    assert model.segment(np.zeros(shape, np.uint8)).mask.shape == shape


def test_mask_does_not_depend_on_the_tile_grid(model):
    image = np.tile(generate_sample(352, 1)[0], (3, 4, 1))
    untiled_mask = predict_tiled(model.backend, image, None, max_tile_size=2048) > 0
    assert compute_mask_f1(model.segment(image).mask, untiled_mask) > 0.995
    assert compute_mask_f1(model.segment(image[96:, 160:]).mask, untiled_mask[96:, 160:]) > 0.98


def test_threshold_option_overrides_the_stored_threshold(tmp_path, model):
    save_image(tmp_path / "wall.png", IMAGE)
    run_segment("wall.png", "--threshold=0.9", "--model", DEFAULT_ONNX_PATH)
    assert (
        compute_mask_f1(read_array("out/masks/wall.png"), model.segment(IMAGE).probabilities >= 0.9)
        > 0.999
    )
    run_cli("segment", "wall.png", "--out=out", "--threshold=50").assert_failed("threshold=50")


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [15_812, 60_000])
def test_oversized_image_is_rejected_from_its_header(tmp_path, side):
    content = bytearray(save_image(tmp_path / "large.png", GRAY).read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "large.png").write_bytes(content)
    run_cli("segment", "large.png", "--out=out").assert_failed("large.png", "250 megapixels")


def test_damaged_files_are_reported_and_others_are_segmented(tmp_path):
    for suffix in ("jpg", "png", "tif", "webp", "bmp", "heic"):
        path = save_image(tmp_path / f"in/cut_{suffix}.{suffix}", IMAGE)
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    (tmp_path / "in/empty.jpg").touch()
    damaged_names = [path.name for path in (tmp_path / "in").iterdir()]
    save_image(tmp_path / "in/good.jpg", IMAGE)
    run_cli("segment", "in", "--out=out").assert_failed("7 of 8", *damaged_names)
    assert [path.name for path in (tmp_path / "out/masks").iterdir()] == ["good.png"]


def test_run_directory_model_file_and_predict_agree(tmp_path, finished_run):
    save_image(tmp_path / "wall.png", IMAGE)
    expected = Model(finished_run).segment(IMAGE).probabilities * 255
    assert np.ptp(expected) > 50
    for name, arguments in {
        "directory": ["segment", "--model", finished_run],
        "file": ["segment", "--model", finished_run / "model.safetensors"],
        "predict": ["predict", "--config", finished_run / "config.yaml"],
    }.items():
        assert run_cli(*arguments, "wall.png", "--out", name, "--probabilities").exit_code == 0
        np.testing.assert_allclose(read_array(f"{name}/probabilities/wall.png"), expected, atol=1)


def test_user_defined_net_requires_net_class_to_segment_and_export(tmp_path):
    (tmp_path / "run").mkdir()
    info = ModelInfo({"class_path": "tests.helpers.CustomNet"}, 0.5, {})
    save_model(tmp_path / "run/model.safetensors", CustomNet(), info)
    save_image(tmp_path / "wall.png", IMAGE)
    run_cli("segment", "wall.png", "--out=out", "--model=run").assert_failed("--net_class")
    run_segment("wall.png", "--model=run", "--net_class=tests.helpers.CustomNet")
    expected = Model("run", net_class=CustomNet).segment(IMAGE)
    assert np.array_equal(read_array("out/masks/wall.png"), expected.mask * 255)

    command = ("export", "run", "--out=new/model.onnx")
    run_cli(*command).assert_failed("--net_class")
    assert "agrees with PyTorch" in run_cli(*command, "--net_class=tests.helpers.CustomNet").stdout
    exported = Model("new/model.onnx").segment(IMAGE)
    np.testing.assert_allclose(exported.logits, expected.logits, atol=1e-4)
    run_cli(*command).assert_failed("exists")


@pytest.mark.parametrize("name", ["a.onnx", "a.safetensors", "a.ckpt"])
def test_invalid_model_file_is_rejected(tmp_path, name):
    save_image(tmp_path / "wall.png", IMAGE)
    command = ("segment", "wall.png", "--out=out", "--model", name)
    run_cli(*command).assert_failed("There is no", name)
    (tmp_path / name).write_text("version https://git-lfs.github.com/spec/v1")
    run_cli(*command).assert_failed(name, "not a crackseg model")
    assert not (tmp_path / "out").exists()


def test_earlier_overlays_and_probabilities_are_updated(tmp_path):
    save_image(tmp_path / "wall.png", IMAGE)
    run_segment("wall.png", "--overlays", "--probabilities")
    save_image(tmp_path / "wall.png", IMAGE[:50])
    run_segment("wall.png")
    for name in ("masks/wall.png", "overlays/wall.jpg", "probabilities/wall.png"):
        assert len(read_array(f"out/{name}")) == 50
