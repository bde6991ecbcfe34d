"""Optimizers, schedulers and losses."""

from pathlib import Path

import pytest
import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

from crackseg.training.losses import BCEDiceLoss, DiceLoss
from crackseg.training.schedules import PolynomialDecay, StepDecay
from tests.helpers import SIGNAL_SENDER_ARGUMENT, run_cli, run_fit
from tests.training.utilities import FAST, read_metrics, run_until_signal


@pytest.fixture
def optimizer_steps():
    """The class and the options of the first parameter group, at each optimizer step."""
    steps = []

    def record_step(optimizer, *_):
        steps.append({**optimizer.param_groups[0], "class": type(optimizer)})

    with register_optimizer_step_pre_hook(record_step):
        yield steps


@pytest.mark.parametrize(
    ("options", "expected_rate"), [([], 0.01), (["--model.optimizer.lr=0.001"], 0.001)]
)
def test_any_optimizer_with_an_epoch_scheduler(options, expected_rate, optimizer_steps):
    options = ["--model.optimizer=SGD", "--model.optimizer.momentum=0.9", *options]
    options += ["--model.schedule=StepLR", "--model.schedule.step_size=1"]
    results = run_fit(Path("run"), *options, "--model.weight_decay=0.5", base=FAST)
    first = optimizer_steps[0]
    assert (first["class"], first["momentum"], first["weight_decay"]) == (torch.optim.SGD, 0.9, 0.5)
    expected = [expected_rate * 0.1 ** (step // 3) for step in range(9)]
    assert [step["lr"] for step in optimizer_steps] == pytest.approx(expected)
    assert results["training"]["learning_rate"] == expected_rate
    assert results["settings"]["model.optimizer.momentum"] == 0.9
    assert "already finished" in run_cli("fit", "-c", "run").stderr


def test_optimizer_that_needs_a_closure():
    run_fit(Path("run"), "--model.optimizer=LBFGS", "--model.optimizer.max_iter=2", base=FAST)
    first, *_, last = (float(row["val/loss"]) for row in read_metrics(Path("run")))
    assert last < first


def test_one_cycle_steps_with_the_optimizer(optimizer_steps):
    options = ["=OneCycleLR", ".max_lr=0.1", ".total_steps=9"]
    run_fit(Path("run"), *(f"--model.schedule{option}" for option in options), base=FAST)
    assert len({step["lr"] for step in optimizer_steps}) == 9


def test_plateau_scheduler_follows_the_validation_loss(optimizer_steps):
    options = ["=torch.optim.lr_scheduler.ReduceLROnPlateau", ".patience=0", ".threshold=0.99"]
    run_fit(Path("run"), *(f"--model.schedule{option}" for option in options), base=FAST)
    assert [step["lr"] for step in optimizer_steps[::3]] == pytest.approx([0.01, 0.01, 0.001])


def test_metrics_csv_has_the_rate_of_each_epochs_last_step(optimizer_steps):
    run_until_signal("on_train_batch_start 3", *FAST, SIGNAL_SENDER_ARGUMENT, "--run_dir=run")
    run_fit(Path("run"), SIGNAL_SENDER_ARGUMENT, base=FAST)
    assert (len(optimizer_steps), optimizer_steps[0]["class"]) == (9, torch.optim.AdamW)
    logged = [float(row["learning_rate"]) for row in read_metrics(Path("run"))]
    assert logged == [step["lr"] for step in optimizer_steps[2::3]]


def test_losses_match_their_formulas():
    logits, targets = torch.zeros(4), torch.tensor([1.0, 0, 0, 0])
    assert DiceLoss(0)(logits, targets) == pytest.approx(2 / 3)
    assert BCEDiceLoss(0.2, 0)(logits, targets) == pytest.approx(0.2 * 0.693147 + 0.8 * 2 / 3)
    assert DiceLoss()(logits, torch.zeros(4)) > 0.5  # false positives in a crack-free batch


def test_schedules_match_their_formulas():
    assert PolynomialDecay().factor(0.5) == 0.5**0.9
    assert PolynomialDecay(1, warmup=0.2).factor(0.1) == pytest.approx(0.45)
    factors = [StepDecay().factor(epoch * 493 / (50 * 493)) for epoch in range(50)]
    assert factors == [0.5 ** (epoch // 5) for epoch in range(50)]
