"""Any architecture and encoder of segmentation-models-pytorch."""

import math
import re
from typing import Any

from torch import Tensor, nn

from crackseg.errors import InputError, require
from crackseg.nets.base import BaseNet
from crackseg.nets.layers import Normalize, crop_like, init_crack_prior, pad_to_multiple
from crackseg.system import disable_telemetry

with disable_telemetry():
    import segmentation_models_pytorch as smp

STRIDE = 32
# DPT's decoder needs a power of two as the patch size. timm resamples the published patch embedding
# when it loads it, and the position embedding for each input size.
PATCH14_DPT_OPTIONS = {"patch_size": 16, "dynamic_img_size": True}


class SMPNet(BaseNet):
    """An smp model with input normalization and padding.

    Args:
        architecture: Such as unet, fpn, segformer or deeplabv3plus.
        encoder_name: Such as mit_b2, or tu-resnet34 for a timm model. Under dpt, a ViT with 14 px
            patches runs with 16 px patches, and accepts any input size.
        image_size: Tile side in pixels, or 0 to disable tiling. Null is the training crop size.
        options: Additional keyword arguments for `smp.create_model`.
    """

    def __init__(
        self,
        architecture: str = "unet",
        encoder_name: str = "tu-resnet34",
        image_size: int | None = 0,
        options: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        # An untrusted model file could otherwise make timm download a config or unpickle a file.
        require(
            ":" not in encoder_name
            and not re.search("pretrained|checkpoint_path|weights", str(options)),
            f"encoder_name={encoder_name} or options={options} refers to external weights. "
            "Name an encoder of smp or timm, and load its weights with model.pretrained.",
        )
        self.image_size = image_size
        self.arguments: dict[str, Any] = {
            "arch": architecture,
            "encoder_name": encoder_name,
            **(options or {}),
        }
        try:
            self.model = self._create_model(encoder_weights=None)
        except (KeyError, RuntimeError, TypeError) as error:
            raise InputError(
                f"smp cannot build architecture={architecture} with encoder_name={encoder_name}: "
                f"{error}"
            ) from error
        config = getattr(getattr(self.encoder, "model", None), "pretrained_cfg", {})
        self.normalize = Normalize(*(config[key] for key in ("mean", "std") if config))
        init_crack_prior(self.model.segmentation_head)

    def _create_model(self, encoder_weights: str | bool | None) -> Any:
        arguments: dict[str, Any] = self.arguments | {"encoder_weights": encoder_weights}
        if arguments["arch"].lower() != "dpt" or "patch14" not in arguments["encoder_name"]:
            return smp.create_model(**arguments)
        model: Any = smp.create_model(**PATCH14_DPT_OPTIONS | arguments)
        model.encoder.model.norm = nn.Identity()  # DPT reads the tokens before this layer
        return model

    @property
    def encoder(self) -> Any:
        return self.model.encoder

    def load_pretrained(self) -> None:
        weights: Any = self.arguments["encoder_name"].startswith("tu-") or "imagenet"
        pretrained = self._create_model(weights)
        self.encoder.load_state_dict(pretrained.encoder.state_dict())

    def forward(self, images: Tensor) -> Tensor:
        step = math.ceil((self.image_size or STRIDE) / STRIDE) * STRIDE
        padded = self.normalize(pad_to_multiple(images, step))
        return crop_like(self.model(padded), images)
