"""A training step never waits for the device, and compiles to one graph."""

from functools import partial
from pathlib import Path

import pytest
import torch
from lightning import Callback
from lightning.pytorch.accelerators import CPUAccelerator
from lightning.pytorch.strategies import SingleDeviceStrategy

from benchmarks import gpu
from crackseg.training import Experiment
from tests.helpers import CustomNet, read_weights, run_fit
from tests.training.utilities import FAST, assert_equal_weights, read_metrics

SMALL_RUN_OPTIONS = [
    *("--data=GeneratedCracks", "--data.five_crops=null", "--data.train_images=4"),
    *("--data.test_images=1", "--data.image_size=48", "--data.crop_size=48"),
    *("--data.batch_size=2", "--data.steps_per_epoch=9", "--model.pretrained=false"),
]
HEADLINE_OPTIONS = {
    "sead_deepcrack": ["--model.net.width=4"],
    "hairline_deepcrack": [],
    "fusion_deepcrack": ["--model.net.width=4", "--model.net.encoder_name=vit_tiny_patch16_224"],
}


class MetaAccelerator(CPUAccelerator):
    def setup_device(self, device):
        pass


class MetaStrategy(SingleDeviceStrategy):
    """Meta tensors have no values, so whatever would synchronize with a GPU raises an error."""

    def __init__(self):
        super().__init__("meta", MetaAccelerator())

    def reduce(self, tensor, **_):
        return torch.ones(())  # Lightning checks by this that a loader is not empty

    def teardown(self):
        pass  # it would copy the weights to the CPU


class StepsFinished(Exception):
    pass


class StopBeforeThirdStep(Callback):
    def on_train_batch_start(self, trainer, *_):
        if trainer.global_step == 2:
            raise StepsFinished


class SynchronizingNet(CustomNet):
    def forward(self, images):
        return super().forward(images / images.max().item())


def fit_on_meta_device(config, *options):
    """Return the exception that ends the training. The fused AdamW has no meta kernel."""
    experiment = Experiment([config], [*SMALL_RUN_OPTIONS, "--model.optimizer=SGD", *options])
    trainer = experiment.create_trainer(
        StopBeforeThirdStep(),
        strategy=MetaStrategy(),
        precision="32-true",
    )
    with pytest.raises((NotImplementedError, RuntimeError), match="meta tensor") as error:
        trainer.fit(experiment.model, experiment.datamodule)
    return error.value.__context__ or error.value  # the teardown cannot copy the logged values


@pytest.mark.parametrize("config", HEADLINE_OPTIONS)
def test_a_step_reads_no_value_from_the_device(config):
    assert isinstance(fit_on_meta_device(config, *HEADLINE_OPTIONS[config]), StepsFinished)


def test_the_meta_device_detects_a_synchronization():
    error = fit_on_meta_device("sead_deepcrack", f"--model.net={__name__}.SynchronizingNet")
    assert "item() cannot be called" in str(error)


def test_net_loss_and_teacher_compile_to_one_graph(finished_run, monkeypatch):
    graphs = []

    def record_graph(graph, inputs, mode=None):
        graphs.append(mode)
        return graph.forward

    monkeypatch.setattr(
        torch, "compile", partial(torch.compile, backend=record_graph, fullgraph=True)
    )
    options = [
        f"--model.teacher={finished_run}",
        "--model.loss=crackseg.training.losses.CropDiceLoss",
    ]
    for is_compiled in ("false", "true"):
        run_fit(Path(is_compiled), *options, f"--model.compiled={is_compiled}", base=FAST)
    assert graphs == ["reduce-overhead"]
    assert_equal_weights(read_weights(Path("true")), read_weights(Path("false")))


@pytest.mark.parametrize("is_compiled", [False, True])
def test_clipping_in_bf16_uses_the_fused_optimizer_only_if_compiled(is_compiled, monkeypatch):
    monkeypatch.setattr(torch, "compile", lambda function, **_: function)
    options = ["--trainer.precision=bf16-mixed", "--trainer.gradient_clip_val=1e-6"]
    options.append(f"--model.compiled={is_compiled}")
    experiment = Experiment(["quickstart"], [*FAST[2:], *options, "--trainer.max_steps=1"])
    (trainer := experiment.create_trainer()).fit(experiment.model, experiment.datamodule)
    [optimizer] = trainer.optimizers
    assert optimizer.defaults["fused"] == is_compiled
    first_moments = torch.cat([state["exp_avg"].flatten() for state in optimizer.state.values()])
    assert first_moments.norm() == pytest.approx((1 - 0.9) * 1e-6, rel=0.01)


def test_the_logged_loss_is_the_mean_over_all_steps_of_an_epoch():
    logger = ["--trainer.logger=CSVLogger", "--trainer.logger.save_dir=logs"]
    run_fit(
        Path("run"), *logger, "--trainer.log_every_n_steps=2", "--trainer.max_steps=8", base=FAST
    )
    logged, expected = (
        [float(row["train/loss"]) for row in read_metrics(Path(path)) if row["train/loss"]]
        for path in ("logs/lightning_logs/version_0", "run")
    )
    assert logged == pytest.approx(expected)


@pytest.mark.parametrize("variant", [gpu.BASELINE, gpu.CRACKSEG])
def test_the_gpu_benchmark_runs_on_a_cpu(variant, monkeypatch):
    monkeypatch.setattr(gpu, "WARMUP_STEPS", 1)
    monkeypatch.setattr(gpu, "STEP_COUNT", 3)
    options = [*SMALL_RUN_OPTIONS, "--model.net.width=2", "--wandb.mode=disabled"]
    step_seconds, wait_seconds, _ = gpu.time_training("sead_deepcrack", variant, *options)
    assert 0 <= wait_seconds < step_seconds
    assert (wait_seconds > 0) == (variant == gpu.CRACKSEG)
