"""A user's own nets, modules, schedules and transforms in a config."""

from pathlib import Path

import pytest
import yaml

from tests.helpers import TINY_RUN_ARGUMENTS, CustomNet, read_weights, run_cli, run_fit
from tests.training.utilities import FAST, assert_equal_weights, read_metrics

SMOKE = ["-c", "quickstart", "-c", "smoke", "--wandb.mode=disabled"]
PRETRAINED = ["--model.net=tests.helpers.CustomPretrainedNet", "--model.pretrained=true"]


class FailingNet(CustomNet):
    def __init__(self, fails_early: bool = False):
        super().__init__(int("constructor" if fails_early else 1))

    def forward(self, images):
        return int("forward")


@pytest.mark.parametrize(("fails_early", "match"), [("true", "constructor"), ("false", "forward")])
def test_exception_in_a_users_class_propagates(fails_early, match):
    options = [f"--model.net={__name__}.FailingNet", f"--model.net.fails_early={fails_early}"]
    with pytest.raises(ValueError, match=match):
        run_cli("fit", *TINY_RUN_ARGUMENTS, *options)


def test_exception_in_a_users_module_propagates():
    Path("broken_nets.py").write_text("class Net(undefined_name): pass")
    with pytest.raises(NameError, match="undefined_name"):
        run_cli("fit", *TINY_RUN_ARGUMENTS, "--model.net=broken_nets.Net")


def test_users_module_and_schedule_subclasses_train():
    Path("my_classes.py").write_text(
        "from crackseg.training.schedules import Schedule\n"
        "from crackseg.training.segmenter import Segmenter\n"
        "class Half(Schedule):\n"
        "    def factor(self, progress): return 0.5\n"
        "class Mine(Segmenter):\n"
        "    def __init__(self, extra: int = 1, **kwargs): super().__init__(**kwargs)\n"
    )
    options = ["=my_classes.Mine", ".schedule=my_classes.Half", ".extra=2"]
    results = run_fit(Path("run"), *(f"--model{option}" for option in options), base=FAST)
    assert results["settings"]["model.extra"] == 2
    assert {row["learning_rate"] for row in read_metrics(Path("run"))} == {"0.005"}


def test_albumentations_pipeline_from_yaml():
    Path("mine.yaml").write_text("""
        data:
          init_args:
            transforms:
              - class_path: albumentations.OneOf
                init_args:
                  p: 1.0
                  transforms:
                    - {class_path: albumentations.InvertImg, init_args: {p: 1.0}}
                    - {class_path: albumentations.GaussNoise, init_args: {std_range: [0.1, 0.2]}}
    """)
    results = run_fit(Path("run"), "-c", "mine.yaml", base=FAST)
    assert "InvertImg" in str(results["settings"]["data.transforms"])
    assert results["scores"]["loss"] != run_fit(Path("plain"), base=FAST)["scores"]["loss"]
    run_fit(Path("workers"), "-c", "run", "--data.workers=2", base=[])
    assert_equal_weights(read_weights(Path("workers")), read_weights(Path("run")))


def test_users_arguments_may_be_named_like_sections(tmp_path):
    options = {"data": "x", "loss": {"net": "y"}, "encoder": 1, "encoder.head": 2}
    net = {"class_path": "tests.helpers.NameCollisionNet", "init_args": {"options": options}}
    Path("mine.yaml").write_text(yaml.safe_dump({"model": {"init_args": {"net": net}}}))
    results = run_fit(tmp_path / "run", "-c", "mine.yaml", "--model.net.model=big", base=SMOKE)
    assert results["net"]["init_args"] == {"model": "big", "options": options}
    assert run_cli("test", "-c", "run", "--json").json()["f1"] == results["scores"]["f1"]


def test_users_net_from_yaml(tmp_path):
    Path("yaml_nets.py").write_text(
        "from tests.helpers import CustomNet\nclass Mine(CustomNet): pass"
    )
    lines = ["extends: unet_deepcrack", "model:", " init_args:", "  learning_rate: 3e-4"]
    lines += ["  net: {class_path: yaml_nets.Mine, init_args: {channels: 2}}"]
    Path("mine.yaml").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    results = run_fit(
        tmp_path / "run", "--wandb.mode=disabled", base=["-c", "mine.yaml", "-c", "smoke"]
    )
    assert (results["experiment"], results["parameters"]) == ("mine", 75)
    assert results["training"]["learning_rate"] == 3e-4


def test_any_smp_net_from_yaml_alone(tmp_path):
    Path("mine.yaml").write_text(
        "extends: resunet34_deepcrack\nmodel: {init_args: {net: {init_args: "
        "{architecture: linknet, encoder_name: mobilenet_v2}}}}"
    )
    results = run_fit(
        tmp_path / "run", "--wandb.mode=disabled", base=["-c", "mine.yaml", "-c", "smoke"]
    )
    assert results["parameters"] == pytest.approx(4.3e6, rel=0.05)


def test_pretrained_weights_load_on_a_fresh_fit_only(tmp_path, monkeypatch):
    assert run_fit(tmp_path / "a", *PRETRAINED, "--model.pretrained_rate=0")["pretrained"] is True
    assert (read_weights(tmp_path / "a")["encoder.weight"] == 0.25).all()
    monkeypatch.setenv("TEST_HUB_IS_DOWN", "1")
    assert run_cli("test", "-c", tmp_path / "a").exit_code == 0
    run_cli("fit", *TINY_RUN_ARGUMENTS, *PRETRAINED).assert_failed(
        "hub is down", "--model.pretrained=false"
    )
    assert not Path("runs").exists()


def test_os_error_in_a_users_class_keeps_its_traceback():
    Path("file_nets.py").write_text(
        "import torch\nclass Net(torch.nn.Module):\n def __init__(self): open('absent.pt')"
    )
    with pytest.raises(FileNotFoundError, match="absent"):
        run_cli("fit", *TINY_RUN_ARGUMENTS, "--model.net=file_nets.Net")
