"""Export of a net to one ONNX file, which is verified against PyTorch: the `export` command."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import nn

from crackseg.errors import InputError, require
from crackseg.inference.backends.base import Backend
from crackseg.inference.backends.onnx import OnnxBackend
from crackseg.inference.backends.pytorch import TorchBackend
from crackseg.inference.model_file import load_model
from crackseg.inference.model_info import ModelInfo
from crackseg.inference.predictor import DEFAULT_WEIGHTS_PATH, resolve_model_path
from crackseg.inference.quantization import find_calibration_images, quantize_onnx_file
from crackseg.inference.tiling import predict_tiled
from crackseg.io.files import StrPath, write_atomically

OPSET = 18
TRACED_SHAPE = (352, 416)
VERIFIED_SHAPES = ((1, 301, 437), (2, 35, 20))
MAX_RELATIVE_ERROR = 1e-3


@dataclass(frozen=True)
class ExportResult:
    """An exported file and its agreement with PyTorch.

    Attributes:
        path: The ONNX file.
        info: The metadata of the source model.
        relative_error: The largest error of the fp32 logits, divided by 1 + the largest logit.
        int8_f1: The F1 of the int8 masks against the fp32 ones, or None without quantization.
    """

    path: Path
    info: ModelInfo
    relative_error: float
    int8_f1: float | None


def _convert_to_onnx(net: nn.Module, image_size: int | None) -> onnx.ModelProto:
    example = torch.rand(2, 3, *((image_size,) * 2 if image_size else TRACED_SHAPE))
    axes = {0: "batch"} if image_size else {0: "batch", 2: "height", 3: "width"}
    try:
        program = torch.onnx.export(
            net,
            (example,),
            input_names=["images"],
            output_names=["logits"],
            dynamic_shapes=(axes,),
            opset_version=OPSET,
            verbose=False,
        )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__).strip().partition("\n")[0]
        raise InputError(
            f"PyTorch cannot export {type(net).__name__} ({cause}). Use its model file."
        ) from error
    assert program is not None
    model = program.model_proto
    graph = model.graph
    # The exporter's metadata holds stack traces, which contain local paths.
    for field in (
        [graph],
        graph.node,
        graph.input,
        graph.output,
        graph.value_info,
        graph.initializer,
    ):
        for message in field:
            message.ClearField("metadata_props")
    return model


def _compute_relative_error(exported: Backend, original: Backend) -> float:
    errors, image_size = [], original.image_size
    for batch_size, height, width in VERIFIED_SHAPES:
        shape = (batch_size, image_size or height, image_size or width, 3)
        tiles = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
        expected = original(tiles)
        errors.append(np.abs(exported(tiles) - expected).max() / (1 + np.abs(expected).max()))
    return float(np.max(errors))


def export_onnx(
    net: nn.Module, info: ModelInfo, path: Path, calibration_paths: Sequence[Path] = ()
) -> ExportResult:
    """Write `net` to `path`, in int8 if `calibration_paths` lists images.

    Raises:
        InputError: The net cannot be exported, or the file disagrees with it and is not kept.
    """
    original = TorchBackend(net, info, "cpu")
    # Rejects a classifier before the slow export.
    predict_tiled(original, np.zeros((32, 32, 3), np.uint8), original.image_size)
    model = _convert_to_onnx(net, original.image_size)
    onnx.helper.set_model_props(model, info.to_metadata())
    model.doc_string = "Takes RGB from 0 to 1. A pixel is crack if sigmoid(logit) >= threshold."
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(model.SerializeToString())
        error = _compute_relative_error(OnnxBackend(temporary_path, "cpu"), original)
        require(
            error <= MAX_RELATIVE_ERROR,
            f"The exported net differs from PyTorch's by {error:.2g}, expected at most "
            f"{MAX_RELATIVE_ERROR}. Use its model file.",
        )
        f1 = quantize_onnx_file(temporary_path, calibration_paths) if calibration_paths else None
    return ExportResult(path, info, error, f1)


def export_model(
    source: StrPath | None,
    output_path: StrPath,
    *,
    calibration_directory: StrPath | None = None,
    net_class: type[nn.Module] | None = None,
) -> ExportResult:
    """Export a trained model to ONNX.

    Args:
        source: A run directory or a model file. None selects the shipped model.
        output_path: The .onnx file to create, which must not exist.
        calibration_directory: Typical images with cracks. If given, the net is quantized to int8.
        net_class: The class of the model file's net, if crackseg does not bundle it.

    Raises:
        InputError: An argument is invalid, or the exported net disagrees with PyTorch.
    """
    path = Path(output_path).expanduser()
    require(path.suffix.lower() == ".onnx", f"--out={path} must end in .onnx.")
    require(not path.exists(), f"{path} exists. Delete it, or pass another --out.")
    model_path = resolve_model_path(source or DEFAULT_WEIGHTS_PATH)
    require(model_path.suffix.lower() != ".onnx", f"{model_path} is already an ONNX file.")
    calibration_paths = (
        find_calibration_images(Path(calibration_directory).expanduser())
        if calibration_directory
        else []
    )
    net, info = load_model(model_path, net_class)
    path.parent.mkdir(parents=True, exist_ok=True)
    return export_onnx(net, info, path, calibration_paths)
