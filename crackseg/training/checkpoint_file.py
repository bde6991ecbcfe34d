"""Reading Lightning checkpoints without running or importing anything that they name."""

import inspect
import pickle
import zipfile
from pathlib import Path
from typing import Any

import torch

from crackseg.errors import InputError, require_known_format
from crackseg.inference.model_file import find_bundled_net, read_model
from crackseg.runs.directory import FORMAT_VERSION


def read_checkpoint(path: Path | str) -> dict[str, Any]:
    """Return a checkpoint with its tensors memory-mapped on the CPU."""
    invalid = InputError(f"{path} is damaged or is not a Lightning checkpoint. Restore or move it.")
    try:
        checkpoint = torch.load(path, "cpu", weights_only=True, mmap=True)
    except (RuntimeError, pickle.UnpicklingError) as error:
        raise invalid from error
    if not isinstance(checkpoint, dict) or "state_dict" not in checkpoint:
        raise invalid
    require_known_format(checkpoint.get("format_version", 1), FORMAT_VERSION, path)
    return checkpoint


def read_net_weights(path: Path) -> dict[str, torch.Tensor]:
    """Return the net's state dict from a Lightning checkpoint or a safetensors model file."""
    if not zipfile.is_zipfile(path):
        return read_model(path)[0]
    state = read_checkpoint(path)["state_dict"]
    return {key.removeprefix("net."): v for key, v in state.items() if key.startswith("net.")}


def restore_arguments(
    module_class: type[Any], checkpoint: dict[str, Any], path: Path | str, overrides: dict[str, Any]
) -> dict[str, Any]:
    """Return the constructor arguments in `checkpoint`, with a bundled net instantiated."""
    stored = checkpoint.get("hyper_parameters", {})
    signature = inspect.getfullargspec(module_class.__init__)
    if not signature.varkw:  # a subclass that passes fixed arguments to its base
        stored = {k: v for k, v in stored.items() if k in signature.args + signature.kwonlyargs}
    if "net" not in overrides and (signature.varkw or "net" in signature.args):
        class_path = stored.get("net", {}).get("class_path", "(not stored)")
        if not (net_class := find_bundled_net(class_path)):
            raise InputError(
                f"The net of {path}, {class_path}, is not a bundled one. "
                "Pass an instance as net=..."
            )
        return {**stored, **overrides, "net": net_class(**stored["net"].get("init_args", {}))}
    return {**stored, **overrides}
