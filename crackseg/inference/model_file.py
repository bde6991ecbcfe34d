"""Model files: safetensors weights, with the net, its threshold and its provenance as metadata."""

import inspect
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from crackseg import nets
from crackseg.errors import InputError
from crackseg.inference.model_info import ModelInfo, create_invalid_model_error
from crackseg.io.files import write_atomically
from crackseg.nets.class_paths import normalize_class_path


def save_model(path: Path, net: nn.Module, info: ModelInfo) -> None:
    """Write the weights of `net` atomically, with `info` as metadata."""
    # Copied, because safetensors rejects tensors that share memory.
    weights = {
        name: tensor.to("cpu", memory_format=torch.contiguous_format, copy=True)
        for name, tensor in net.state_dict().items()
    }
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(save(weights, info.to_metadata()))


def read_model(path: Path) -> tuple[dict[str, Tensor], ModelInfo]:
    """Return a model file's state dict and metadata, without importing or building its net."""
    try:
        with safe_open(path, "pt") as file:
            info = ModelInfo.from_metadata(file.metadata() or {}, path)
            return {name: file.get_tensor(name) for name in file.keys()}, info  # noqa: SIM118
    except SafetensorError as error:
        raise create_invalid_model_error(path) from error


def find_bundled_net(class_path: str) -> type[nn.Module] | None:
    """Return the net of crackseg.nets that `class_path` names. No other module is imported."""
    module_name, _, class_name = normalize_class_path(class_path).rpartition(".")
    net_class = getattr(nets, class_name) if class_name in dir(nets) else None
    if isinstance(net_class, type) and issubclass(net_class, nn.Module):
        return net_class if net_class.__module__ == module_name else None
    return None


def load_model(
    path: Path | str, net_class: type[nn.Module] | None = None
) -> tuple[nn.Module, ModelInfo]:
    """Build a model file's net in eval mode. A net that is not bundled requires `net_class`."""
    weights, info = read_model(Path(path))
    if net_class is None:
        net_class = find_bundled_net(info.net["class_path"])
    if net_class is None:
        raise InputError(
            f"{path} names {info.net['class_path']}, which is not one of crackseg's nets. "
            "If you trust that class, name it with --net_class, or in Python with net_class."
        )
    init_args = info.net.get("init_args", {})
    mismatch = f"{path} does not fit {net_class.__name__}. Use the class that it was trained with."
    try:
        inspect.signature(net_class).bind(**init_args)
    except TypeError as error:
        raise InputError(mismatch) from error
    net = net_class(**init_args)  # an exception in a user's class keeps its traceback
    try:
        net.load_state_dict(weights)
    except RuntimeError as error:
        raise InputError(mismatch) from error
    return net.eval(), info
