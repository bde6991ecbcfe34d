"""Winograd 3x3 convolution, with a quarter of the multiplications, for compute-bound CPUs.

This is F(4x4, 3x3) from Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks"
(CVPR 2016), written as matrix products. Inside `with Winograd():` any net uses it unmodified.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

# Below these sizes the transforms cost more than the multiplications that they save. Wider SIMD
# registers make multiplications cheaper, and so raise the threshold.
MIN_CHANNELS = 96 if torch.backends.cpu.get_cpu_capability() == "AVX512" else 48
MIN_TILES = 48
# Chunk size: small enough to stay in cache between transforms, large enough for efficient GEMM.
TILES_PER_THREAD = 128

# The paper's matrices B^T, G and A^T.
_INPUT_TRANSFORM = torch.tensor(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ],
    dtype=torch.float32,
)
_KERNEL_TRANSFORM = torch.tensor(
    [
        [1 / 4, 0, 0],
        [-1 / 6, -1 / 6, -1 / 6],
        [-1 / 6, 1 / 6, -1 / 6],
        [1 / 24, 1 / 12, 1 / 6],
        [1 / 24, -1 / 12, 1 / 6],
        [0, 0, 1],
    ],
    dtype=torch.float32,
)
_OUTPUT_TRANSFORM = torch.tensor(
    [
        [1, 1, 1, 1, 1, 0],
        [0, 1, -1, 2, -2, 0],
        [0, 1, 1, 4, 4, 0],
        [0, 1, -1, 8, -8, 1],
    ],
    dtype=torch.float32,
)


def _unfold_windows(features: Tensor, size: int) -> Tensor:
    """View NCHW features as windows (y, x, image, row, column, channel) with a stride of 4."""
    return features.unfold(2, size, 4).unfold(3, size, 4).permute(4, 5, 0, 2, 3, 1)


def _pad_to_tiles(features: Tensor, margin: int) -> Tensor:
    height, width = features.shape[2:]
    padding = (margin, margin + -width % 4, margin, margin + -height % 4)
    return F.pad(features, padding) if any(padding) else features


def _iterate_chunks(
    batch_size: int, row_count: int, column_count: int
) -> Iterator[tuple[slice, ...]]:
    row_step = max(1, TILES_PER_THREAD * torch.get_num_threads() // column_count)
    image_step = max(1, row_step // row_count)
    for image in range(0, batch_size, image_step):
        for row in range(0, row_count, row_step):
            images, rows = slice(image, image + image_step), slice(row, row + row_step)
            yield slice(None), slice(None), images, rows


def _transform(matrix: Tensor, grid: Tensor) -> Tensor:
    """Multiply `matrix` along both leading axes of `grid`. The result has them transposed."""
    out_size, in_size = matrix.shape
    partial = matrix @ grid.reshape(in_size, in_size, -1)
    return (matrix @ partial.transpose(0, 1)).view(out_size, out_size, *grid.shape[2:])


def _transform_windows(matrix: Tensor, windows: Tensor) -> Tensor:
    """Transform `windows` to the Winograd domain, with shape (36, window, channel)."""
    return _transform(matrix, windows).view(36, -1, windows.shape[-1])


def _convolve(
    features: Tensor, weight: Tensor, cotangent: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Convolve NCHW `features` with `weight` of shape (3, 3, in_channels, out_channels).

    Returns:
        The result, and the gradient of `(result * cotangent).sum()` with respect to `weight`. The
        gradient is empty if `cotangent` is None.
    """
    batch_size, _, height, width = features.shape
    kernels = _transform(_KERNEL_TRANSFORM, weight).flatten(0, 1)
    patches = _unfold_windows(_pad_to_tiles(features, 1), 6)
    row_count, column_count = patches.shape[3:5]
    result = features.new_empty(batch_size, 4 * row_count, 4 * column_count, weight.shape[3])
    result = result.permute(0, 3, 1, 2)
    tiles = _unfold_windows(result, 4)
    cotangent_tiles = None if cotangent is None else _unfold_windows(_pad_to_tiles(cotangent, 0), 4)
    gradient = features.new_empty(0 if cotangent is None else kernels.shape)
    for index, chunk in enumerate(_iterate_chunks(batch_size, row_count, column_count)):
        transformed = _transform_windows(_INPUT_TRANSFORM, patches[chunk])
        products = (transformed @ kernels).unflatten(0, (6, 6))
        tiles[chunk] = _transform(_OUTPUT_TRANSFORM, products).view_as(tiles[chunk])
        if cotangent_tiles is not None:
            grad_products = _transform_windows(_OUTPUT_TRANSFORM.T, cotangent_tiles[chunk])
            gradient.baddbmm_(transformed.mT, grad_products, beta=min(index, 1))
    if cotangent_tiles is not None:
        gradient = _transform(_KERNEL_TRANSFORM.T, gradient.unflatten(0, (6, 6)))
    return result[:, :, :height, :width], gradient


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(features, weight)
        # Detached, because autograd forbids in-place ReLUs on a view from a custom Function.
        return _convolve(features, weight.permute(2, 3, 1, 0))[0].detach()

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor, Tensor]:
        # grad_input is a convolution of grad_output with the flipped weight. With the input as its
        # cotangent, the same transformed patches also yield grad_weight.
        features, weight = ctx.saved_tensors
        grad_output = grad_output.contiguous(memory_format=torch.channels_last)
        flipped = weight.permute(2, 3, 0, 1).flip(0, 1)
        grad_input, grad_weight = _convolve(grad_output, flipped, cotangent=features)
        return grad_input, grad_weight.flip(0, 1).permute(2, 3, 0, 1)


def _conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor:
    is_supported = (
        input.is_cpu
        and input.ndim == 4
        and input.dtype == torch.float32
        and not torch.is_autocast_enabled("cpu")
        and weight.shape[2:] == (3, 3)
        and all(setting in (1, (1, 1)) for setting in (stride, padding, dilation, groups))
        and min(weight.shape[:2]) >= MIN_CHANNELS
        and input[:, 0].numel() >= 16 * MIN_TILES
    )
    if not is_supported:
        return F.conv2d(input, weight, bias, stride, padding, dilation, groups)
    result: Tensor = _Convolution.apply(input.contiguous(memory_format=torch.channels_last), weight)
    return result if bias is None else result + bias[:, None, None]


class Winograd(TorchFunctionMode):
    """Context manager that dispatches wide fp32 3x3 CPU convolutions to Winograd's algorithm."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        return (_conv2d if func is F.conv2d else func)(*args, **(kwargs or {}))


def get_convolution_context(device: str) -> AbstractContextManager[object]:
    """Return `Winograd()` where it is faster for the device type, or else a no-op context."""
    is_x86 = device == "cpu" and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    # bf16 without AMX identifies AMD Zen 4 and later, where MKL's GEMM runs at half the FLOP rate
    # of direct convolution.
    capabilities = torch.cpu.get_capabilities()
    is_zen = capabilities.get("avx512_bf16") and not capabilities.get("amx_tile")
    return Winograd() if is_x86 and not is_zen else nullcontext()
