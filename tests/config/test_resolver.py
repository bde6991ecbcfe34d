"""The resolution of YAML files: parents, sections, and replaced classes."""

from functools import reduce
from operator import getitem
from pathlib import Path

import pytest
import yaml

from tests.helpers import TINY_RUN_ARGUMENTS, run_cli, run_fit
from tests.training.utilities import resolve_config


@pytest.mark.parametrize(
    ("text", "substrings"),
    [
        ("trainer:\n  max_epoch: 3", ["max_epoch", "mine.yaml"]),
        ("data:\n  init_args:\n    bach_size: 3", ["bach_size"]),
        (
            "model:\n  init_args:\n    net:\n      init_args:\n        widht: 3",
            ["SEADUNet", "'widht' is not accepted"],
        ),
        ("config: [sead_deepcrack]", ["extends"]),
        ("data: {class_path: Crack500, batch_size: 4}", ["class_path"]),
        ("data: {batch_size: 4, init_args: {crop_size: 32}}", ["init_args"]),
        ("model: {net: {init_args: {spatial_attention: }}}", ["spatial_attention", "bool"]),
        ("data.bach_size: 4", ["bach_size", "mine.yaml"]),
        ("data: {init_args: {split_seed: }}", ["split_seed", "int"]),
        ("trainer:\n  - max_epochs: 3", ["mapping for trainer in mine.yaml"]),
        ("data: {augmentation: false}", ["data.augmentation", "False"]),
        ("for_recipe: false", ["for_recipe in mine.yaml"]),
        ("wandb: disabled", ["mapping for wandb", "disabled"]),
        ("data: absent.yaml", ["There is no absent.yaml"]),
        ("extends: mine.yaml", ["extends itself"]),
        ("extends: sead_deepcrak", ["sead_deepcrak", "sead_deepcrack"]),
        ("budget: a\nbudget: b", ["duplicate key budget"]),
        ("data:\n  init_args:\n    augmentation:", ["data.augmentation, got null"]),
        ("- 1", ["key: value"]),
        ("format_version: 99", ["Upgrade"]),
    ],
)
def test_invalid_file_is_refused(text, substrings):
    Path("mine.yaml").write_text(text)
    run_cli("fit", *TINY_RUN_ARGUMENTS, "-c", "mine.yaml").assert_failed(*substrings)
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    "change",
    [
        ["--data=Crack500", "--model.net=crackseg.nets.unet.UNet"],
        ["--data", "Crack500", "--model.init_args.net.class_path=crackseg.nets.unet.UNet"],
        ["-c", "short.yaml"],
        ["-c", "long.yaml"],
        ["-c", "sections.yaml"],
    ],
)
def test_replacing_a_class_keeps_the_arguments_that_it_accepts(change):
    net = "crackseg.nets.unet.UNet"
    Path("short.yaml").write_text(f"data: Crack500\nmodel: {{net: {net}}}")
    Path("long.yaml").write_text(
        f"data: {{class_path: Crack500}}\nmodel: {{init_args: {{net: {{class_path: {net}}}}}}}"
    )
    Path("data.yaml").write_text("class_path: Crack500")
    Path("model.yaml").write_text(f"init_args: {{net: {net}}}")
    Path("sections.yaml").write_text("data: data.yaml\nmodel: model.yaml")
    Path("mine.yaml").write_text("extends: [sead_deepcrack, cpu]\nmodel: {net: {width: 5}}")
    config = resolve_config("-c", "mine.yaml", *change)
    data, net_config = config["data"], config["model"]["init_args"]["net"]
    assert (data["class_path"], data["init_args"]["crop_size"]) == ("crackseg.data.Crack500", 64)
    assert (net_config["class_path"], net_config["init_args"]["width"]) == (net, 5)


@pytest.mark.parametrize(
    ("line", "section", "key"),
    [
        ("data: section.yaml", "init_args: {batch_size: %d}", "data.init_args.batch_size"),
        ("trainer: section.yaml", "max_steps: %d", "trainer.max_steps"),
        ("data: {augmentation: section.yaml}", "zoom: %d", "data.init_args.augmentation.zoom"),
        (
            "for_recipe: {sead: {model: {init_args: {net: section.yaml}}}}",
            "init_args: {width: %d}",
            "model.init_args.net.init_args.width",
        ),
    ],
)
def test_section_file_is_relative_to_the_file_that_names_it(line, section, key):
    Path("mine").mkdir()
    Path("mine/config.yaml").write_text(f"extends: sead_deepcrack\n{line}")
    Path("section.yaml").write_text(section % 2)
    Path("mine/section.yaml").write_text(section % 3)
    assert reduce(getitem, key.split("."), resolve_config("-c", "mine/config.yaml")) == 3


