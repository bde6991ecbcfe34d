from torch import nn


class Shallow(nn.Sequential):
    def __init__(self, width: int = 16):
        super().__init__(
            nn.Conv2d(3, width, 9, padding=4, padding_mode="replicate"),
            nn.BatchNorm2d(width),
            nn.ReLU(),
            nn.Conv2d(width, 1, 1),
        )
