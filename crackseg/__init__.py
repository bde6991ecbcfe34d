"""Crack segmentation in photos of concrete and pavement."""

import os
import pkgutil
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from crackseg.inference.predictor import Model
    from crackseg.inference.segmentation import Segmentation

__all__ = ["Model", "Segmentation"]
__version__ = "0.1.0"

# These libraries call home unless they are told otherwise before they are imported.
os.environ.setdefault("NO_ALBUMENTATIONS_UPDATE", "1")
os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

_HOMES = {"Model": "inference.predictor", "Segmentation": "inference.segmentation"}


def __getattr__(name: str) -> Any:
    """Import on first use, so that the program's --help is instant."""
    if name not in _HOMES:
        raise AttributeError(f"module 'crackseg' has no attribute {name!r}")
    return pkgutil.resolve_name(f"crackseg.{_HOMES[name]}:{name}")
