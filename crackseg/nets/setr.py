"""SETR's two decoders (Zheng et al., CVPR 2021), without the auxiliary heads."""

from itertools import accumulate
from typing import Any

import torch
from torch import Tensor, nn

from crackseg.nets.layers import conv_bn_relu, make_pixel_classifier, upsample
from crackseg.nets.vit import ViTNet, tokens_to_nchw


class SETRPUP(ViTNet):
    """Progressive upsampling: four stages of convolution and 2x upsampling.

    Args:
        width: Channels of the decoder.
    """

    def __init__(self, width: int = 256, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.rounds = nn.ModuleList(
            conv_bn_relu(in_channels, width)
            for in_channels in (self.embedding_width, width, width, width)
        )
        self.classifier = make_pixel_classifier(width)

    def decode(self, tokens: list[Tensor]) -> Tensor:
        features = tokens_to_nchw(tokens[-1])
        for index, stage in enumerate(self.rounds):
            features = stage(upsample(features, 2) if index else features)
        # The 1x1 convolution commutes with upsampling, and is cheaper at the lower resolution.
        return upsample(self.classifier(features), 2)


class SETRMLA(ViTNet):
    """Multi-level aggregation of blocks 3, 6, 9 and 12.

    Args:
        width: Channels that each block is projected to.
    """

    def __init__(self, width: int = 256, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        in_channels, head_width = self.embedding_width, width // 2
        # The ViT's final LayerNorm already normalizes the last block.
        self.norms = nn.ModuleList([*(nn.LayerNorm(in_channels) for _ in range(3)), nn.Identity()])
        self.projections = nn.ModuleList(
            conv_bn_relu(in_channels, width, kernel_size=1) for _ in range(4)
        )
        self.heads = nn.ModuleList(
            nn.Sequential(
                conv_bn_relu(width, width),
                conv_bn_relu(width, head_width),
                conv_bn_relu(head_width, head_width),
            )
            for _ in range(4)
        )
        self.classifier = make_pixel_classifier(4 * head_width)

    def decode(self, tokens: list[Tensor]) -> Tensor:
        projected = [
            project(tokens_to_nchw(norm(grid)))
            for norm, project, grid in zip(self.norms, self.projections, tokens, strict=True)
        ]
        sums = accumulate(reversed(projected))
        levels = [head(level) for head, level in zip(self.heads, sums, strict=True)]
        return upsample(upsample(self.classifier(torch.cat(levels, 1)), 4), 4)
