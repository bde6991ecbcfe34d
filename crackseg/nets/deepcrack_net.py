"""DeepCrack's deeply supervised net (Liu, Yao, Lu, Xie and Li, Neurocomputing 338, 2019)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from crackseg.errors import require
from crackseg.nets.base import BaseNet
from crackseg.nets.layers import (
    Normalize,
    conv_bn_relu,
    crop_like,
    make_pixel_classifier,
    pad_to_multiple,
    resize_like,
)

STRIDE = 16
# VGG16's stages: (multiple of the first stage's width, convolution count).
STAGES = ((1, 2), (2, 2), (4, 3), (8, 3), (8, 3))


class DeepCrackNet(BaseNet):
    """VGG16's 13 convolutions with BatchNorm, a side output per stage, and their linear fusion.

    In training mode it returns the fused logits and then the five side outputs, all at full size.

    Args:
        width: Channels of the first stage. The stages have 1, 2, 4, 8 and 8 times as many.
    """

    def __init__(self, width: int = 64) -> None:
        super().__init__()
        require(width >= 1, f"Expected model.net.width >= 1, got {width}.")
        self.normalize = Normalize()
        self.encoder, self.side_classifiers = nn.ModuleList(), nn.ModuleList()
        in_channels = 3
        for multiple, conv_count in STAGES:
            channels = multiple * width
            input_widths = [in_channels, *[channels] * (conv_count - 1)]
            self.encoder.append(nn.Sequential(*(conv_bn_relu(w, channels) for w in input_widths)))
            self.side_classifiers.append(make_pixel_classifier(channels))
            in_channels = channels
        # Starts as the mean of the side outputs, which preserves their crack prior.
        self.fusion = nn.Conv2d(len(STAGES), 1, 1)
        nn.init.constant_(self.fusion.weight, 1 / len(STAGES))
        assert self.fusion.bias is not None
        nn.init.zeros_(self.fusion.bias)

    def forward(self, images: Tensor) -> Tensor | list[Tensor]:
        features = padded = self.normalize(pad_to_multiple(images, STRIDE))
        side_outputs = []
        for depth, stage in enumerate(self.encoder):
            features = stage(F.max_pool2d(features, 2) if depth else features)
            logits = resize_like(self.side_classifiers[depth](features), padded)
            side_outputs.append(crop_like(logits, images))
        fused: Tensor = self.fusion(torch.cat(side_outputs, 1))
        return [fused, *side_outputs] if self.training else fused
