"""ONNX export and int8 quantization."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

from crackseg.data.datamodules.generated import generate_sample
from crackseg.errors import InputError
from crackseg.inference import quantization
from crackseg.inference.export import export_onnx
from crackseg.inference.model_info import ModelInfo
from crackseg.inference.predictor import DEFAULT_ONNX_PATH, DEFAULT_WEIGHTS_PATH, Model
from crackseg.nets.cnn_classifiers import ZhangCNN
from crackseg.nets.cracksegnet import CrackSegNet
from crackseg.nets.fusion import FusionNet
from crackseg.nets.unet import UNet
from tests.helpers import ROOT, CustomNet, compute_mask_f1, run_cli, save_image, write_pairs

INFO = ModelInfo({"class_path": "some.Net"}, 0.3, {})


def create_cbam_unet():
    """Keep only the first and last of its five attention blocks, since tracing each is slow."""
    net = UNet(width=2, attention="cbam", crop_size=448)
    for stage in net.encoder[1:-1]:
        del stage.channel, stage.spatial
    return net


def create_fusion_net():
    """Keep only the first of its twelve identical Transformer blocks."""
    net = FusionNet(encoder_name="vit_tiny_patch16_224", image_size=32, width=2)
    for index in range(1, len(net.encoder.blocks)):
        net.encoder.blocks[index] = torch.nn.Identity()
    return net


@pytest.mark.parametrize(
    ("create_net", "shapes"),
    [
        (create_cbam_unet, [(20, 31), (448, 90), (33, 700)]),
        (create_fusion_net, [(32, 32)]),
        (lambda: CrackSegNet(width=2, image_size=96), [(96, 96)]),  # 12 cells in 8 bins
    ],
)
def test_exported_file_is_self_contained_and_matches_pytorch(tmp_path, create_net, shapes):
    torch.manual_seed(0)
    net, path = create_net(), tmp_path / "net.onnx"
    export_onnx(net, INFO, path)
    assert list(tmp_path.iterdir()) == [path]
    assert str(ROOT).encode() not in path.read_bytes() + DEFAULT_ONNX_PATH.read_bytes()
    session = onnxruntime.InferenceSession(path)
    assert json.loads(session.get_modelmeta().custom_metadata_map["threshold"]) == 0.3
    for shape in shapes:
        images = torch.rand(1, 3, *shape) * torch.linspace(0, 1, shape[1])
        [logits] = session.run(None, {"images": images.numpy()})
        np.testing.assert_allclose(logits, net(images).detach(), atol=1e-4)


def test_mismatching_export_is_deleted(tmp_path):
    class ExportDependentNet(CustomNet):
        def forward(self, images):
            return super().forward(images) + torch.compiler.is_exporting()

    with pytest.raises(InputError, match="differs from PyTorch"):
        export_onnx(ExportDependentNet(), INFO, tmp_path / "net.onnx")
    assert not list(tmp_path.iterdir())


def test_classifier_is_rejected(tmp_path):
    with pytest.raises(InputError, match="segmentation model"):
        export_onnx(ZhangCNN(), INFO, tmp_path / "net.onnx")


def test_int8_file_is_smaller_and_agrees_on_an_unseen_image(tmp_path):
    write_pairs(tmp_path / "set/images", tmp_path / "set/masks", "abcdef", size=200)
    assert quantization.find_calibration_images(tmp_path / "set") == sorted(
        tmp_path.glob("set/images/*")
    )
    result = run_cli("export", "--out=small.onnx", "--int8=set")
    assert "In int8" in result.stdout, result.stderr
    assert Path("small.onnx").stat().st_size < DEFAULT_WEIGHTS_PATH.stat().st_size / 2
    assert str(tmp_path).encode() not in Path("small.onnx").read_bytes()
    image, _ = generate_sample(300, 11)
    masks = [
        Model(file, "cpu").segment(image).mask for file in ("small.onnx", DEFAULT_WEIGHTS_PATH)
    ]
    assert compute_mask_f1(*masks) > 0.97
    for file in ("small.onnx", DEFAULT_ONNX_PATH):
        tensors = map(onnx.numpy_helper.to_array, onnx.load(file).graph.initializer)
        max_weight = max(np.abs(t.astype(int)).max() for t in tensors if t.dtype == np.int8)
        assert 2 * 255 * max_weight < 2**15  # the int16 pair sums of a CPU without VNNI


class QuantizationSensitiveNet(CustomNet):
    """Its logits are a small fraction of its first layers' range, which 8 bits cannot resolve."""

    def __init__(self, bias):
        super().__init__()
        self.layers = torch.nn.Sequential(*(torch.nn.Conv2d(3, 3, 1) for _ in range(5)))
        self.layers.append(torch.nn.Conv2d(3, 1, 1))
        for layer in self.layers:
            torch.nn.init.dirac_(layer.weight)
            torch.nn.init.zeros_(layer.bias)
        torch.nn.init.constant_(self.layers[2].bias[1:], 500)
        torch.nn.init.constant_(self.layers[5].bias, bias)


@pytest.mark.parametrize(
    ("bias", "message"), [(-9, "finds no crack"), (-0.95, "expected at least 0.95")]
)
def test_unverified_int8_export_is_deleted(tmp_path, bias, message):
    noise = np.random.default_rng(0).integers(256, size=(2, 40, 50, 3), dtype=np.uint8)
    image_paths = [
        save_image(tmp_path / f"photos/{index}.png", pixels) for index, pixels in enumerate(noise)
    ]
    with pytest.raises(InputError, match=message):
        export_onnx(QuantizationSensitiveNet(bias), INFO, tmp_path / "net.onnx", image_paths)
    assert [path.name for path in tmp_path.iterdir()] == ["photos"]


def test_int8_requires_a_directory_with_two_images(tmp_path):
    run_cli("export", "--out=a.onnx", "--int8=photos").assert_failed("photos is not a directory")
    save_image(tmp_path / "photos/a.png", generate_sample(64, 0)[0])
    run_cli("export", "--out=a.onnx", "--int8=photos").assert_failed("2 or more")


@pytest.mark.parametrize("pair_count", [40, 70])
def test_int8_samples_images_after_excluding_interleaved_masks(tmp_path, pair_count):
    image, mask = generate_sample(48, 0)
    for index in range(pair_count):
        save_image(tmp_path / f"{index:02}_a.png", mask * np.uint8(255))
        save_image(tmp_path / f"{index:02}_b.png", image)
    names = {path.name for path in quantization.find_calibration_images(tmp_path)}
    assert len(names) == min(pair_count, 64)
    assert all(name.endswith("_b.png") for name in names)
