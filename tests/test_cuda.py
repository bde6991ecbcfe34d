"""CUDA against the CPU. Other tests also use a GPU if they specify no device."""

import numpy as np
import pytest
import torch

from crackseg import Model
from crackseg.data.datamodules.generated import generate_sample
from tests.helpers import (
    SIGNAL_SENDER_ARGUMENT,
    TINY_RUN_ARGUMENTS,
    compute_mask_f1,
    run_cli,
    run_fit,
)
from tests.training.utilities import read_metrics

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
ON_GPU = ["--config=quickstart", "--wandb.mode=disabled", "--data.workers=1"]


@pytest.mark.parametrize(
    "option",
    ["--trainer.precision=null", "--trainer.precision=16-mixed", "--model.compiled=true"],
)
def test_net_learns_on_the_gpu_and_scores_equally_on_the_cpu(option, tmp_path):
    results = run_fit(tmp_path / "run", option, base=ON_GPU)
    assert results["hardware"]["device"] == torch.cuda.get_device_name()
    assert results["scores"]["f1"] > 0.8
    on_cpu = ["--trainer.accelerator=cpu", "--trainer.precision=32-true"]
    scores = run_cli("test", "-c", "run/config.yaml", *on_cpu, "--json").json()
    assert scores["f1"] == pytest.approx(results["scores"]["f1"], abs=0.005)


@pytest.mark.parametrize(("first", "second"), [("cuda", "cpu"), ("cpu", "cuda")])
def test_a_run_resumes_on_the_other_device(first, second, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TEST_SIGNAL", "SIGTERM on_train_batch_start 3")
        stopped = run_cli(
            "fit",
            *TINY_RUN_ARGUMENTS,
            SIGNAL_SENDER_ARGUMENT,
            f"--trainer.accelerator={first}",
            "--run_dir=run",
        )
    assert stopped.exit_code == 143, stopped.stderr
    results = run_fit(tmp_path / "run", SIGNAL_SENDER_ARGUMENT, f"--trainer.accelerator={second}")
    assert results["training"]["steps"] == 9
    assert (results["hardware"]["device"] == "cpu") == (second == "cpu")


@pytest.mark.parametrize("options", [[], ["--trainer.accumulate_grad_batches=2"]], ids=str)
def test_cuda_graphs_train_as_eager_mode_does(options, tmp_path):
    base = [*TINY_RUN_ARGUMENTS, *options, "--trainer.accelerator=cuda", "--trainer.precision=32"]
    losses = []
    for is_compiled in ("false", "true"):
        run_fit(tmp_path / is_compiled, f"--model.compiled={is_compiled}", base=base)
        losses.append([float(row["train/loss"]) for row in read_metrics(tmp_path / is_compiled)])
    assert losses[1] == pytest.approx(losses[0], abs=0.01)


def test_the_shipped_model_finds_the_same_cracks_on_both():
    image = np.block(
        [[[generate_sample(256, 0, 2 * y + x)[0]] for x in range(2)] for y in range(2)]
    )
    on_gpu = Model(device="cuda")
    assert "cuda" in str(on_gpu)
    assert (
        compute_mask_f1(on_gpu.segment(image).mask, Model(device="cpu").segment(image).mask) > 0.95
    )
