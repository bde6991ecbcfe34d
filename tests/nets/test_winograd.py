import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional as F

from crackseg.nets.winograd import Winograd, get_convolution_context


@settings(max_examples=12)
@given(st.integers(1, 3), st.integers(28, 70), st.integers(28, 70), st.booleans())
def test_values_and_gradients_match_direct_convolution(batch_size, height, width, has_bias):
    torch.manual_seed(0)
    inputs = [torch.randn(batch_size, 96, height, width), torch.randn(100, 96, 3, 3)]
    inputs = [x.requires_grad_() for x in inputs + [torch.randn(100)] * has_bias]
    grad_output, expected = (
        torch.randn(batch_size, 100, height, width),
        F.conv2d(*inputs, padding=1),
    )
    with Winograd():
        result = F.conv2d(*inputs, padding=1)
    assert not torch.equal(result, expected)  # equality would mean that Winograd was bypassed
    gradients = (torch.autograd.grad(y, inputs, grad_output) for y in (result, expected))
    for actual, reference in [(result, expected), *zip(*gradients, strict=True)]:
        assert (actual - reference).norm() < 1e-5 * reference.norm()


def test_unsupported_convolutions_fall_back_to_pytorch():
    features, weight = torch.randn(1, 96, 32, 32), torch.randn(96, 96, 3, 3)
    for options in ({"padding": 0}, {"padding": 1, "stride": 2}, {"padding": 1, "dilation": 2}):
        with Winograd():
            result = F.conv2d(features, weight, **options)
        assert torch.equal(result, F.conv2d(features, weight, **options))


@pytest.mark.parametrize(
    ("instructions", "has_bf16", "has_amx", "is_used"),
    [
        pytest.param("AVX2", False, False, True, id="Zen 3"),
        pytest.param("AVX512", False, False, True, id="Cascade Lake"),
        pytest.param("AVX512", True, True, True, id="Sapphire Rapids"),
        pytest.param("AVX512", True, False, False, id="Zen 5"),
        pytest.param("DEFAULT", False, False, False, id="Arm"),
    ],
)
def test_winograd_is_selected_by_cpu_capability(
    instructions, has_bf16, has_amx, is_used, monkeypatch
):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: instructions)
    capabilities = {"avx512_bf16": has_bf16, "amx_tile": has_amx}
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
    features, weight = torch.randn(1, 96, 32, 32), torch.randn(96, 96, 3, 3)
    with get_convolution_context("cpu"):
        result = F.conv2d(features, weight, padding=1)
    assert torch.equal(result, F.conv2d(features, weight, padding=1)) != is_used
