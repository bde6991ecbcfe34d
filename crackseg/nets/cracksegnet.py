"""CrackSegNet (Ren et al., Construction and Building Materials 234, 2020)."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from crackseg.nets.base import BaseNet
from crackseg.nets.layers import (
    Normalize,
    crop_like,
    make_pixel_classifier,
    pad_to_multiple,
    resize_like,
)

BINS = (1, 2, 4, 8)


def _conv_relu(
    in_channels: int, out_channels: int, kernel_size: int = 3, dilation: int = 1
) -> nn.Sequential:
    padding = dilation * (kernel_size // 2)
    conv = nn.Conv2d(in_channels, out_channels, kernel_size, padding=padding, dilation=dilation)
    # Without BatchNorm, activations vanish under PyTorch's default initialization.
    nn.init.kaiming_normal_(conv.weight, nonlinearity="relu")
    return nn.Sequential(conv, nn.ReLU(inplace=True))


def _make_upsampling_matrix(in_size: int, out_size: int, weight: Tensor) -> Tensor:
    """Return a matrix (out_size, 3 * in_size) that upsamples, shifts and sums three 1D signals."""
    identity = torch.eye(in_size, dtype=weight.dtype, device=weight.device)
    matrix = F.pad(F.interpolate(identity[None], out_size, mode="linear")[0], (1, 1))
    return torch.cat([matrix[:, shift : shift + out_size] for shift in range(3)]).T


def upsample_conv2d(features: Tensor, weight: Tensor, size: Sequence[int]) -> Tensor:
    """Upsample NCHW `features` bilinearly to `size`, then convolve with the 3x3 `weight`, padded.

    Both operations are linear, so the channels are mixed first, at the low resolution.
    """
    height, width = features.shape[2:]
    mixed = torch.einsum("nchw,ocyx->nyhxwo", features, weight).flatten(3, 4)
    rows = _make_upsampling_matrix(width, size[1], weight) @ mixed
    output = _make_upsampling_matrix(height, size[0], weight) @ rows.flatten(3).flatten(1, 2)
    return output.view(-1, *size, len(weight)).permute(0, 3, 1, 2)


def max_pool_bins(features: Tensor, bins: int) -> Tensor:
    """Compute F.adaptive_max_pool2d with operators that export to ONNX for unequal bins."""
    for dim in (2, 3):
        side = features.shape[dim]
        edges = torch.arange(bins + 1, device=features.device)[:, None] * side
        first, last = edges[:-1] // bins, (edges[1:] - 1) // bins
        indices = (first + torch.arange(side // bins + 2, device=features.device)).minimum(last)
        features = features.index_select(dim, indices.flatten())
        features = features.unflatten(dim, (bins, -1)).amax(dim + 1)
    return features


class CrackSegNet(BaseNet):
    """A VGG-like encoder, dilated convolutions, pyramid pooling and three skip connections.

    Args:
        width: Channels of the first stage.
        image_size: Tile side in pixels; defaults to the training crop size. Tiling is required
            because the pyramid's bins scale with the input.
    """

    def __init__(self, width: int = 64, image_size: int | None = None) -> None:
        super().__init__()
        self.image_size = image_size or 256
        self.normalize = Normalize()
        widths = (width, 2 * width, 4 * width, 8 * width)
        deep, branch = 8 * width, 2 * width  # channels of the last stage and of each branch
        self.encoder = nn.ModuleList(
            nn.Sequential(
                _conv_relu(in_channels, out_channels), _conv_relu(out_channels, out_channels)
            )
            for in_channels, out_channels in zip((3, *widths), widths, strict=False)
        )
        self.dilated = nn.Sequential(*(_conv_relu(deep, deep, dilation=d) for d in (2, 2, 4, 4)))
        self.pyramid = nn.ModuleList(_conv_relu(deep, branch, kernel_size=1) for _ in BINS)
        self.skips: Any = nn.ModuleList(
            _conv_relu(channels, branch) for channels in (*widths[:2], deep)
        )
        self.head: Any = nn.Sequential(_conv_relu(7 * branch, width), make_pixel_classifier(width))

    def _compute_skips(self, sources: Sequence[Tensor], reference: Tensor) -> Tensor:
        """Upsample and convolve each source. At stride 2, `upsample_conv2d` is no faster."""
        branches = [self.skips[0](resize_like(sources[0], reference))]
        for (conv, relu), features in zip(self.skips[1:], sources[1:], strict=True):
            convolved = upsample_conv2d(features, conv.weight, reference.shape[2:])
            branches.append(relu(convolved + conv.bias[:, None, None]))
        return torch.cat(branches, 1)

    def _fuse_branches(self, context: Tensor, skips: Tensor) -> Any:
        """Convolve the concatenated pyramid levels and skips, as a sum of convolutions."""
        conv, relu = self.head[0]
        channel_counts = [skips.shape[1] // 3] * len(BINS) + [skips.shape[1]]
        *pyramid_weights, skip_weight = conv.weight.split(channel_counts, 1)
        fused = F.conv2d(skips, skip_weight, conv.bias, padding=1)
        pool = max_pool_bins if torch.compiler.is_exporting() else F.adaptive_max_pool2d
        for level, bins, weight in zip(self.pyramid, BINS, pyramid_weights, strict=True):
            pooled = level(pool(context, bins))
            fused += upsample_conv2d(pooled, weight, skips.shape[2:])
        return relu(fused)

    def forward(self, images: Tensor) -> Tensor:
        features = padded = self.normalize(pad_to_multiple(images, 8))
        pooled = []
        for stage in self.encoder[:-1]:
            features = F.max_pool2d(stage(features), 2)
            pooled.append(features)
        features = self.encoder[-1](features)
        skips = self._compute_skips([*pooled[:2], features], padded)
        return crop_like(self.head[1](self._fuse_branches(self.dilated(features), skips)), images)
