"""Building blocks that several nets share."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
# Log-odds of a 2% crack prior. As the initial bias, it saves the first few hundred steps.
CRACK_PRIOR_LOGIT = -4.0


class Normalize(nn.Module):
    """Standardize RGB in [0, 1]. `mean` and `std` are buffers, so they are in the state_dict."""

    mean: Tensor
    std: Tensor

    def __init__(
        self, mean: Sequence[float] = IMAGENET_MEAN, std: Sequence[float] = IMAGENET_STD
    ) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean).view(3, 1, 1))
        self.register_buffer("std", torch.tensor(std).view(3, 1, 1))

    def forward(self, images: Tensor) -> Tensor:
        return (images - self.mean) / self.std


def pad_to_multiple(images: Tensor, step: int) -> Tensor:
    """Replicate the bottom and right edges of NCHW `images` up to a multiple of `step` pixels."""
    # Avoids %, so that the exporter can prove that the padded size is divisible by step.
    bottom, right = ((side + step - 1) // step * step - side for side in images.shape[2:])
    return F.pad(images, (0, right, 0, bottom), mode="replicate")


def crop_like(logits: Tensor, images: Tensor) -> Tensor:
    """Crop NCHW `logits` to the size of `images`, which inverts `pad_to_multiple`."""
    return logits[:, :, : images.shape[2], : images.shape[3]]


def resize_like(features: Tensor, reference: Tensor) -> Tensor:
    """Resize NCHW `features` bilinearly to the height and width of `reference`."""
    return F.interpolate(features, reference.shape[2:], mode="bilinear")


def upsample(features: Tensor, factor: float) -> Tensor:
    """Upsample NCHW `features` bilinearly by `factor`."""
    return F.interpolate(features, scale_factor=factor, mode="bilinear")


def conv_bn_relu(
    in_channels: int, out_channels: int, kernel_size: int = 3, dilation: int = 1
) -> nn.Sequential:
    """Build a size-preserving convolution, followed by BatchNorm and ReLU."""
    padding = dilation * (kernel_size // 2)
    return nn.Sequential(
        nn.Conv2d(
            in_channels, out_channels, kernel_size, padding=padding, dilation=dilation, bias=False
        ),
        nn.BatchNorm2d(out_channels),
        nn.ReLU(inplace=True),
    )


def init_crack_prior(head: nn.Module) -> None:
    """Set the bias of the last convolution in `head` to CRACK_PRIOR_LOGIT."""
    bias = [layer for layer in head.modules() if isinstance(layer, nn.Conv2d)][-1].bias
    assert bias is not None
    nn.init.constant_(bias, CRACK_PRIOR_LOGIT)


def make_pixel_classifier(in_channels: int) -> nn.Conv2d:
    """Build the 1x1 convolution from features to crack logits."""
    classifier = nn.Conv2d(in_channels, 1, 1)
    init_crack_prior(classifier)
    return classifier
