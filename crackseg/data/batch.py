"""The batches that the dataloaders yield, and the conversion of a user's own."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from crackseg.errors import require
from crackseg.io.images import Mask, RGBImage


class Batch(NamedTuple):
    """A collated training batch. A dataset item has the same type, without the dimension N.

    Attributes:
        images: uint8 RGB of shape (N, H, W, 3). It is converted to float on the device.
        masks: bool of shape (N, H, W), or (N, 1, 1) for image-level labels. Weak labels are uint8
            values of `PixelLabel`.
        names: The sample names.
    """

    images: Tensor
    masks: Tensor
    names: Sequence[str]

    @classmethod
    def from_arrays(cls, image: RGBImage, mask: Mask, name: str) -> Self:
        """Return a dataset item with copies of `image` and `mask`."""
        return cls(torch.tensor(np.array(image)), torch.tensor(np.array(mask, bool)), name)


class EvaluationBatch(NamedTuple):
    """A validation or test batch: the fields of `Batch`, and the crops to score.

    Attributes:
        windows: Under the five-crop protocol, the slices of the crops in the batch's one image.
    """

    images: Tensor
    masks: Tensor
    names: Sequence[str]
    windows: Sequence[tuple[slice, slice]] | None = None


def unpack_batch(batch: Any) -> tuple[Tensor, Tensor]:
    """Return the images and masks of a batch from any DataLoader.

    Args:
        batch: A sequence `(images, masks, ...)`, a mapping with the keys "image" and "mask", or
            for prediction only the images. Masks have the shape (N, H, W), (N, 1, H, W), (N,) or
            (N, 1). Nonzero integers are cracks, and floats are probabilities.

    Returns:
        The images, as float (N, 3, H, W) or uint8 (N, H, W, 3), and masks of shape (N, H, W).
    """
    if isinstance(batch, Batch | EvaluationBatch):
        return batch[0], batch[1]
    if isinstance(batch, Mapping):
        batch = [batch[key] for key in ("image", "mask") if key in batch]
    fields: Sequence[Tensor] = [batch] if isinstance(batch, Tensor) else batch
    images, masks = fields[0], fields[1] if len(fields) > 1 else torch.empty(0)
    if images.ndim == 4 and images.dtype == torch.uint8 and images.shape[1] == 3:
        images = images.permute(0, 2, 3, 1)
    require(
        images.ndim == 4 and images.shape[1 if images.is_floating_point() else 3] == 3,
        f"Expected RGB images of shape (N, 3, H, W), got {images.dtype} {tuple(images.shape)}.",
    )
    masks = masks.reshape(len(masks), *(masks.shape[-2:] if masks.ndim > 2 else (1, 1)))
    return images, masks if masks.is_floating_point() else masks != 0


def to_uint8_images(images: Tensor) -> NDArray[np.uint8]:
    """Convert the images that `unpack_batch` returns to uint8 (N, H, W, 3) on the CPU."""
    if images.is_floating_point():
        low, high = images.min().item(), images.max().item()
        require(
            low > -0.01 and high < 1.01,
            f"Expected images in [0, 1], got values from {low:.3g} to {high:.3g}. "
            "Remove any normalization: the net applies its own.",
        )
        images = (images.float().clamp(0, 1) * 255).round().byte().permute(0, 2, 3, 1)
    return images.contiguous().cpu().numpy()
