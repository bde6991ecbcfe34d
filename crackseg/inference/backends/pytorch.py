"""Any net in PyTorch, in fp32."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from crackseg.errors import InputError, require
from crackseg.inference.backends.base import Backend
from crackseg.inference.model_info import ModelInfo
from crackseg.inference.tiling import Logits
from crackseg.io.images import RGBImage
from crackseg.nets.protocols import get_image_size
from crackseg.nets.winograd import get_convolution_context


class TorchBackend(Backend):
    def __init__(self, net: nn.Module, info: ModelInfo, device: str = "auto") -> None:
        has_cuda = torch.cuda.is_available()
        require(
            has_cuda or device != "cuda", "device=cuda, but PyTorch finds no CUDA GPU. Use cpu."
        )
        self.device = device if device != "auto" else "cuda" if has_cuda else "cpu"
        self.net = net.eval().to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.info, self.name = info, f"PyTorch on {self.device}"
        self.image_size = get_image_size(net)
        self.lock = threading.RLock()  # serializes forward passes; decoding and writing overlap

    @contextmanager
    def enter_inference_context(self) -> Iterator[None]:
        try:
            with self.lock, torch.inference_mode(), get_convolution_context(self.device):
                yield
        except torch.OutOfMemoryError as error:
            raise InputError("The GPU ran out of memory. Use device=cpu.") from error

    def compute_logits(self, images: Tensor) -> Tensor:
        """Map float images (N, 3, H, W) to logits (N, H, W), on the device."""
        logits: Tensor = self.net(images)
        require(
            logits.shape == (len(images), 1, *images.shape[2:]),
            f"{self.info.net_name} returns shape {tuple(logits.shape)}, expected one logit per "
            "pixel. Use a segmentation model.",
        )
        return logits[:, 0]

    def __call__(self, tiles: RGBImage) -> Logits:
        with self.enter_inference_context():
            images = torch.tensor(tiles, device=self.device).permute(0, 3, 1, 2) / 255
            return self.compute_logits(images).cpu().numpy()
