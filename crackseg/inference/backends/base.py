"""The interface of the runtimes that execute a net."""

from abc import ABC, abstractmethod

from crackseg.inference.model_info import ModelInfo
from crackseg.inference.tiling import Logits
from crackseg.io.images import RGBImage


class Backend(ABC):
    info: ModelInfo
    name: str  # such as "ONNX Runtime on cpu"
    precision: str | None = None  # if set, it replaces that of the model's provenance
    image_size: int | None  # None if the net accepts any size

    @abstractmethod
    def __call__(self, tiles: RGBImage) -> Logits:
        """Map uint8 tiles (N, H, W, 3) to logits (N, H, W). H and W equal `image_size`, if set."""
