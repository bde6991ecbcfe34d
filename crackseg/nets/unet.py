"""U-Net (Ronneberger, Fischer and Brox, MICCAI 2015), configured as SEAD-U-Net's baseline."""

from typing import Literal

from crackseg.nets.attention import SpatialAttention, SqueezeExcitation
from crackseg.nets.sead import SEADUNet, round_up_to_stride


class UNet(SEADUNet):
    """SEAD-U-Net without its attention blocks and its decoupled stage.

    Args:
        width: Channels of the first stage.
        attention: The block that follows each encoder stage, or null for none.
        crop_size: Side in pixels of that block's pooling window. Defaults to the training crop
            size.
    """

    def __init__(
        self,
        width: int = 64,
        attention: Literal["se", "cbam"] | None = None,
        crop_size: int | None = None,
    ) -> None:
        super().__init__(
            width, channel_attention=False, spatial_attention=False, decoupled_stage=None
        )
        for depth, stage in enumerate(self.encoder if attention else ()):
            channels = width * min(8, 2**depth)
            window = round_up_to_stride(crop_size) // 2**depth
            stage.add_module("channel", SqueezeExcitation(channels, window, attention == "cbam"))
            if attention == "cbam":
                stage.add_module("spatial", SpatialAttention())
