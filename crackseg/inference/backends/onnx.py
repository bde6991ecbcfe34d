"""Exported models in ONNX Runtime, which starts in a fraction of the time that PyTorch takes."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from crackseg.errors import require
from crackseg.inference.backends.base import Backend
from crackseg.inference.model_info import ModelInfo, create_invalid_model_error
from crackseg.inference.tiling import Logits
from crackseg.io.images import RGBImage
from crackseg.system import count_usable_cores, disable_telemetry

with disable_telemetry():
    import onnxruntime

CUDA, CPU = "CUDAExecutionProvider", "CPUExecutionProvider"


def convert_to_float_nchw(tiles: RGBImage) -> NDArray[np.float32]:
    """Convert uint8 (N, H, W, 3) to float32 (N, 3, H, W) in [0, 1]."""
    images = tiles.transpose(0, 3, 1, 2).astype(np.float32, order="C")
    images /= 255
    return images


class OnnxBackend(Backend):
    """An inference session. The cores are divided among `thread_count` concurrent callers."""

    def __init__(self, path: Path, device: str = "auto", thread_count: int = 1) -> None:
        has_cuda = CUDA in onnxruntime.get_available_providers()
        require(
            has_cuda or device != "cuda",
            "device=cuda requires onnxruntime-gpu for an ONNX file. Install it instead of "
            "onnxruntime, or use the run's model.safetensors.",
        )
        options = onnxruntime.SessionOptions()
        # One image per core has a higher throughput than all cores on one image.
        options.intra_op_num_threads = max(1, count_usable_cores() // thread_count)
        options.log_severity_level = 4
        # Spinning threads would compete with those that decode and write images.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        providers = [CUDA, CPU] if has_cuda and device != "cpu" else [CPU]
        # A model loaded from bytes cannot reference other files as external data.
        content = path.read_bytes()
        try:
            self.session = onnxruntime.InferenceSession(content, options, providers)
        except Exception as error:  # ONNX Runtime's exceptions have no narrower base class
            raise create_invalid_model_error(path) from error
        self.info = ModelInfo.from_metadata(self.session.get_modelmeta().custom_metadata_map, path)
        height = self.session.get_inputs()[0].shape[2]
        self.image_size = height if isinstance(height, int) else None
        self.name = f"ONNX Runtime on {'cuda' if CUDA in self.session.get_providers() else 'cpu'}"

    def __call__(self, tiles: RGBImage) -> Logits:
        logits: Logits = self.session.run(None, {"images": convert_to_float_nchw(tiles)})[0]
        return logits[:, 0]
