"""Hairline: the first stages of a small ImageNet encoder, with a narrow additive decoder.

BatchNorm statistics are frozen: those of a small batch of mixed surfaces match no single image,
and freezing them also shortens a training step. See docs/hairline.md.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from torch import Tensor, nn
from torch.nn import functional as F

from crackseg.errors import require
from crackseg.nets.base import BaseNet
from crackseg.nets.layers import Normalize, crop_like, init_crack_prior, pad_to_multiple, upsample
from crackseg.system import disable_telemetry

with disable_telemetry():
    import timm

ENCODER_NAME = "mobilenetv2_100.ra_in1k"
SUPPORT_CELL_SIZE = 16  # in input pixels
# Indices and channel counts of the encoder stages that feed the decoder.
OUTPUT_STAGES, OUTPUT_CHANNELS = (0, 1, 2, 4, 5), (16, 24, 32, 96, 160)
CONFIDENT_LOGIT = 3.0  # a probability of 0.95
SUPPORT_CELLS = 13  # side of the window over which support is summed, in cells
MAX_PENALTY = 16.0  # in logits


class FoldedNorm(nn.Module):
    """A convolution fused with the following BatchNorm, whose running statistics are frozen."""

    def __init__(self, conv: nn.Conv2d, norm: nn.BatchNorm2d) -> None:
        super().__init__()
        self.conv, self.norm = conv, norm

    def forward(self, features: Tensor) -> Tensor:
        norm: Any = self.norm
        scale = norm.weight / (norm.running_var + norm.eps).sqrt()
        conv = self.conv
        weight = conv.weight * scale[:, None, None, None]
        bias = norm.bias - norm.running_mean * scale
        return F.conv2d(
            features, weight, bias, conv.stride, conv.padding, conv.dilation, conv.groups
        )


class Encoder(nn.Module):
    """MobileNetV2's features at strides 2, 4, 8 and so on, for `level_count` levels."""

    def __init__(self, level_count: int, pretrained: bool) -> None:
        super().__init__()
        model: Any = timm.create_model(ENCODER_NAME, pretrained)
        self.conv_stem, self.bn1 = model.conv_stem, model.bn1
        self.output_stages = OUTPUT_STAGES[:level_count]
        self.blocks = model.blocks[: self.output_stages[-1] + 1]
        _fold_norms(self)

    def forward(self, images: Tensor) -> list[Tensor]:
        features = [self.bn1(self.conv_stem(images))]
        for stage in self.blocks:
            features.append(stage(features[-1]))
        return [features[index + 1] for index in self.output_stages]


def _fold_norms(encoder: nn.Module) -> None:
    for block in list(encoder.modules()):
        for (conv_name, conv), (norm_name, norm) in pairwise(list(block.named_children())):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(block, conv_name, FoldedNorm(conv, norm))
                setattr(block, norm_name, norm.act)


def _conv_relu(in_channels: int, out_channels: int) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(in_channels, out_channels, 3, padding=1), nn.ReLU(inplace=True))


class Hairline(BaseNet):
    """MobileNetV2 to stride 16 or 32, a decoder back to stride 2, and a sub-pixel head.

    Args:
        widths: The decoder's channels at strides 2, 4, 8, 16 and optionally 32.
        least_support: In eval mode, logits are penalized where the sum of relu(logit - 3) over a
            208 px window is below this value. That suppresses isolated false positives and keeps
            faint sections of a confident crack. 0 disables it.
    """

    def __init__(
        self, widths: Sequence[int] = (16, 32, 48, 64), least_support: float = 300.0
    ) -> None:
        super().__init__()
        require(
            len(widths) in (4, 5) and min(widths) > 0,
            f"Expected four or five widths above 0, got widths={list(widths)}.",
        )
        require(least_support >= 0, f"Expected least_support >= 0, got {least_support}.")
        self.least_support = least_support
        self.normalize, self.encoder = Normalize(), Encoder(len(widths), pretrained=False)
        self.laterals = nn.ModuleList(
            nn.Conv2d(in_channels, out_channels, 1)
            for in_channels, out_channels in zip(OUTPUT_CHANNELS, widths, strict=False)
        )
        self.steps = nn.ModuleList(map(_conv_relu, widths[1:], widths, strict=False))
        self.head = nn.Sequential(
            _conv_relu(widths[0], widths[0]), nn.Conv2d(widths[0], 4, 3, padding=1)
        )
        init_crack_prior(self.head)

    def load_pretrained(self) -> None:
        self.encoder.load_state_dict(Encoder(len(self.laterals), pretrained=True).state_dict())

    def _compute_penalty(self, logits: Tensor) -> Tensor:
        """Map sub-pixel logits (N, 4, H/2, W/2) to a suppression penalty (N, 1, H/2, W/2)."""
        cell_size = SUPPORT_CELL_SIZE // 2
        support = F.avg_pool2d((logits - CONFIDENT_LOGIT).relu(), cell_size).sum(1, keepdim=True)
        mean = F.avg_pool2d(support, SUPPORT_CELLS, 1, SUPPORT_CELLS // 2)
        deficit = (1 - mean * ((cell_size * SUPPORT_CELLS) ** 2 / self.least_support)).relu()
        return upsample(MAX_PENALTY * deficit, cell_size)

    def forward(self, images: Tensor) -> Tensor:
        levels = self.encoder(self.normalize(pad_to_multiple(images, 2 ** len(self.laterals))))
        *skips, features = (conv(level) for conv, level in zip(self.laterals, levels, strict=True))
        for stage, skip in zip(reversed(self.steps), reversed(skips), strict=True):
            features = (skip + upsample(stage(features), 2.0)).relu_()
        logits = self.head(features)
        if self.least_support and not self.training:
            logits = logits - self._compute_penalty(logits)
        return crop_like(F.pixel_shuffle(logits, 2), images)