def test_two_parents_with_one_base_both_apply():
    Path("mine.yaml").write_text("extends: [sead_no_se, sead_no_sa]")
    net = resolve_config("-c", "mine.yaml")["model"]["init_args"]["net"]["init_args"]
    assert (net["channel_attention"], net["spatial_attention"]) == (False, False)
    Path("quick.yaml").write_text("extends: quickstart\nmodel: {learning_rate: 0.5}")
    Path("small.yaml").write_text("extends: quickstart\ndata: {batch_size: 2}")
    Path("mine.yaml").write_text("extends: [quick.yaml, small.yaml]")
    config = resolve_config("-c", "mine.yaml")
    assert config["model"]["init_args"]["learning_rate"] == 0.5
    assert config["data"]["init_args"]["batch_size"] == 2


def test_null_is_a_value_but_an_empty_section_changes_nothing():
    lines = ["model: {init_args: {net: {init_args: {decoupled_stage: }}}}", "data: {init_args: }"]
    Path("mine.yaml").write_text("\n".join([*lines, "for_recipe: {sead: {trainer: }}"]))
    config = resolve_config("-c", "sead_deepcrack", "-c", "mine.yaml")
    assert config["model"]["init_args"]["net"]["init_args"]["decoupled_stage"] is None
    assert (config["trainer"]["max_epochs"], config["data"]["init_args"]["batch_size"]) == (200, 8)


@pytest.mark.parametrize(
    "text",
    [
        "{data.augmentation.zoom: 1.5, data: {class_path: Folder, init_args: {batch_size: 3}}}",
        "{data.augmentation: {zoom: 1.5}, data.batch_size: 3, data: Folder}",
        "{data.root: x, data.class_path: Folder, data: {batch_size: 3, augmentation.zoom: 1.5}}",
        "{data: {init_args.augmentation.zoom: 1.5, class_path: Folder}, data.batch_size: 3}",
    ],
)
def test_dotted_key_and_its_section_both_apply(text):
    Path("mine.yaml").write_text(text)
    Path("null.yaml").write_text("model.net.decoupled_stage: null\ntrainer.max_steps: 7")
    config = resolve_config("-c", "quickstart", "-c", "mine.yaml", "-c", "null.yaml")
    data = config["data"]["init_args"]
    assert config["data"]["class_path"] == "crackseg.data.Folder"
    assert (data["batch_size"], data["crop_size"]) == (3, 64)
    assert (data["augmentation"]["zoom"], data["augmentation"]["on_crack"]) == (1.5, 0.75)
    assert config["model"]["init_args"]["net"]["init_args"]["decoupled_stage"] is None
    assert (config["trainer"]["max_steps"], config["trainer"]["max_epochs"]) == (7, 8)


def test_arguments_of_the_default_loss_and_schedule_can_be_set():
    Path("mine.yaml").write_text("model: {init_args: {schedule: {init_args: {warmup: 0.1}}}}")
    for change in (["-c", "mine.yaml"], ["--model.schedule.warmup=0.1"]):
        model = resolve_config("-c", "svm_ccic", *change)["model"]["init_args"]
        assert model["schedule"]["init_args"] == {"power": 0.9, "warmup": 0.1}
    options = ["--model=Segmenter", "--model.net=tests.helpers.CustomNet", "--data=Folder"]
    model = resolve_config(*options, "--model.loss.smoothing=2")["model"]
    assert model["init_args"]["loss"]["init_args"] == {"smoothing": 2}


def test_discard_starts_from_the_defaults():
    data = resolve_config("-c", "quickstart", "--data:discard=Folder")["data"]
    assert (data["class_path"], data["init_args"]["crop_size"]) == ("crackseg.data.Folder", 256)


def test_short_class_paths_are_stored_in_full():
    options = ["--model=crackseg.training.Segmenter", "--model.net=crackseg.nets.UNet"]
    run_fit(Path("run"), *options, "--trainer.max_steps=1")
    model = yaml.safe_load(Path("run/config.yaml").read_text())["model"]
    assert model["class_path"] == "crackseg.training.segmenter.Segmenter"
    assert model["init_args"]["net"]["class_path"] == "crackseg.nets.unet.UNet"
