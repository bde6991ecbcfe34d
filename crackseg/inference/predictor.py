"""A trained model that segments images. The file extension selects the backend."""

import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from crackseg.errors import require
from crackseg.inference.backends.base import Backend
from crackseg.inference.pyramid import predict_pyramid
from crackseg.inference.segmentation import Segmentation
from crackseg.inference.tiling import predict_tiled
from crackseg.io.files import StrPath, compute_sha256
from crackseg.io.images import DecodedImage, load_image

if TYPE_CHECKING:
    from torch import nn

DEFAULT_WEIGHTS_PATH = Path(__file__).parents[1] / "weights" / "hairline.safetensors"
DEFAULT_ONNX_PATH = DEFAULT_WEIGHTS_PATH.with_suffix(".onnx")
DEVICES = ("auto", "cpu", "cuda")
BATCHED_PRECISIONS = ("fp32", "fp16")
INVALID_PIXEL_LOGIT = -1000.0  # finite, and below the logit of every positive float threshold


def resolve_model_path(path: StrPath) -> Path:
    """Return the model file of a run directory, or `path` itself if it is a file."""
    path = Path(path).expanduser()
    path = path / "model.safetensors" if path.is_dir() else path
    require(
        path.is_file(),
        f"There is no {path}. Pass a finished run's directory, a model file or an ONNX file.",
    )
    return path


def _has_cuda() -> bool:
    if not shutil.which("nvidia-smi"):  # avoids importing torch on machines without a GPU
        return False
    import torch

    return torch.cuda.is_available()


def _load_backend(
    path: Path,
    device: str,
    net_class: type[nn.Module] | None,
    thread_count: int,
    batched: str | None,
) -> Backend:
    if path.suffix.lower() == ".onnx":
        require(not batched, f"batched={batched} needs a run directory or model file, got {path}.")
        from crackseg.inference.backends.onnx import OnnxBackend

        return OnnxBackend(path, device, thread_count)
    from crackseg.inference.backends.batched import BatchedBackend
    from crackseg.inference.backends.pytorch import TorchBackend
    from crackseg.inference.model_file import load_model

    net, info = load_model(path, net_class)
    return (
        BatchedBackend(net, info, device, batched) if batched else TorchBackend(net, info, device)
    )


class Model:
    """Segments cracks in images. An instance is thread-safe.

    Args:
        source: A run directory, a model file or an ONNX file. By default, the shipped Hairline.
        device: auto (CUDA where present), cpu or cuda.
        threshold: The minimum probability of a crack pixel. By default, the model's own.
        net_class: The class of the model file's net, if crackseg does not bundle it.
        thread_count: The number of threads that call it concurrently, which divide the cores.
        pyramid: Also run the net on downsampled copies, which finds wide cracks. With False it
            runs at the native scale only.
        batched: fp32 or fp16. Runs PyTorch in that precision on batches of tiles and of the images
            of concurrent threads, and blends on the device. It is meant for CUDA.
    """

    def __init__(
        self,
        source: StrPath | Backend | None = None,
        device: str = "auto",
        threshold: float | None = None,
        net_class: "type[nn.Module] | None" = None,  # noqa: UP037 (inspect.signature evaluates it)
        thread_count: int = 1,
        pyramid: bool = True,
        batched: str | None = None,
    ) -> None:
        require(device in DEVICES, f"Expected device in {DEVICES}, got {device!r}.")
        require(
            threshold is None or 0 < threshold <= 1,
            f"Expected 0 < threshold <= 1, got threshold={threshold}.",
        )
        require(
            batched in (None, *BATCHED_PRECISIONS),
            f"Expected batched in {BATCHED_PRECISIONS} or None, got {batched!r}.",
        )
        if source is None:
            source = (
                DEFAULT_WEIGHTS_PATH
                if batched or device == "cuda" or (device == "auto" and _has_cuda())
                else DEFAULT_ONNX_PATH
            )
        self.path: Path | None = None
        if not isinstance(source, Backend):
            self.path = resolve_model_path(source)
            source = _load_backend(self.path, device, net_class, max(1, thread_count), batched)
        self.backend, self.info = source, source.info
        self.threshold = threshold or self.info.threshold
        self.pyramid = pyramid
        self._precision = source.precision or self.info.provenance.get("precision")

    def __str__(self) -> str:
        name = f"{self.info.net_name} ({self._precision or 'fp32'})"
        return f"{name} at threshold {self.threshold:g}, in {self.backend.name}"

    @property
    def description(self) -> str:
        """The net, experiment, precision, file hash and threshold, as reports show them."""
        provenance = self.info.provenance
        checksum = self.path and f"SHA-256 {compute_sha256(self.path)[:12]}"
        parts = provenance.get("experiment", "unnamed"), self._precision, checksum
        details = ", ".join(str(part) for part in parts if part)
        return f"{self.info.net_name} ({details}) at threshold {self.threshold:g}"

    def segment(self, image: StrPath | Image.Image | NDArray[Any] | DecodedImage) -> Segmentation:
        """Segment one image.

        Args:
            image: A path, a PIL image, or a gray, RGB or RGBA array of shape (height, width) or
                (height, width, channels).

        Raises:
            InputError: The image is missing, damaged, too large or of an unsupported format.
        """
        decoded = load_image(image)
        predict = predict_pyramid if self.pyramid else predict_tiled
        logits = predict(self.backend, decoded.pixels, self.backend.image_size)
        require(not np.isnan(logits.max()), "The model returns NaN. Use another model.")
        if decoded.valid_mask is not None:
            np.copyto(logits, INVALID_PIXEL_LOGIT, where=~decoded.valid_mask)
        return Segmentation(decoded.pixels, logits, self.threshold, decoded.valid_mask)
