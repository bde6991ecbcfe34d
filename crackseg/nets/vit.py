"""Base class of the nets with a Vision Transformer encoder (Dosovitskiy et al., ICLR 2021)."""

from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor

from crackseg.errors import require
from crackseg.nets.base import BaseNet
from crackseg.nets.layers import Normalize, crop_like, pad_to_multiple
from crackseg.system import disable_telemetry

with disable_telemetry():
    import timm

PATCH_SIZE = 16
INTERMEDIATE_BLOCKS = [2, 5, 8]  # the papers' blocks 3, 6 and 9


class ViTNet(BaseNet, ABC):
    """A timm ViT with an abstract decoder. The position embedding fixes the input size.

    Args:
        encoder_name: A timm ViT with 16 px patches and at least nine blocks.
        image_size: Input side in pixels, a multiple of 16. Defaults to the training crop size.
    """

    def __init__(
        self,
        encoder_name: str = "vit_base_patch16_224.augreg2_in21k_ft_in1k",
        image_size: int | None = None,
    ) -> None:
        super().__init__()
        self.encoder_name, self.image_size = encoder_name, image_size or 256
        require(
            self.image_size % PATCH_SIZE == 0,
            f"model.net.image_size={self.image_size} is not a multiple of {PATCH_SIZE}. "
            "Change it, or data.crop_size, which is its default.",
        )
        require(
            timm.is_model(encoder_name) and "patch16" in encoder_name and ":" not in encoder_name,
            f"encoder_name={encoder_name} is not a timm ViT with 16 px patches. "
            "Use one such as vit_base_patch16_224.",
        )
        self.encoder = self._create_encoder(pretrained=False)
        self.embedding_width: int = self.encoder.embed_dim
        self.normalize = Normalize(*(self.encoder.pretrained_cfg[key] for key in ("mean", "std")))

    def _create_encoder(self, pretrained: bool) -> Any:
        return timm.create_model(
            self.encoder_name, pretrained=pretrained, img_size=self.image_size, num_classes=0
        )

    def load_pretrained(self) -> None:
        self.encoder.load_state_dict(self._create_encoder(pretrained=True).state_dict())

    def encode(self, images: Tensor) -> list[Tensor]:
        """Return token grids (N, rows, columns, C) of blocks 3, 6, 9 and the normalized last."""
        last, intermediates = self.encoder.forward_intermediates(
            images, INTERMEDIATE_BLOCKS, output_fmt="NLC"
        )
        grid_size = self.image_size // PATCH_SIZE
        return [
            tokens.unflatten(1, (grid_size, grid_size))
            for tokens in (*intermediates, last[:, self.encoder.num_prefix_tokens :])
        ]

    @abstractmethod
    def decode(self, tokens: list[Tensor]) -> Tensor:
        """Map the four token grids to logits (N, 1, image_size, image_size)."""

    def forward(self, images: Tensor) -> Tensor:
        require(
            max(images.shape[2:]) <= self.image_size,
            f"Input size {tuple(images.shape[2:])} exceeds model.net.image_size={self.image_size}. "
            "Lower data.crop_size.",
        )
        padded = self.normalize(pad_to_multiple(images, self.image_size))
        return crop_like(self.decode(self.encode(padded)), images)


def tokens_to_nchw(tokens: Tensor) -> Tensor:
    """Convert a token grid (N, H, W, C) to a channels-last feature map (N, C, H, W)."""
    return tokens.permute(0, 3, 1, 2).contiguous(memory_format=torch.channels_last)
