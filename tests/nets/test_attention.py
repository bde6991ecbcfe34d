import pytest
import torch
from timm.layers import SEModule
from timm.layers.cbam import CbamModule

from crackseg.nets.attention import ChannelAttention, SpatialAttention, SqueezeExcitation
from crackseg.nets.sead import SEADUNet
from crackseg.nets.unet import UNet

GATE_FACTORIES = [
    lambda window: ChannelAttention(8, window),
    lambda window: SqueezeExcitation(8, window),
    lambda window: SqueezeExcitation(8, window, use_max_pool=True),
]


def test_channel_attention_follows_the_papers_equations():
    gate, features = ChannelAttention(8), torch.randn(5, 8, 6, 6)
    projected = features.mean((2, 3)) @ gate.linear.weight.T
    normalized = (projected - projected.mean(0)) / (projected.var(0, correction=0) + 1e-5).sqrt()
    expected = (normalized * gate.norm.weight + gate.norm.bias).relu()
    torch.testing.assert_close(gate(features), features * expected[..., None, None])


@pytest.mark.parametrize("is_cbam", [False, True])
def test_se_and_cbam_match_timm(is_cbam):
    gate, features = SqueezeExcitation(64, use_max_pool=is_cbam), torch.randn(2, 64, 5, 7)
    reference = CbamModule(64, mlp_bias=True).channel if is_cbam else SEModule(64, rd_channels=4)
    for source, target in zip(gate.parameters(), reference.parameters(), strict=True):
        target.data = source.view_as(target)
    torch.testing.assert_close(gate(features), reference(features))


def test_spatial_attention_follows_the_papers_equations():
    gate, features = SpatialAttention(), torch.randn(2, 8, 9, 9)
    pooled = torch.stack([features.mean(1), features.amax(1)], 1)
    torch.testing.assert_close(gate(features), features * gate.conv(pooled).sigmoid())


@pytest.mark.parametrize("make_gate", GATE_FACTORIES)
def test_sliding_window_gate_equals_global_gate_of_the_centered_crop(make_gate):
    torch.manual_seed(0)
    gate, features = make_gate(9).eval(), torch.rand(1, 8, 27, 36)
    features[..., 24:] += 5
    # Pixel (13, 13) is the center of this window.
    expected = gate(features[..., 9:18, 9:18])[..., 4, 4]
    torch.testing.assert_close(gate(features)[..., 13, 13], expected)
    gate.window = 0
    assert not torch.allclose(gate(features)[..., 13, 13], expected, atol=1e-4)


@pytest.mark.parametrize("size", [(1, 1), (1, 200), (70, 33)])
def test_sliding_windows_accept_any_image_size(size):
    for net in (SEADUNet(2, crop_size=40), UNet(2, "cbam", crop_size=32)):
        assert net.eval()(torch.rand(1, 3, *size)).shape == (1, 1, *size)
