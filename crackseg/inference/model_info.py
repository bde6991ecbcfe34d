"""The metadata that safetensors and ONNX model files share."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from crackseg.errors import InputError, require_known_format

FORMAT_VERSION = 1


def create_invalid_model_error(path: Path) -> InputError:
    return InputError(
        f"{path} is damaged or is not a crackseg model. Use a run's model.safetensors, "
        "or an ONNX file from `crackseg export`."
    )


@dataclass(frozen=True)
class ModelInfo:
    """The description of a model file's weights.

    Attributes:
        net: The net's `class_path` and `init_args`.
        threshold: The minimum probability of a crack pixel.
        provenance: How the weights were trained, as JSON values.
    """

    net: dict[str, Any]
    threshold: float
    provenance: dict[str, Any]

    @property
    def net_name(self) -> str:
        return str(self.net["class_path"]).rpartition(".")[2]

    def to_metadata(self) -> dict[str, str]:
        entries = {"format_version": FORMAT_VERSION, **asdict(self)}
        return {key: json.dumps(entry) for key, entry in entries.items()}

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, str], path: Path) -> Self:
        try:
            require_known_format(json.loads(metadata["format_version"]), FORMAT_VERSION, path)
            return cls(*(json.loads(metadata[key]) for key in ("net", "threshold", "provenance")))
        except (KeyError, TypeError, ValueError) as error:
            raise create_invalid_model_error(path) from error
