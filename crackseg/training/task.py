"""The base of the LightningModules: the forward pass, the training step and its optimizer."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from typing import Any, Literal

import torch
from lightning.pytorch.plugins import MixedPrecision, Precision
from lightning.pytorch.utilities import GradClipAlgorithmType
from torch import Tensor, nn
from torch.optim import LBFGS, Optimizer
from torch.optim.lr_scheduler import LRScheduler

from crackseg.data.batch import unpack_batch
from crackseg.errors import require
from crackseg.metrics.counts import THRESHOLD
from crackseg.nets.protocols import get_encoder
from crackseg.nets.winograd import get_convolution_context
from crackseg.training import hardware
from crackseg.training.distributed import freeze_unused_parameters, gather_batch
from crackseg.training.losses import DiceLoss
from crackseg.training.optimization import (
    configure_scheduler,
    create_optimizer,
    get_epoch_plateau_configs,
    step_plateau_schedulers,
)
from crackseg.training.schedules import PolynomialDecay, Schedule
from crackseg.training.scoring_module import ScoringModule


class Task(ScoringModule):
    """Trains and evaluates a net.

    Args:
        net: Maps float RGB in [0, 1] of shape (N, 3, H, W) to logits.
        loss: Maps logits and 0/1 targets to a scalar.
        learning_rate: The initial learning rate, unless `optimizer` sets `lr`.
        schedule: A `Schedule`, or any torch scheduler as a callable of the optimizer.
        weight_decay: The weight decay, unless `optimizer` sets its own.
        pretrained: Download and load the published weights of the net's encoder before training.
        pretrained_rate: The learning rate of loaded weights, relative to that of the others.
        threshold: The minimum probability of a crack.
        start_from: Initialize the net from this run directory, model file or checkpoint, or from
            the shipped weights with "hairline". `pretrained_rate` applies to `net.encoder`, or to
            the whole net if it has none.
        keep: Which weights `lightning fit` tests and saves: the best on validation, or the last.
        compiled: Run the net and the loss through `torch.compile`, and on a GPU as CUDA graphs. It
            needs a C compiler, and Triton on CUDA.
        optimizer: Any torch optimizer, as a callable of the parameters. The default is AdamW with
            betas (0.9, 0.99).
        schedule_interval: When a torch scheduler steps. The default is every optimizer step for
            OneCycleLR and CyclicLR, and every epoch for the others.
        auxiliary_weight: The loss weight of each output after the first, for deep supervision.
    """

    labels: Literal["pixels", "images"]  # the label granularity that the dataset must have

    def __init__(
        self,
        net: nn.Module,
        loss: nn.Module = DiceLoss(),  # noqa: B008
        learning_rate: float = 1e-3,
        schedule: Schedule | Callable[[Optimizer], LRScheduler] = PolynomialDecay(),  # noqa: B008
        weight_decay: float = 0.0,
        pretrained: bool = False,
        pretrained_rate: float = 1.0,
        threshold: float = THRESHOLD,
        start_from: str | None = None,
        keep: Literal["best", "last"] = "best",
        compiled: bool = False,
        optimizer: Callable[[Iterable[Any]], Optimizer] | None = None,
        schedule_interval: Literal["step", "epoch"] | None = None,
        auxiliary_weight: float = 0.4,
    ) -> None:
        super().__init__(loss, threshold, net=net, pretrained=pretrained, start_from=start_from)
        self.save_hyperparameters(ignore=["net", "loss", "schedule", "optimizer"])
        require(learning_rate > 0, f"Expected model.learning_rate > 0, got {learning_rate}.")
        for name in ("weight_decay", "pretrained_rate", "auxiliary_weight"):
            require(
                self.hparams[name] >= 0, f"Expected model.{name} >= 0, got {self.hparams[name]}."
            )
        self.auxiliary_weight, self.keep, self.compiled = auxiliary_weight, keep, compiled
        self.optimizer, self.pretrained_rate = optimizer, pretrained_rate
        self.schedule, self.schedule_interval = schedule, schedule_interval
        self.learning_rate, self.weight_decay = learning_rate, weight_decay
        self._compiled_loss: Callable[[Tensor, Tensor], Tensor] | None = None
        self._applied_rate: float | None = None
        self._unlogged_losses: list[Tensor] = []
        self._has_single_group = False

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        # Checkpoints of release 0.1.0 may have one parameter group where a new run has two.
        states = checkpoint.get("optimizer_states", ())
        self._has_single_group = any(len(state["param_groups"]) == 1 for state in states)

    def on_fit_start(self) -> None:
        super().on_fit_start()
        if self.compiled:  # for training only: each image size would trigger a compilation
            # A CUDA graph overwrites its gradients at each replay, so they cannot accumulate.
            trainer = self.trainer
            uses_cuda_graphs = trainer.accumulate_grad_batches == trainer.world_size == 1
            self._compiled_loss = torch.compile(  # type: ignore[call-overload]
                self.compute_loss,
                dynamic=False,
                mode="reduce-overhead" if uses_cuda_graphs else "default",
                isolate_recompiles=True,  # all nets of a process would share one limit
            )

    def setup(self, stage: str) -> None:
        if stage == "fit" and self.trainer.world_size > 1:
            freeze_unused_parameters(self.net)
        self.net.to(memory_format=hardware.get_memory_format(self.device))

    # Forward pass and training

    def to_float_images(self, images: Tensor) -> Tensor:
        """Convert uint8 (N, H, W, 3) to float (N, 3, H, W) in [0, 1]. Float input passes as is."""
        if images.is_floating_point():
            return images
        memory_format = hardware.get_memory_format(self.device)
        return images.permute(0, 3, 1, 2).contiguous(memory_format=memory_format) / 255

    def compute_outputs(self, images: Tensor) -> list[Tensor]:
        """Return the float32 logits of each output of the net, with the main output first."""
        images = self.to_float_images(images)
        is_compiling = torch.compiler.is_compiling()
        with nullcontext() if is_compiling else get_convolution_context(self.device.type):
            outputs = self.net(images)
        outputs = outputs if isinstance(outputs, Sequence) else [outputs]
        shape = (len(images), 1, *(images.shape[2:] if self.labels == "pixels" else ()))
        actual = getattr(outputs[0], "shape", type(outputs[0]))
        require(
            actual == shape,
            f"Expected {type(self.net).__name__} to return logits of shape {shape}, got {actual}.",
        )
        # In bfloat16 the sigmoid is exactly 1 above 6.3, where its gradient would vanish.
        return [output.float() for output in outputs]

    def forward(self, images: Tensor) -> Tensor:
        """Return logits of shape (N, 1, H, W), or (N, 1) for a classifier.

        Args:
            images: Float RGB in [0, 1] of shape (N, 3, H, W), or uint8 of shape (N, H, W, 3).
        """
        return self.compute_outputs(images)[0]

    def apply_loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        """Return the loss over the global batch, since Dice is not additive over shards."""
        gathered = (gather_batch(self.trainer, tensor) for tensor in (logits, targets.float()))
        loss: Tensor = self.loss(*gathered)
        return loss

    def sum_output_losses(self, losses: Sequence[Tensor]) -> Tensor:
        """Add the auxiliary losses, weighted, to the first."""
        return sum((self.auxiliary_weight * loss for loss in losses[1:]), losses[0])

    @abstractmethod
    def compute_loss(self, images: Tensor, masks: Tensor) -> Tensor:
        """Return the training loss for the tensors that `unpack_batch` returns."""

    def training_step(self, batch: Any, batch_idx: int = 0) -> Tensor:
        if self._compiled_loss:
            torch.compiler.cudagraph_mark_step_begin()
            # The next replay overwrites the output, which loggers and callbacks keep.
            loss = self._compiled_loss(*unpack_batch(batch)).clone()
        else:
            loss = self.compute_loss(*unpack_batch(batch))
        self._log_step(loss.detach())
        return loss

    def _log_step(self, loss: Tensor) -> None:
        """Log as rarely as the loggers allow, since `log` dominates a short step's CPU time."""
        trainer, losses = self.trainer, self._unlogged_losses
        self._applied_rate = trainer.optimizers[0].param_groups[0]["lr"]
        self.log("train/loss_step", loss)  # callbacks may monitor it at any step
        losses.append(loss)
        step = trainer.global_step + 1
        interval = trainer.log_every_n_steps or 1  # type: ignore[attr-defined]
        is_due = step % interval == 0 or step in (1, trainer.max_steps)
        if is_due or trainer.is_last_batch:
            self.log("learning_rate", torch.tensor(self._applied_rate, dtype=torch.float64))
            mean, count = torch.stack(losses).mean(), len(losses)
            self.log(
                "train/loss",
                mean,
                True,
                on_step=False,
                on_epoch=True,
                sync_dist=True,
                batch_size=count,
            )
            losses.clear()

    def on_train_epoch_end(self) -> None:
        if self._applied_rate is None:  # Lightning ends an epoch again when it resumes from its end
            return
        # An epoch may be shorter than log_every_n_steps.
        self._log_scalars({"learning_rate": self._applied_rate})
        self._applied_rate, self._unlogged_losses = None, []
        step_plateau_schedulers(self.trainer)

    # Optimization

    def configure_gradient_clipping(
        self,
        optimizer: Optimizer,
        gradient_clip_val: Any = None,
        gradient_clip_algorithm: Any = None,
    ) -> None:
        plugin = self.trainer.precision_plugin
        if gradient_clip_val and isinstance(plugin, MixedPrecision) and plugin.scaler is None:
            # MixedPrecision refuses a fused optimizer, although bf16 gradients are not scaled.
            algorithm = gradient_clip_algorithm or GradClipAlgorithmType.NORM
            Precision.clip_gradients(plugin, optimizer, gradient_clip_val, algorithm)
        else:
            self.clip_gradients(optimizer, gradient_clip_val, gradient_clip_algorithm)

    def lr_scheduler_step(self, scheduler: Any, metric: Any | None) -> None:
        configs = get_epoch_plateau_configs(self.trainer)
        if not any(config.scheduler is scheduler for config in configs):
            super().lr_scheduler_step(scheduler, metric)

    def configure_optimizers(self) -> Any:
        has_loaded_group = (self.pretrained or self.start_from) and not self._has_single_group
        loaded = dict.fromkeys(get_encoder(self.net).parameters() if has_loaded_group else ())
        new = [parameter for parameter in self.parameters() if parameter not in loaded]
        groups = [{"params": list(parameters)} for parameters in (new, loaded) if parameters]
        options = {"lr": self.learning_rate, "weight_decay": self.weight_decay}
        optimizer = create_optimizer(self.trainer, self.optimizer, groups, options, self.compiled)
        if isinstance(optimizer, LBFGS):  # it cannot flatten channels-last gradients
            self.net.to(memory_format=torch.contiguous_format)
        if loaded:
            optimizer.param_groups[-1]["lr"] *= self.pretrained_rate
        config = configure_scheduler(self.trainer, optimizer, self.schedule, self.schedule_interval)
        return {"optimizer": optimizer, "lr_scheduler": config}
