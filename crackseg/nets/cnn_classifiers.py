"""Small CNNs for binary image classification: crack or crack-free."""

from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional as F

from crackseg.nets.base import BaseNet
from crackseg.nets.layers import Normalize, conv_bn_relu


class ZhangCNN(BaseNet):
    """Zhang, Yang, Zhang and Zhu, "Road crack detection using deep convolutional neural network",
    ICIP 2016. It resizes its input to 99x99.
    """

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(Normalize())
        for in_channels, kernel_size in ((3, 4), (48, 5), (48, 3), (48, 4)):
            self.layers.extend(
                [nn.Conv2d(in_channels, 48, kernel_size), nn.ReLU(), nn.MaxPool2d(2)]
            )
        self.layers.extend(
            [nn.Flatten(), nn.Linear(48 * 3 * 3, 200), nn.ReLU(), nn.Dropout(), nn.Linear(200, 1)]
        )

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.layers(F.interpolate(images, 99, mode="bilinear", antialias=True))
        return logits


class FanCNN(BaseNet):
    """An approximation of Fan et al., "Road crack detection using deep convolutional neural
    network and adaptive thresholding", IEEE IV 2019. The widths are not theirs.

    Args:
        widths: Output channels of each stage of convolution, BatchNorm, ReLU and max pooling.
    """

    def __init__(self, widths: tuple[int, ...] = (16, 32, 64, 128, 256)) -> None:
        super().__init__()
        self.layers = nn.Sequential(Normalize())
        for in_channels, out_channels in pairwise((3, *widths)):
            self.layers.extend(
                [conv_bn_relu(in_channels, out_channels), nn.MaxPool2d(2, ceil_mode=True)]
            )
        self.layers.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(widths[-1], 1)])

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.layers(images)
        return logits
