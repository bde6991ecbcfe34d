"""Learning from a teacher, and from starting weights."""

import hashlib

import pytest
import torch

from crackseg import Model
from crackseg.data.datamodules.generated import generate_sample
from crackseg.inference.model_file import load_model, save_model
from crackseg.inference.predictor import DEFAULT_ONNX_PATH
from crackseg.training import segmenter
from crackseg.training.supervision import compute_distillation_loss
from tests.helpers import SIGNAL_SENDER_ARGUMENT, TINY_RUN_ARGUMENTS, read_weights, run_cli, run_fit


def test_distillation_loss_is_lowest_at_the_teachers_probabilities():
    teacher_logits = 2 * torch.randn(2, 16, 16, generator=torch.Generator().manual_seed(0))
    losses = [
        compute_distillation_loss(factor * teacher_logits, teacher_logits.sigmoid())
        for factor in (0.9, 1, 1.1)
    ]
    assert losses[1] < min(losses[0], losses[2])


def test_student_follows_the_teacher_where_labels_disagree(finished_run, tmp_path, monkeypatch):
    net, info = load_model(finished_run / "model.safetensors")
    [*_, head] = (module for module in net.modules() if getattr(module, "out_channels", 0) == 1)
    head.bias.data += 100  # every pixel is crack
    save_model(teacher := tmp_path / "teacher.safetensors", net, info)
    options = ["--model.learning_rate=0.2", "--data.steps_per_epoch=10", "--model.keep=last"]
    options += [f"--model.teacher={teacher}", "--model.teacher_weight=1"]
    loads = []
    monkeypatch.setattr(
        segmenter, "load_model", lambda path: loads.append(path) or load_model(path)
    )
    results = run_fit(tmp_path / "run", *options)
    assert loads == [teacher]
    assert Model(tmp_path / "run").segment(generate_sample(48, 5)[0]).crack_fraction > 0.9
    expected_hash = hashlib.sha256(teacher.read_bytes()).hexdigest()
    assert results["training"]["teacher"] == {"sha256": expected_hash, "weight": 1}
    checkpoint = torch.load(tmp_path / "run/checkpoints/last.ckpt", weights_only=True)
    assert all(key.startswith("net.") for key in checkpoint["state_dict"])


@pytest.mark.parametrize(
    ("teacher", "expected"), [("absent", "absent"), (DEFAULT_ONNX_PATH, "ONNX")]
)
def test_unusable_teacher_is_refused_before_the_run_starts(teacher, expected, tmp_path):
    result = run_cli(
        "fit", *TINY_RUN_ARGUMENTS, f"--model.teacher={teacher}", "--run_dir", tmp_path / "run"
    )
    result.assert_failed(expected)
    assert not (tmp_path / "run").exists()


def test_pretrained_rate_applies_to_an_encoder_without_published_weights(finished_run, tmp_path):
    options = "--model.net.width=4", f"--model.start_from={finished_run}"
    run_fit(tmp_path / "run", *options, "--model.pretrained_rate=0")
    before, after = read_weights(finished_run), read_weights(tmp_path / "run")
    changed = [key for key in after if key.endswith("weight") and not after[key].equal(before[key])]
    assert changed
    assert not any(key.startswith("encoder.") for key in changed)


def test_format_1_checkpoint_with_one_parameter_group_resumes(finished_run, tmp_path, monkeypatch):
    options = "--model.net.width=4", f"--model.start_from={finished_run}", SIGNAL_SENDER_ARGUMENT
    with monkeypatch.context() as patch:  # as release 0.1.0 grouped this net's parameters
        patch.setattr("crackseg.training.task.get_encoder", lambda net: net)
        patch.setenv("TEST_SIGNAL", "SIGTERM on_train_batch_start 3")
        assert (
            run_cli("fit", *TINY_RUN_ARGUMENTS, *options, "--run_dir", tmp_path / "run").exit_code
            == 143
        )
    assert run_fit(tmp_path / "run", *options)["training"]["steps"] == 9
