"""The LightningModule layer that holds a net, and loads and saves its weights."""

from pathlib import Path
from typing import Any, Literal, Self

import torch
from lightning import LightningModule
from torch import nn

from crackseg.errors import InputError, require
from crackseg.inference.predictor import DEFAULT_WEIGHTS_PATH, resolve_model_path
from crackseg.io.files import compute_sha256
from crackseg.nets.base import BaseNet
from crackseg.nets.protocols import PretrainedNet
from crackseg.training.checkpoint_file import read_checkpoint, read_net_weights, restore_arguments


def _is_plain(value: object) -> bool:
    items = value if isinstance(value, list) else [value]
    return all(isinstance(item, int | float | str | None) for item in items)


class NetModule(LightningModule):
    """Initializes `net` from published weights or a file. `Task` describes the arguments."""

    loss: nn.Module

    def __init__(self, net: nn.Module, pretrained: bool, start_from: str | None) -> None:
        super().__init__()
        self.can_be_pretrained = isinstance(net, PretrainedNet)
        require(
            self.can_be_pretrained or not pretrained,
            f"{type(net).__name__} has no pretrained weights. Pass --model.pretrained=false.",
        )
        self.net: Any = net
        self.net_config: dict[str, Any] = {
            "class_path": f"{type(net).__module__}.{type(net).__qualname__}",
            "init_args": getattr(net, "init_args", {}),
        }
        self.pretrained, self.start_from = pretrained, start_from
        self.start_sha256: str | None = None  # of the file that training started from
        self._is_initialized = False

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls,
        checkpoint_path: Path | str,
        map_location: torch.device | str = "cpu",
        strict: bool = True,
        weights_only: Literal[True] = True,
        **kwargs: Any,
    ) -> Self:
        """Rebuild a module from a checkpoint. No class outside `crackseg.nets` is imported.

        Args:
            checkpoint_path: A local checkpoint file.
            map_location: The device of the returned module.
            strict: Whether the keys of the state dict must match.
            weights_only: The checkpoint is never unpickled in full.
            **kwargs: Constructor arguments that override the stored ones. `net` is required unless
                it is bundled. `loss`, `optimizer` and `schedule` are not stored.
        """
        checkpoint = read_checkpoint(checkpoint_path)
        module = cls(**restore_arguments(cls, checkpoint, checkpoint_path, kwargs))
        module.on_load_checkpoint(checkpoint)
        loss_state = {f"loss.{key}": value for key, value in module.loss.state_dict().items()}
        state = {k: v for k, v in checkpoint["state_dict"].items() if not k.startswith("loss.")}
        module.load_state_dict(state | loss_state, strict)
        return module.to(map_location)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        # Other types would make the file unreadable with weights_only=True.
        arguments = {
            name: value
            for name, value in self.hparams.items()
            if _is_plain(value) and not name.startswith("_")
        }
        checkpoint["hyper_parameters"] = arguments | {"net": self.net_config}
        checkpoint["start_sha256"] = self.start_sha256

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.start_sha256 = self.start_sha256 or checkpoint.get("start_sha256")

    def load_state_dict(self, *args: Any, **kwargs: Any) -> Any:
        self._is_initialized = True
        return super().load_state_dict(*args, **kwargs)

    def load_weights(self, path: Path) -> None:
        """Load the net's weights from a Lightning checkpoint or a safetensors model file."""
        weights = read_net_weights(path)
        try:
            self.net.load_state_dict(weights)
        except RuntimeError as error:
            raise InputError(
                f"{path} does not match the configured net. Use the config of the run that made it."
            ) from error
        self._is_initialized = True

    def load_initial_weights(self) -> None:
        """Apply `start_from` or `pretrained`, unless weights have been loaded already."""
        if self._is_initialized:
            return
        if self.start_from:
            is_shipped = self.start_from == "hairline"
            path = DEFAULT_WEIGHTS_PATH if is_shipped else resolve_model_path(self.start_from)
            self.load_weights(path)
            self.start_sha256 = compute_sha256(path)
        elif self.pretrained:
            try:
                self.net.load_pretrained()
            except Exception as error:  # the hub clients have no common base exception
                if not (isinstance(error, OSError) or isinstance(self.net, BaseNet)):
                    raise
                raise InputError(
                    f"The pretrained weights could not be loaded: {error}\nCheck the network, "
                    "or pass --model.pretrained=false (--from_scratch in a study)."
                ) from error
        self._is_initialized = True

    # These hooks run after a checkpoint is restored, unlike `setup`.
    on_fit_start = on_validation_start = on_test_start = on_predict_start = load_initial_weights
