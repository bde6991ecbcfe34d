"""A record holds everything that changes the result, and no paths or private names."""

import json
import shutil
from pathlib import Path

import pytest
import yaml

from crackseg.errors import InputError
from crackseg.io.files import compute_sha256
from crackseg.runs import find_runs, read_record
from crackseg.runs.settings import extract_record_settings
from crackseg.studies.grouping import build_all_tables
from tests.helpers import ROOT, TINY_RUN_ARGUMENTS, read_results, run_fit, write_pairs

STORED_RUN = ROOT / "tests/stored/run_v1"
FAST = [*TINY_RUN_ARGUMENTS, "--model.net=tests.helpers.CustomNet", "--trainer.max_epochs=1"]


def get_seed_counts(root):
    [table] = build_all_tables(find_runs(root))
    return {row.label: len(row.runs) for row in table.rows}


def test_run_with_ema_is_not_pooled_with_stored_or_new_runs_without_it():
    shutil.copytree(STORED_RUN, "runs/stored")
    run_fit(Path("runs/monitored"), "--seed_everything=1", "--trainer.callbacks=ModelSummary")
    run_fit(Path("runs/ema"), "--seed_everything=2", "--trainer.callbacks=EMAWeightAveraging")
    counts = get_seed_counts("runs")
    assert counts.pop("quickstart") == 2
    [(label, count)] = counts.items()
    assert "EMAWeightAveraging" in label and count == 1


def test_settings_hold_non_default_options_and_the_starting_weights_digest(tmp_path):
    first = run_fit(tmp_path / "first", base=FAST)["settings"]
    weights = tmp_path / "first/model.safetensors"
    options = ["--trainer.gradient_clip_val=0.5", f"--model.start_from={weights}"]
    options += ["--trainer.log_every_n_steps=1", "--data.workers=0"]
    options += ["--model.optimizer=torch.optim.SGD", "--model.optimizer.momentum=0.9"]
    options += ['--data.transforms=[{"class_path": "albumentations.ToGray"}]']
    second = run_fit(tmp_path / "second", *options, base=FAST)
    settings = dict(second["settings"])
    assert "ToGray" in settings.pop("data.transforms")[0]["class_path"]
    assert "SGD" in settings.pop("model.optimizer.class_path")
    assert settings == first | {
        "model.optimizer.lr": 0.01,
        "model.optimizer.momentum": 0.9,
        "trainer.gradient_clip_val": 0.5,
        "model.start_from": f"sha256:{compute_sha256(weights)}",
    }
    assert first["model.class_path"] == "Segmenter"
    assert str(tmp_path) not in json.dumps(second)


def test_private_datasets_of_one_name_and_size_are_not_pooled():
    for seed in range(2):
        write_pairs(Path(f"site{seed}/images"), Path(f"site{seed}/masks"), "abcdefghij", seed=seed)
        options = [
            "--data=Folder",
            f"--data.root=site{seed}",
            f"--seed_everything={seed}",
        ]
        record = run_fit(Path(f"runs/{seed}"), *options, base=FAST)
        assert "site" not in json.dumps(record)
    assert list(get_seed_counts("runs").values()) == [1, 1]


def test_unknown_options_are_recorded_without_paths_or_private_strings():
    def extract(text):
        return extract_record_settings(yaml.safe_load(text), is_public=False)

    config = """
        trainer: {callbacks: [{class_path: my.Stop, init_args: {monitor: val/f1, log: /home/ann}}]}
        model: {class_path: my.Segmenter, init_args: {new_option: 3, table: table.csv}}
        data: {class_path: crackseg.data.Folder, init_args: {reading: {crack: client}}}
    """
    Path("table.csv").write_text("1")
    settings = extract(config)
    assert (settings["model.class_path"], settings["model.new_option"]) == ("my.Segmenter", 3)
    assert settings["trainer.callbacks"][0]["init_args"]["monitor"] == "val/f1"
    assert not any(text in json.dumps(settings) for text in ("ann", "client", "table.csv"))
    assert extract(config.replace("client", "other")) != settings
    Path("table.csv").write_text("2")
    assert extract(config) != settings


def test_published_records_match_the_schema_unchanged():
    paths = list(ROOT.glob("experiments/results/*.json"))
    assert paths
    for path in paths:
        assert read_record(path) == json.loads(path.read_bytes())


def test_invalid_field_is_named():
    record = read_results(STORED_RUN)
    record["training"]["steps"] = "9"
    Path("results.json").write_text(json.dumps(record))
    with pytest.raises(InputError, match=r"training\.steps: .*integer"):
        read_record(Path("results.json"))
