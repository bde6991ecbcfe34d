"""SEAD-U-Net.

From "A Crack Defect Detection and Segmentation Method That Incorporates Attention Mechanism and
Dimensional Decoupling", Machines 11(2), 169, 2023, doi:10.3390/machines11020169.
docs/nets.md lists the choices made where the paper omits details.
"""

import math
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from crackseg.errors import require
from crackseg.nets.attention import ChannelAttention, SpatialAttention, reduce_mean
from crackseg.nets.base import BaseNet
from crackseg.nets.layers import (
    Normalize,
    conv_bn_relu,
    crop_like,
    make_pixel_classifier,
    pad_to_multiple,
    upsample,
)

STRIDE = 16


def round_up_to_stride(crop_size: int | None) -> int:
    """Round `crop_size` up to a multiple of STRIDE. None gives 0."""
    return math.ceil((crop_size or 0) / STRIDE) * STRIDE


def _make_encoder_stage(in_channels: int, out_channels: int, decoupled: bool) -> nn.Sequential:
    stage = nn.Sequential(conv_bn_relu(in_channels, out_channels))
    if decoupled:
        stage.append(
            nn.Conv2d(out_channels, out_channels, 3, padding=1, groups=out_channels, bias=False)
        )
    return stage.append(conv_bn_relu(out_channels, out_channels, kernel_size=1 if decoupled else 3))


def _make_encoder(width: int, decoupled_stage: int | None) -> nn.ModuleList:
    require(width >= 1, f"Expected model.net.width >= 1, got {width}.")
    widths = [3, width, 2 * width, 4 * width, 8 * width, 8 * width]
    return nn.ModuleList(
        _make_encoder_stage(widths[stage - 1], widths[stage], stage == decoupled_stage)
        for stage in range(1, 6)
    )


class SEADEncoder(BaseNet):
    """SEAD-U-Net's encoder as an image classifier: global average pooling, then one logit.

    Args:
        width: Channels of the first stage.
    """

    def __init__(self, width: int = 64) -> None:
        super().__init__()
        self.normalize = Normalize()
        self.encoder = _make_encoder(width, decoupled_stage=5)
        self.encoder[0].add_module("attention", ChannelAttention(width))
        self.classifier = nn.Linear(8 * width, 1)

    def forward(self, images: Tensor) -> Tensor:
        features = self.normalize(images)
        for depth, stage in enumerate(self.encoder):
            features = stage(F.max_pool2d(features, 2) if depth else features)
        logits: Tensor = self.classifier(reduce_mean(features, (2, 3)))
        return logits


class SEADUNet(BaseNet):
    """A five-stage U-Net with channel attention, a decoupled stage and spatial attention.

    Args:
        width: Channels of the first stage. The stages have 1, 2, 4, 8 and 8 times as many.
        channel_attention: Gate the first stage's channels (the paper's SE).
        spatial_attention: Gate the pixels entering each decoder stage (the paper's SA).
        decoupled_stage: The stage whose second convolution is depthwise, then pointwise (the
            paper's DE), or null for none.
        skips: The strides at which encoder features join the decoder.
        crop_size: Side in pixels of the window over which channel attention pools. Defaults to
            the training crop size. 0 pools over the whole input.
    """

    def __init__(
        self,
        width: int = 64,
        channel_attention: bool = True,
        spatial_attention: bool = True,
        decoupled_stage: Literal[1, 2, 3, 4, 5] | None = 5,
        skips: tuple[Literal[1, 2, 4, 8], ...] = (1, 2, 4, 8),
        crop_size: int | None = None,
    ) -> None:
        super().__init__()
        self.skips = skips
        self.normalize = Normalize()
        self.encoder = _make_encoder(width, decoupled_stage)
        if channel_attention:
            gate = ChannelAttention(width, round_up_to_stride(crop_size))
            self.encoder[0].add_module("attention", gate)
        self.decoder = nn.ModuleList()
        for stride in (8, 4, 2, 1):
            mid_channels = stride * width
            in_channels = 2 * mid_channels if stride in skips else mid_channels
            self.decoder.append(
                nn.Sequential(
                    *([SpatialAttention()] if spatial_attention else []),
                    conv_bn_relu(in_channels, mid_channels),
                    conv_bn_relu(mid_channels, max(mid_channels // 2, width)),
                )
            )
        self.classifier = make_pixel_classifier(width)

    def forward(self, images: Tensor) -> Tensor:
        features = self.normalize(pad_to_multiple(images, STRIDE))
        skip_features = {}
        for depth, stage in enumerate(self.encoder):
            features = stage(F.max_pool2d(features, 2) if depth else features)
            if 2**depth in self.skips:
                skip_features[2**depth] = features
        for stride, stage in zip((8, 4, 2, 1), self.decoder, strict=True):
            features = upsample(features, 2)
            if stride in skip_features:
                features = torch.cat([skip_features.pop(stride), features], 1)
            features = stage(features)
        return crop_like(self.classifier(features), images)
