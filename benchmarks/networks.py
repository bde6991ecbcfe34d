"""Forward pass of each net on one 544x384 image, in each CPU runtime."""

import importlib.util
import os
import pkgutil
import tempfile
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.timing import time_function
from crackseg.config.catalog import get_declared_net
from crackseg.errors import require
from crackseg.inference.backends.pytorch import TorchBackend
from crackseg.inference.export import export_onnx
from crackseg.inference.model_file import load_model
from crackseg.inference.model_info import ModelInfo
from crackseg.inference.predictor import DEFAULT_ONNX_PATH, DEFAULT_WEIGHTS_PATH
from crackseg.inference.tiling import predict_tiled
from crackseg.system import count_usable_cores, disable_telemetry
from crackseg.training.hardware import keep_freed_memory

with disable_telemetry():
    import onnxruntime

INPUT_SHAPE = (1, 3, 384, 544)
ROUND_COUNT = 3
# The attention window and tile size of the cpu budget.
WINDOWED, TILED = {"crop_size": 64}, {"image_size": 96}
# Label: (config in experiments/nets, constructor overrides).
NETS = {
    "Hairline": ("hairline", {}),
    "ResU-Net34": ("resunet34", {}),
    "VGG16-U-Net": ("vgg16_unet", {}),
    "FCN": ("fcn8s", {}),
    "Dilated FCN": ("fcn", {}),
    "U-Net": ("unet", {}),
    "SE U-Net": ("se_unet", WINDOWED),
    "CBAM U-Net": ("cbam_unet", WINDOWED),
    "SEAD-U-Net": ("sead", WINDOWED),
    "SegFormer": ("segformer", {}),
    "SegCrack": ("segcrack", {}),
    "CrackSegNet": ("cracksegnet", TILED),
    "SETR-MLA": ("setr_mla", TILED),
    "SETR-PUP": ("setr_pup", TILED),
    "Fusion net": ("fusion", TILED),
}


def add_arguments(parser):
    parser.add_argument(
        "--peer", type=Path, action="append", default=[], help="an fp32 ONNX file to time as well"
    )


def create_backend(config_name, device="cpu", **overrides):
    """Build a net of experiments/nets with random weights, which do not affect its speed."""
    arguments = get_declared_net(config_name) | overrides
    class_path, _ = arguments.pop("class_path"), arguments.pop("pretrained", None)
    net = pkgutil.resolve_name(class_path)(**arguments)
    return TorchBackend(net, ModelInfo({"class_path": class_path}, 0.5, {}), device)


def _load_onnx_runtimes(path):
    """Return a function per runtime that runs the model once. OpenVINO is optional."""
    session_options = onnxruntime.SessionOptions()
    session_options.intra_op_num_threads = count_usable_cores()
    session_options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(path, session_options, ["CPUExecutionProvider"])
    [model_input] = session.get_inputs()
    shape = [
        size if isinstance(size, int) else default_size
        for size, default_size in zip(model_input.shape, INPUT_SHAPE, strict=True)
    ]
    if np.prod(shape) != np.prod(INPUT_SHAPE):
        print(f"{path.name} has the fixed input shape {shape}, and is timed at that size.")
    image = np.random.default_rng(0).random(shape, np.float32)
    functions = {"ONNX Runtime": partial(session.run, None, {model_input.name: image})}
    if not importlib.util.find_spec("openvino"):
        return functions
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
    import openvino

    core = openvino.Core()
    has_bf16 = "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    for precision in ("f32", "bf16") if has_bf16 else ("f32",):
        model = core.read_model(path)
        model.reshape(shape)
        compiled = core.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": precision})
        functions[f"OpenVINO {precision}"] = partial(compiled, image)
    return functions


def run(options):
    for path in options.peer:
        require(path.is_file(), f"--peer {path} does not exist. Give the path of an ONNX file.")
    keep_freed_memory()
    backends = {name: create_backend(config, **sizes) for name, (config, sizes) in NETS.items()}
    backends["Hairline as shipped, fp32"] = TorchBackend(*load_model(DEFAULT_WEIGHTS_PATH), "cpu")
    image = np.random.default_rng(0).integers(256, size=(*INPUT_SHAPE[2:], 3), dtype=np.uint8)
    functions = defaultdict(dict)
    for name, backend in backends.items():
        functions[name]["PyTorch"] = partial(predict_tiled, backend, image, backend.image_size)
    with tempfile.TemporaryDirectory() as directory:
        paths = {"Hairline as shipped": DEFAULT_ONNX_PATH} | {p.stem: p for p in options.peer}
        for name in ("Hairline as shipped, fp32", "Hairline", "ResU-Net34"):
            paths[name] = Path(directory, f"{name}.onnx")
            export_onnx(backends[name].net, backends[name].info, paths[name])
        for name, path in paths.items():
            functions[name] |= _load_onnx_runtimes(path)
    rows = {name: {} for name in functions}
    # Rounds interleave the nets, and the minimum over rounds discards the warm-up.
    for _ in range(ROUND_COUNT):
        for name, row in rows.items():
            repeat_count = 9 if name in paths else 1
            for runtime, function in functions[name].items():
                milliseconds = round(1000 * time_function(function, repeat_count, 0), 1)
                row[runtime] = min(milliseconds, row.get(runtime, milliseconds))
    return {"milliseconds": [{"net": name, **row} for name, row in rows.items()]}
