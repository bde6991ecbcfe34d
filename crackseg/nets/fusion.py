"""The Transformer fusion net.

From Yang, Niu, Su, Xu and Wang, "Multi-scale feature fusion for pavement crack detection based on
Transformer", Mathematical Biosciences and Engineering 20(8), 2023, doi:10.3934/mbe.2023668.
docs/nets.md lists the choices made where the paper omits details.
"""

from typing import Any

import torch
from torch import Tensor, nn

from crackseg.errors import require
from crackseg.nets.layers import conv_bn_relu, make_pixel_classifier
from crackseg.nets.vit import ViTNet, tokens_to_nchw


class DilatedBlock(nn.Module):
    """A residual cascade of dilated convolutions with receptive fields of 3, 7 and 15 tokens."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.cascade = nn.ModuleList(
            conv_bn_relu(channels, channels, dilation=dilation) for dilation in (1, 2, 4)
        )

    def forward(self, features: Tensor) -> Tensor:
        fused = features
        for layer in self.cascade:
            features = layer(features)
            fused = fused + features
        return fused


class TokensToMap(nn.Module):
    """Project each token to `side` x `side` pixels at the position of its patch."""

    def __init__(self, in_channels: int, channels: int, side: int) -> None:
        super().__init__()
        self.side = side
        self.linear = nn.Linear(in_channels, side * side * channels)

    def forward(self, tokens: Tensor) -> Tensor:
        # A pixel shuffle that preserves the channels-last memory format.
        patches = self.linear(tokens).unflatten(3, (self.side, self.side, -1))
        return tokens_to_nchw(patches.transpose(2, 3).flatten(3, 4).flatten(1, 2))


class FusionNet(ViTNet):
    """A ViT whose blocks 3, 6 and 9 feed a convolutional decoder at strides 2, 4 and 8.

    Args:
        dilated_block: Apply the dilated block to the ViT's output (the paper's DC).
        feature_fusion: Concatenate blocks 3, 6 and 9 in the decoder (the paper's FF).
        width: Channels of the last decoder stage. The earlier ones have 2, 4 and 8 times as many.
    """

    def __init__(
        self,
        dilated_block: bool = True,
        feature_fusion: bool = True,
        width: int = 64,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        require(width >= 1, f"Expected model.net.width >= 1, got {width}.")
        in_channels = self.embedding_width
        self.dilated = DilatedBlock(in_channels) if dilated_block else nn.Identity()
        self.enlarge, self.unfold, self.decoder = nn.ModuleList(), nn.ModuleList(), nn.ModuleList()
        for side in (2, 4, 8, 16):
            channels, has_skip = 16 * width // side, feature_fusion and side < 16
            self.enlarge.append(nn.ConvTranspose2d(in_channels, channels, 2, stride=2))
            if has_skip:
                self.unfold.append(TokensToMap(self.embedding_width, channels, side))
            self.decoder.append(
                nn.Sequential(
                    conv_bn_relu(2 * channels if has_skip else channels, channels),
                    conv_bn_relu(channels, channels),
                )
            )
            in_channels = channels
        self.classifier = make_pixel_classifier(width)

    def decode(self, tokens: list[Tensor]) -> Tensor:
        last, *intermediates = reversed(tokens)
        features = self.dilated(tokens_to_nchw(last))
        for level, (upsample, stage) in enumerate(zip(self.enlarge, self.decoder, strict=True)):
            features = upsample(features)
            if level < len(self.unfold):
                features = torch.cat([features, self.unfold[level](intermediates[level])], 1)
            features = stage(features)
        logits: Tensor = self.classifier(features)
        return logits
