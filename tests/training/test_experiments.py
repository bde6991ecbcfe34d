"""The bundled configs through the command line, on synthetic data in the published layouts."""

import shutil
from pathlib import Path

import pytest

from crackseg import Model
from crackseg.config.catalog import get_declared_net, get_study_experiments, load_studies
from crackseg.config.resolver import EXPERIMENTS_DIRECTORY
from crackseg.data.datamodules.generated import generate_sample
from tests.helpers import run_fit
from tests.training.utilities import resolve_config

EXPERIMENTS = [
    path.stem
    for directory in (".", "baselines", "ablations", "classification")
    for path in sorted((EXPERIMENTS_DIRECTORY / directory).glob("*.yaml"))
]
NOT_IN_A_STUDY = {"quickstart", "hairline_general", "resunet34_usual"}
# One for each dataset, recipe and LightningModule. tests/nets trains every net.
TRAINED_EXPERIMENTS = """
    sead_ccic_masks hairline_general hairline_crack500 resunet34_usual unet_deepcrack
    fusion_crack500 zhang_ccic boosting_ccic
""".split()  # noqa: SIM905


@pytest.mark.parametrize("name", sorted(set(EXPERIMENTS) - set(TRAINED_EXPERIMENTS)))
def test_experiment_is_a_valid_config(name):
    config = resolve_config("-c", name)
    assert config["experiment"] == name
    class_path = config["model"]["init_args"]["net"]["class_path"]
    assert class_path == get_declared_net(name)["class_path"]


@pytest.mark.parametrize("name", TRAINED_EXPERIMENTS)
def test_experiment_trains(name):
    net = get_declared_net(name)
    options = ["--data.crop_size=48", "--trainer.max_steps=2", "--wandb.mode=disabled"]
    options += ["--model.net.width=4"] * ("width" in net)
    options += ["--model.net.encoder_name=vit_tiny_patch16_224"] * name.startswith("fusion")
    has_crops = bool(resolve_config("-c", name)["data"]["init_args"]["five_crops"])
    options += ["--data.five_crops.size=48", "--data.five_crops.min_crack_pixels=20"] * has_crops
    results = run_fit(Path("run"), *options, base=["-c", name, "-c", "smoke"])
    shutil.rmtree("run")
    assert (results["experiment"], results["budget"]) == (name, "smoke")
    assert results["net"]["class_path"] == net["class_path"]
    assert results["pretrained"] is (False if net.get("pretrained") else None)
    assert results["training"]["steps"] == 2
    assert ("crops" in results["scores"]) == has_crops


def test_studies_list_every_experiment():
    listed = {name for study in load_studies() for name in get_study_experiments(study)}
    assert listed >= set(EXPERIMENTS) - NOT_IN_A_STUDY  # rows with overrides have other names
    assert len(get_study_experiments("ablations")) == 12


@pytest.mark.parametrize("budget", sorted(p.stem for p in EXPERIMENTS_DIRECTORY.glob("budgets/*")))
def test_budget_is_equal_for_the_rows_of_a_table(budget):
    for pair in (("sead_deepcrack", "fcn_deepcrack"), ("fusion_crack500", "unet_crack500")):
        first, second = (resolve_config("-c", name, "-c", budget) for name in pair)
        for config in (first, second):
            del config["experiment"], config["model"]["init_args"]["net"]
            del config["model"]["init_args"]["pretrained"]
        assert first == second
        assert first["budget"] == budget


def test_modern_encoders_train_at_a_tenth_of_the_papers_rate():
    for name in ("convnext_unet_deepcrack", "dinov2_dpt_deepcrack"):
        assert (
            resolve_config("-c", name, "-c", "paper")["model"]["init_args"]["pretrained_rate"]
            == 0.1
        )


def test_for_recipe_section_applies_to_its_recipe_only():
    configs = (resolve_config("-c", f"{net}_deepcrack", "-c", "cpu") for net in ("sead", "fusion"))
    assert [config["data"]["init_args"]["crop_size"] for config in configs] == [64, 96]


def test_fcn_is_tiled_at_its_crop_size():
    """Its dilated kernels reach beyond a crop, so a larger input would change its statistics."""
    options = ["--model.net.encoder_name=resnet18", "--data.crop_size=48", "--wandb.mode=disabled"]
    run_fit(Path("run"), *options, base=["-c", "fcn_deepcrack", "-c", "smoke"])
    model, (image, _) = Model("run", device="cpu"), generate_sample(128, 0)
    full, crop = (model.segment(x).logits[:32, :32] for x in (image, image[:48, :48].copy()))
    assert full == pytest.approx(crop, abs=1e-4)
