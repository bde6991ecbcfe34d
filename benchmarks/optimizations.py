"""Each hand-written optimization enabled and disabled, end to end, in CPU time on one thread."""

import statistics
import time
import timeit
from contextlib import nullcontext
from functools import partial

import torch

from crackseg.nets import SEADUNet
from crackseg.nets.winograd import Winograd
from crackseg.training.hardware import keep_freed_memory
from crackseg.training.losses import DiceLoss

ROUND_COUNT = 3


def _make_training_step():
    net, loss = SEADUNet().to(memory_format=torch.channels_last), DiceLoss()
    optimizer = torch.optim.AdamW(net.parameters(), fused=True)
    images = torch.rand(16, 64, 64, 3).permute(0, 3, 1, 2)

    def run_step():
        optimizer.zero_grad()
        loss(net(images)[:, 0], (images[:, 0] < 0.05).float()).backward()
        optimizer.step()

    return run_step


def _make_inference():
    net = SEADUNet(crop_size=64).eval().to(memory_format=torch.channels_last)
    return partial(
        torch.inference_mode()(net.__call__), torch.rand(1, 384, 544, 3).permute(0, 3, 1, 2)
    )


def _list_cases():
    """Yield (optimization, workload, function, contexts that enable and disable it)."""
    winograd = Winograd, nullcontext
    yield "Winograd", "SEAD-U-Net, training step, 16 x 64 px", _make_training_step(), winograd
    yield "Winograd", "SEAD-U-Net, one 544x384 image", _make_inference(), winograd


def _time_in_context(function, context):
    with context():
        return timeit.timeit(function, timer=time.process_time, number=1)


def run(options):
    keep_freed_memory()
    thread_count, rows = torch.get_num_threads(), []
    torch.set_num_threads(1)
    for optimization, workload, function, contexts in _list_cases():
        _warmup, *rounds = (
            [_time_in_context(function, context) for context in contexts]
            for _ in range(1 + ROUND_COUNT)
        )
        enabled, disabled = (round(statistics.median(s), 3) for s in zip(*rounds, strict=True))
        row = {"optimization": optimization, "workload": workload}
        rows.append(row | {"enabled": enabled, "disabled": disabled})
    torch.set_num_threads(thread_count)
    return {"CPU seconds": rows}
