"""The interface of a net, and its optional capabilities.

A net is an `nn.Module` that satisfies `Net`. The protocols are structural: it need not inherit
from them.
"""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from torch import Tensor, nn


class Net(Protocol):
    """Required of every net."""

    def __call__(self, images: Tensor, /) -> Tensor | Sequence[Tensor]:
        """Map float RGB in [0, 1] of shape (N, 3, H, W) to logits.

        Returns:
            Logits of shape (N, 1, H, W), or (N, 1) for a classifier. In training mode a net may
            return a sequence of logits for deep supervision, with the main output first.
        """


@runtime_checkable
class TiledNet(Protocol):
    """A net with a maximum input size. Larger images are split into tiles.

    Attributes:
        image_size: Tile side in pixels. None or 0 disables tiling.
    """

    image_size: int | None


@runtime_checkable
class PretrainedNet(Protocol):
    """A net with published weights for its `encoder` submodule (see `get_encoder`)."""

    def load_pretrained(self) -> None:
        """Download the published weights and load them in place."""


@runtime_checkable
class FittableNet(Protocol):
    """A classifier on fixed features that is fitted by a solver instead of gradient descent."""

    def extract_features(self, images: Tensor) -> Tensor:
        """Map images (N, 3, H, W) to features (N, F)."""

    def fit(self, features: Tensor, labels: Tensor) -> None:
        """Fit the classifier to features (N, F) and binary labels (N,)."""

    def compute_logits(self, features: Tensor) -> Tensor:
        """Map features (N, F) to logits (N, 1)."""


def get_image_size(net: nn.Module) -> int | None:
    """Return the tile side in pixels, or None if `net` accepts inputs of any size."""
    return (net.image_size or None) if isinstance(net, TiledNet) else None


def get_encoder(net: nn.Module) -> nn.Module:
    """Return the submodule that trains at `pretrained_rate`: `net.encoder`, or else `net`."""
    # isinstance with a Protocol bypasses nn.Module.__getattr__, so it cannot detect submodules.
    return getattr(net, "encoder", net)
