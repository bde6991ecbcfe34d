"""FCN (Long, Shelhamer and Darrell, CVPR 2015), in its original form and in torchvision's."""

from typing import Any

from torch import Tensor, nn
from torchvision.models.segmentation.fcn import FCNHead

from crackseg.errors import require
from crackseg.nets.base import BaseNet
from crackseg.nets.layers import (
    Normalize,
    crop_like,
    init_crack_prior,
    pad_to_multiple,
    resize_like,
)
from crackseg.system import disable_telemetry

with disable_telemetry():
    import timm

STRIDE, DILATED_STRIDE = 32, 8


class TimmFeatureNet(BaseNet):
    """A net on the feature maps of a timm model, which is created with `encoder_options`."""

    def __init__(self, encoder_name: str, **encoder_options: Any) -> None:
        super().__init__()
        require(
            timm.is_model(encoder_name) and ":" not in encoder_name,
            f"encoder_name={encoder_name} is not a timm model. Use one such as resnet50.",
        )
        self.encoder_name, self.encoder_options = encoder_name, encoder_options
        self.normalize = Normalize()
        self.encoder = self._create_encoder(pretrained=False)

    def _create_encoder(self, pretrained: bool) -> Any:
        return timm.create_model(
            self.encoder_name, pretrained, features_only=True, **self.encoder_options
        )

    def load_pretrained(self) -> None:
        self.encoder.load_state_dict(self._create_encoder(pretrained=True).state_dict())


class FCN8s(TimmFeatureNet):
    """Linear classifiers at strides 32, 16 and 8, whose logits are upsampled and summed.

    Args:
        encoder_name: A convolutional timm model.
    """

    def __init__(self, encoder_name: str = "resnet50.a1_in1k") -> None:
        super().__init__(encoder_name, out_indices=[-3, -2, -1])
        self.classifiers = nn.ModuleList(
            nn.Conv2d(channels, 1, 1) for channels in self.encoder.feature_info.channels()
        )
        for parameter in self.classifiers.parameters():
            nn.init.zeros_(parameter)
        init_crack_prior(self.classifiers)

    def forward(self, images: Tensor) -> Tensor:
        padded = self.normalize(pad_to_multiple(images, STRIDE))
        levels = zip(self.classifiers, self.encoder(padded), strict=True)
        *skips, logits = (classifier(features) for classifier, features in levels)
        for skip in reversed(skips):
            logits = skip + resize_like(logits, skip)
        return crop_like(resize_like(logits, padded), images)


class FCN(TimmFeatureNet):
    """A dilated encoder and a convolutional head at stride 8, with bilinearly upsampled logits.

    Args:
        encoder_name: A timm model that supports `output_stride=8`.
        image_size: Tile side in pixels, or 0 to disable tiling. On small training crops the
            dilated kernels mostly cover padding, and the net then fails on untiled images.
    """

    def __init__(self, encoder_name: str = "resnet50.a1_in1k", image_size: int | None = 0) -> None:
        super().__init__(encoder_name, out_indices=[-1], output_stride=DILATED_STRIDE)
        self.image_size = image_size or None
        self.head = FCNHead(self.encoder.feature_info.channels()[0], 1)
        init_crack_prior(self.head)

    def forward(self, images: Tensor) -> Tensor:
        padded = self.normalize(pad_to_multiple(images, DILATED_STRIDE))
        return crop_like(resize_like(self.head(self.encoder(padded)[0]), padded), images)
