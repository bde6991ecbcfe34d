"""Two CPU processes against one."""

import sys
from functools import partial
from pathlib import Path

import pytest
import timm
import torch

from crackseg.training.distributed import SyncBatchNorm
from tests.helpers import (
    SIGNAL_SENDER_ARGUMENT,
    TINY_RUN_ARGUMENTS,
    read_results,
    read_weights,
    run_cli,
    run_fit,
    run_subprocess,
)
from tests.training.utilities import FAST, assert_counts_reproduce

TWO_DEVICES = "--trainer.devices=2"
UNUSED_HEAD = [*FAST, "--model.net.spare_head=true", "--trainer.precision=32"]


def test_two_processes_train_as_one_and_resume():
    command = [
        "fit",
        *UNUSED_HEAD,
        SIGNAL_SENDER_ARGUMENT,
        TWO_DEVICES,
        "--wandb.mode=offline",
        "--run_dir=two",
    ]
    stopped = run_subprocess(*command, env={"TEST_SIGNAL": "SIGTERM on_train_batch_start 3 1"})
    assert stopped.exit_code == 143, stopped.stderr
    resumed = run_subprocess(*command)
    assert resumed.exit_code == 0, resumed.stderr
    assert "site-packages" not in stopped.stderr + resumed.stderr  # no traceback or library warning
    assert "Resuming from step 4" in resumed.stderr
    assert resumed.stdout.count("Test images") == resumed.stderr.count("Epoch 3") == 1
    assert len(list(Path().glob("two/wandb/offline-run-*"))) == 1

    one, two = run_fit(Path("one"), base=UNUSED_HEAD), read_results(Path("two"))
    weights = map(read_weights, (Path("two"), Path("one")))
    torch.testing.assert_close(*weights, atol=1e-4, rtol=0)
    assert two["training"] == one["training"]
    assert (two["scores"]["images"], two["hardware"]["processes"]) == (5, 2)
    assert_counts_reproduce(Path("two"), two["scores"])
    assert len(list(Path().glob("two/examples/*photo.jpg"))) == 5


def test_synchronized_batchnorm_keeps_timms_activations():
    net, images = timm.create_model("mobilenetv3_small_050").eval(), torch.rand(1, 3, 32, 32)
    expected, sync = net.forward_features(images), SyncBatchNorm()
    net = sync.revert(sync.apply(net)).eval()
    assert any(isinstance(layer, torch.nn.SyncBatchNorm) for layer in net.modules())
    assert torch.equal(net.forward_features(images), expected)


def test_torchrun_with_one_crop_per_process_and_one_validation_image():
    program = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
    program += ["--local-addr=127.0.0.1", "--nproc-per-node=2", "-m", "crackseg"]
    options = [TWO_DEVICES, "--data.batch_size=2", "--data.val_fraction=0.1", "--run_dir=run"]
    result = run_subprocess("fit", *TINY_RUN_ARGUMENTS, *options, program=program)
    assert result.exit_code == 0, result.stderr
    assert "site-packages/lightning" not in result.stderr
    scores = run_cli("test", "-c", "run", "--trainer.devices=1", "--json").json()
    assert scores["pixels"] == read_results(Path("run"))["scores"]["pixels"]


def test_each_real_test_image_is_scored_once(real_data, finished_run, request):
    options = ["-c", finished_run, "--data=DeepCrack", f"--data.root={real_data('deepcrack')}"]
    options += ["--trainer.limit_test_batches=11", "--json"]
    two = run_subprocess("test", *options, TWO_DEVICES, env={"OMP_NUM_THREADS": "1"}).json()
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(1)  # so that sums round identically
    one = run_cli("test", *options).json()
    assert (one["images"], sum(one["pixels"].values())) == (11, 11 * 544 * 384)
    assert one["pixels"]["tp"] > 0
    assert {**two, "loss": pytest.approx(two["loss"])} == one
