"""The contract of every net that a bundled config declares."""

import inspect
import pkgutil

import pytest
import torch

from crackseg import nets
from crackseg.config.catalog import get_declared_net
from crackseg.config.resolver import EXPERIMENTS_DIRECTORY
from crackseg.errors import InputError
from crackseg.inference.model_file import load_model, save_model
from crackseg.inference.model_info import ModelInfo
from crackseg.nets.winograd import Winograd

CONFIG_PATHS = sorted(
    path
    for directory in ("nets", "ablations", "classification")
    for path in EXPERIMENTS_DIRECTORY.glob(f"{directory}/*")
)
# Smaller encoders of the same families.
SMALL_ENCODERS = {"vit": "vit_tiny_patch16_224", "mit": "mit_b0", "tu-convnext": "tu-convnext_atto"}
SMALL_DPT_OPTIONS = {
    "decoder_intermediate_channels": [8] * 4,
    "decoder_fusion_channels": 8,
}


def get_net_config(config_name):
    arguments = dict(get_declared_net(config_name))
    arguments.pop("pretrained", None)
    return arguments.pop("class_path"), arguments


@pytest.mark.parametrize("config_path", CONFIG_PATHS, ids=lambda path: path.stem)
def test_net_trains_saves_and_loads(config_path, tmp_path):
    class_path, arguments = get_net_config(config_path.stem)
    net_class = pkgutil.resolve_name(class_path)
    family = arguments.get("encoder_name", "").partition("_")[0]
    if family in SMALL_ENCODERS:
        arguments["encoder_name"] = SMALL_ENCODERS[family]
    if family == "vit":
        arguments["image_size"] = 48
    if arguments.get("architecture") == "dpt":
        arguments["options"] = SMALL_DPT_OPTIONS
    # SEAD-U-Net keeps its width, which is above Winograd's threshold.
    if "width" in inspect.signature(net_class).parameters and config_path.stem != "sead":
        arguments["width"] = 4
    torch.manual_seed(0)
    net = net_class(**arguments)
    assert getattr(nets, net_class.__name__) is net_class
    assert net.init_args == arguments

    images = torch.rand(2, 3, 37, 45)
    size = () if config_path.parent.name == "classification" else (37, 45)
    with Winograd():
        outputs = net(images)
    logits = outputs[0] if isinstance(outputs, list) else outputs
    assert logits.shape == (2, 1, *size)
    logits.square().mean().backward()
    assert not [name for name, p in net.named_parameters() if p.grad is None]
    assert all(p.grad.isfinite().all() for p in net.parameters())

    with torch.no_grad():
        assert net(images[:1])[0].isfinite().all()  # training mode with a batch size of 1
        path = tmp_path / "model.safetensors"
        info = ModelInfo({"class_path": class_path, "init_args": arguments}, 0.5, {})
        save_model(path, net, info)
        loaded, _ = load_model(path)
        path.unlink()
        expected = net.eval()(images)
        assert torch.equal(loaded(images), expected)
        torch.testing.assert_close(loaded(images[1:]), expected[1:], atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(
    ("config_name", "millions"), [("sead", 15.1), ("unet", 17.2), ("cracksegnet", 15.7)]
)
def test_parameter_count_matches_the_paper(config_name, millions):
    class_path, arguments = get_net_config(config_name)
    with torch.device("meta"):
        net = pkgutil.resolve_name(class_path)(**arguments)
    assert sum(p.numel() for p in net.parameters()) // 100_000 / 10 == millions


@pytest.mark.parametrize(
    "net", [nets.SEADUNet(2, crop_size=32), nets.UNet(2, "cbam", 32)], ids=["sead", "cbam"]
)
def test_net_compiles_without_graph_breaks(net):
    images = torch.rand(3, 3, 32, 16)
    compiled = torch.compile(net, backend="eager", fullgraph=True, dynamic=False)
    torch.testing.assert_close(compiled(images), net(images))


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("SEADUNet", {"width": 0}, "width >= 1, got 0"),
        ("Hairline", {"widths": [8, 8]}, r"widths=\[8, 8\]"),
        ("Hairline", {"least_support": -1}, "least_support >= 0, got -1"),
        ("FusionNet", {"image_size": 40}, "image_size=40 is not a multiple of 16"),
        ("FusionNet", {"encoder_name": "resnet18"}, "encoder_name=resnet18"),
        ("FCN", {"encoder_name": "unknown"}, "encoder_name=unknown"),
        ("SMPNet", {"architecture": "unknown"}, "architecture=unknown"),
        ("SMPNet", {"options": {"checkpoint_path": "x.pt"}}, "external weights"),
    ],
)
def test_invalid_argument_is_named_in_the_error(name, arguments, message):
    with pytest.raises(InputError, match=message):
        getattr(nets, name)(**arguments)
