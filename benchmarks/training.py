"""Training and evaluation against Lightning's defaults, with the same net, batches and images."""

import logging
import multiprocessing
import resource
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import lightning
import torch

from crackseg.inference.tiling import predict_tiled
from crackseg.metrics.torch_metric import CrackScores
from crackseg.nets.protocols import get_image_size
from crackseg.training import hardware
from crackseg.training.experiment import Experiment


class Case(NamedTuple):
    configs: list[str]
    overrides: list[str]
    step_count: int
    image_count: int


FUSION_OVERRIDES = ["--model.pretrained=false", "--data.five_crops=null"]
FINETUNE_OVERRIDES = ["--data=DeepCrack", "--model.start_from=null", "--model.pretrained=false"]
CASES = {
    "sead": Case(["sead_deepcrack", "cpu"], [], 8, 4),
    "sead_256": Case(["sead_deepcrack"], ["--data.batch_size=2"], 5, 1),
    "fusion": Case(["fusion_deepcrack", "cpu"], FUSION_OVERRIDES, 6, 2),
    "finetune": Case(["base/finetune", "nets/hairline"], FINETUNE_OVERRIDES, 20, 8),
    "narrow": Case(["quickstart"], [], 40, 24),
}
WARMUP_STEPS = 2


class BaselineModule(lightning.LightningModule):
    """The net, loss and schedule of `segmenter`, without any of crackseg's optimizations."""

    def __init__(self, segmenter):
        super().__init__()
        self.net, self.loss, self.schedule = segmenter.net, segmenter.loss, segmenter.schedule
        self.learning_rate, self.metric = segmenter.learning_rate, CrackScores()

    def forward(self, images):
        return self.net(images.permute(0, 3, 1, 2).contiguous() / 255)[:, 0]

    def training_step(self, batch):
        images, masks, *_ = batch
        return self.loss(self(images), masks.float())

    def test_step(self, batch):
        images, masks, *_ = batch
        logits = predict_tiled(
            lambda tiles: self(torch.tensor(tiles, device=self.device)).cpu().numpy(),
            images[0].cpu().numpy(),
            get_image_size(self.net),
        )
        self.metric.update(torch.from_numpy(logits).sigmoid(), masks)

    def configure_optimizers(self):
        optimizer = torch.optim.AdamW(
            self.parameters(), self.learning_rate, (0.9, 0.99), weight_decay=0
        )
        scheduler = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: self.schedule.factor(step / self.trainer.max_steps)
        )
        return [optimizer], [{"scheduler": scheduler, "interval": "step"}]


def create_trainer(experiment, is_baseline, callback, **limits):
    """Return a Trainer and its module: crackseg's, or those with Lightning's defaults."""
    if not is_baseline:
        trainer = experiment.create_trainer(callback, enable_progress_bar=False, **limits)
        return trainer, experiment.model
    experiment.datamodule.workers = 0
    trainer = lightning.Trainer(devices=1, callbacks=callback, barebones=True, **limits)
    return trainer, BaselineModule(experiment.model)


def read_clock(device):
    """Return the time in seconds once the queued work on `device` has finished."""
    hardware.synchronize_device(device)
    return time.perf_counter()


class BatchTimer(lightning.Callback):
    def __init__(self):
        self.step_starts, self.step_ends, self.image_ends, self.losses = [], [], [], []

    def on_train_batch_start(self, trainer, module, *_):
        self.step_starts.append(read_clock(module.device))

    def on_train_batch_end(self, trainer, module, outputs, *_):
        self.step_ends.append(read_clock(module.device))
        self.losses.append(outputs["loss"].item())

    def on_test_batch_end(self, trainer, module, *_):
        self.image_ends.append(read_clock(module.device))


def _compute_median_interval(starts, ends):
    """Return the median time from `starts[i]` to `ends[i + 1]`."""
    return statistics.median(end - start for start, end in zip(starts, ends[1:], strict=False))


def _time_case(case, is_baseline):
    logging.disable(logging.WARNING)
    overrides = [*case.overrides, f"--data.steps_per_epoch={case.step_count}"]
    experiment, timer = Experiment(case.configs, overrides), BatchTimer()
    limits = {"limit_val_batches": 0, "limit_test_batches": case.image_count + 1}
    trainer, model = create_trainer(
        experiment, is_baseline, timer, max_steps=case.step_count, **limits
    )
    data = experiment.datamodule
    trainer.fit(model, data)
    data.splits["test"] = data.splits["val"] * 2  # a benchmark must not use the test split
    trainer.test(model, data, verbose=False)
    starts, ends = timer.step_starts[WARMUP_STEPS - 1 :], timer.step_ends[WARMUP_STEPS - 1 :]
    max_rss = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {
        "precision": trainer.precision,
        "seconds per step": round(step_seconds := _compute_median_interval(ends, ends), 4),
        "seconds per image": round(_compute_median_interval(timer.image_ends, timer.image_ends), 4),
        "data wait": round(_compute_median_interval(ends, starts) / step_seconds, 3),
        "peak GB": round(max_rss / (2**30 if sys.platform == "darwin" else 2**20), 1),
        "final loss": round(statistics.mean(timer.losses[-WARMUP_STEPS:]), 3),
        "validation F1": round(model.metric.compute()["f1"], 3),
    }


def add_arguments(parser):
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--steps", type=int, help="train this long, to compare validation F1")


def run(options):
    # Allocator settings and peak memory are per process, so each measurement has its own.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])
    tables = {"baseline": [], "crackseg": []}
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as executor:
        for name in options.cases:
            print(f"Timing {name}", file=sys.stderr)
            case = CASES[name]
            if options.steps:
                case = case._replace(step_count=options.steps, image_count=29)
            for title, rows in tables.items():
                row = executor.submit(_time_case, case, title == "baseline").result()
                rows.append({"case": name, **row})
    return tables
