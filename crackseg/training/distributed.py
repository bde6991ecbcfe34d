"""Support for training any net under DDP."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from lightning import Trainer
from lightning.pytorch.plugins import LayerSync
from torch import Tensor, nn

from crackseg.nets.protocols import get_image_size
from crackseg.system import disable_telemetry

PROBE_SIZE_PX = 64


class SyncBatchNorm(LayerSync):
    """Converts BatchNorm layers with timm, since torch would drop timm's fused activations."""

    def apply(self, model: nn.Module) -> Any:
        with disable_telemetry():
            from timm.layers.norm_act import convert_sync_batchnorm

        return convert_sync_batchnorm(model)

    def revert(self, model: nn.Module) -> nn.Module:
        return model  # in evaluation mode the converted layers are equivalent


def freeze_unused_parameters(net: nn.Module) -> None:
    """Freeze the parameters that get no gradient, such as an encoder's head. DDP requires it."""
    size = get_image_size(net) or PROBE_SIZE_PX
    probe = copy.deepcopy(net).cpu().train()
    outputs = probe(torch.rand(2, 3, size, size))
    outputs = outputs if isinstance(outputs, Sequence) else [outputs]
    torch.stack([output.sum() for output in outputs]).sum().backward()
    for parameter, probed in zip(net.parameters(), probe.parameters(), strict=True):
        parameter.requires_grad_(probed.grad is not None)


def gather_batch(trainer: Trainer, shard: Tensor) -> Tensor:
    """Concatenate `shard` over all ranks. Gradients flow into this rank's shard."""
    world_size = trainer.world_size
    if world_size == 1:
        return shard
    shard = shard.contiguous()
    shards = [torch.empty_like(shard) for _ in range(world_size)]
    torch.distributed.all_gather(shards, shard.detach())
    shards[trainer.global_rank] = shard
    if shard.requires_grad:  # DDP averages the gradients, but these must be summed
        shard.register_hook(lambda gradient: gradient * world_size)
    return torch.cat(shards)


def gather_objects[T](trainer: Trainer, shard: list[T]) -> list[T]:
    """Concatenate a list of picklable objects over all ranks."""
    if trainer.world_size == 1:
        return shard
    shards: list[Any] = [None] * trainer.world_size
    torch.distributed.all_gather_object(shards, shard)
    return [item for items in shards for item in items]
