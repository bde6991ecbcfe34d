"""Static int8 quantization of an ONNX file, calibrated and verified on real images."""

import random
import tempfile
from collections.abc import Sequence
from itertools import filterfalse, islice
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from crackseg.errors import require
from crackseg.inference.backends.onnx import OnnxBackend, convert_to_float_nchw
from crackseg.inference.predictor import Model
from crackseg.io.discovery import walk_files
from crackseg.io.images import IMAGE_SUFFIXES, MAX_GRAY_LEVELS, RGBImage, read_image
from crackseg.system import disable_telemetry

with disable_telemetry():
    from onnxruntime import quantization

MAX_IMAGE_COUNT = 64
CROP_SIZE = 256
QUANTIZED_OPERATORS = ("Conv", "Add", "Clip", "Relu", "Resize", "Concat", "MaxPool")
# The first convolutions resolve the faintest contrasts. The last one also stays in float.
LEADING_FLOAT_CONV_COUNT = 3
MIN_MASK_F1 = 0.95  # of the int8 masks against the fp32 ones


def _is_mask(path: Path) -> bool:
    return len(np.unique(read_image(path)[::4, ::4])) <= MAX_GRAY_LEVELS


def find_calibration_images(directory: Path) -> list[Path]:
    """Return up to MAX_IMAGE_COUNT images sampled from `directory`, skipping mask files."""
    require(directory.is_dir(), f"--int8={directory} is not a directory. Pass one with images.")
    paths = list(walk_files(directory, IMAGE_SUFFIXES))
    # Shuffled first, so that only as many files are decoded as it takes to fill the sample.
    random.Random(0).shuffle(paths)
    images = sorted(islice(filterfalse(_is_mask, paths), MAX_IMAGE_COUNT))
    require(len(images) > 1, f"--int8={directory} needs 2 or more images, and has {len(images)}.")
    return images


def _crop_at_max_logit(model: Model, path: Path) -> RGBImage:
    """Crop around a crack. Ranges calibrated without cracks would clip their activations."""
    image, size = read_image(path), model.backend.image_size or CROP_SIZE
    center = np.unravel_index(model.segment(image).logits.argmax(), image.shape[:2])
    padding = [(0, max(0, size - length)) for length in image.shape[:2]]
    image = np.pad(image, [*padding, (0, 0)], "reflect")
    top, left = np.clip(np.subtract(center, size // 2), 0, np.subtract(image.shape[:2], size))
    return image[top : top + size, left : left + size].copy()


class _CalibrationReader(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, crops: Sequence[RGBImage]) -> None:
        self.inputs = ({"images": convert_to_float_nchw(crop[None])} for crop in crops)

    def get_next(self) -> Any:
        return next(self.inputs, None)


def _quantize_graph(path: Path, crops: Sequence[RGBImage]) -> onnx.ModelProto:
    with tempfile.TemporaryDirectory() as directory:
        folded_path, quantized_path = Path(directory, "folded.onnx"), Path(directory, "int8.onnx")
        # The exporter leaves large weights as products, and only constants are quantized.
        quantization.quant_pre_process(path, folded_path, skip_symbolic_shape=True)
        nodes = onnx.load(folded_path).graph.node
        conv_indices = [index for index, node in enumerate(nodes) if node.op_type == "Conv"]
        require(
            len(conv_indices) > LEADING_FLOAT_CONV_COUNT + 1,
            f"The net has {len(conv_indices)} convolutions, too few to quantize. Omit --int8.",
        )
        inner_nodes = nodes[conv_indices[LEADING_FLOAT_CONV_COUNT] : conv_indices[-1]]
        quantization.quantize_static(
            folded_path,
            quantized_path,
            _CalibrationReader(crops),
            per_channel=True,
            reduce_range=True,  # without VNNI, x86 adds products in pairs that overflow at 8 bits
            activation_type=quantization.QuantType.QUInt8,
            nodes_to_quantize=[
                node.name for node in inner_nodes if node.op_type in QUANTIZED_OPERATORS
            ],
        )
        return onnx.load(quantized_path)


def quantize_onnx_file(path: Path, image_paths: Sequence[Path]) -> float:
    """Quantize `path` in place, calibrated on every second image.

    Returns:
        The pooled F1 of the int8 masks against the fp32 ones, on the other images.
    """
    # Single-scale, since the pyramid fills gaps from the image and could hide a change in the net.
    original = Model(OnnxBackend(path, "cpu"), pyramid=False)
    crops = [_crop_at_max_logit(original, image_path) for image_path in image_paths[::2]]
    graph = _quantize_graph(path, crops)
    original.info.provenance["precision"] = "int8"
    onnx.helper.set_model_props(graph, original.info.to_metadata())
    path.write_bytes(graph.SerializeToString())
    quantized = Model(OnnxBackend(path, "cpu"), pyramid=False)
    pixel_counts = np.zeros(3, int)
    for image in map(read_image, image_paths[1::2]):
        expected, actual = original.segment(image).mask, quantized.segment(image).mask
        pixel_counts += expected.sum(), actual.sum(), (expected & actual).sum()
    expected_count, actual_count, intersection_count = pixel_counts
    require(
        expected_count > 0, "The model finds no crack in the --int8 images. Add some with cracks."
    )
    f1 = float(2 * intersection_count / (expected_count + actual_count))
    require(
        f1 >= MIN_MASK_F1,
        f"The int8 masks have F1 {f1:.3f} against fp32, expected at least {MIN_MASK_F1}. "
        "Omit --int8.",
    )
    return f1
