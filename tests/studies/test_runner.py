import shutil
from pathlib import Path

import pytest

from crackseg.errors import InputError
from crackseg.studies import run_study
from crackseg.training import loggers
from tests.helpers import (
    ROOT,
    SIGNAL_SENDER_ARGUMENT,
    read_directory_contents,
    read_results,
    run_cli,
)

OPTIONS = ["--budget=smoke", "--wandb.mode=disabled"]


def collapse_whitespace(text):
    return " ".join(text.split())


def test_study_stops_resumes_and_continues_after_a_failure(monkeypatch, request):
    svm, fan = (Path("out/smoke", name, "seed3") for name in ("svm_ccic", "fan_ccic"))
    command = [
        "study",
        "classification",
        "--seeds=3",
        "--runs=out",
        *OPTIONS,
        SIGNAL_SENDER_ARGUMENT,
    ]
    with monkeypatch.context() as patch:
        patch.setenv("PYTHONPATH", str(ROOT))
        patch.setenv("TEST_SIGNAL", "SIGTERM on_train_batch_start 2")
        assert run_cli(*command, "--only=fan").exit_code == 143

    request.getfixturevalue("in_process_jobs")
    svm.mkdir(parents=True)
    (svm / "metrics.csv").write_text("another program's file")
    result = run_cli(*command, "--only=svm,fan")
    result.assert_failed("1 of 2 failed", str(svm), "Resuming from step 3")
    precision = read_results(fan)["scores"]["precision"]
    assert "SVM | not run" in collapse_whitespace(result.stdout)
    assert f"Fan CNN | 1 | {precision:.4f}" in collapse_whitespace(result.stdout)

    contents = read_directory_contents(fan)
    assert run_cli(*command, "--only=fan_ccic").exit_code == 0
    assert read_directory_contents(fan) == contents


def test_changed_settings_or_data_are_refused_before_any_run(synthetic_data, in_process_jobs):
    extra_config = Path("extra.yaml")
    extra_config.write_text("model: {init_args: {threshold: 0.4}}")
    command = ["study", "classification", "--only=svm", *OPTIONS, "--config=extra.yaml"]
    first_result = run_cli(*command)
    assert first_result.exit_code == 0, first_result.stderr
    contents = read_directory_contents(Path("runs"))
    assert run_cli(*command, "--data.workers=0").stdout == first_result.stdout

    result = run_cli(*command, "--seeds=1,0", "--data.batch_size=6")
    result.assert_failed("svm_ccic/seed0", "data.batch_size is", "6 here", "--runs")
    assert not result.stdout
    shutil.copytree(synthetic_data / "ccic", "ccic")
    Path("ccic/Positive/00000.jpg").unlink()
    run_cli(*command, "--data.root=ccic").assert_failed("the dataset has other images")
    extra_config.write_text("model: {init_args: {threshold: 0.3}}")
    run_cli(*command).assert_failed("model.threshold is 0.4 there and 0.3 here")
    assert read_directory_contents(Path("runs")) == contents


def test_generalization_tests_each_run_at_three_brightnesses(in_process_jobs):
    overrides = ["--data.five_crops.size=48", "--data.five_crops.min_crack_pixels=20"]
    overrides += ["--data.crop_size=48", "--model.net.encoder_name=mit_b0", "--wandb.mode=disabled"]
    nets = ["segcrack"]
    result = run_study("generalization", "smoke", only=nets, from_scratch=nets, overrides=overrides)
    assert not result.failed_directories
    rows = [row for table in result.tables for row in table.rows if row.runs]
    assert [row.label for row in rows] == ["SegCrack, from scratch, encoder_name=mit_b0"] * 3
    records = [read_results(directory) for directory in result.directories[1:]]
    assert [record["protocol"]["brightness"] for record in records] == [1, 1.5, 0.5]
    for record in records:
        assert "DeepCrack" in record["protocol"]["data"]
        assert record["scores"]["crops"]["images"] > 0


def test_own_recipe_row_is_tested_again_on_the_tables_crops(in_process_jobs):
    result = run_cli("study", "comparisons", "--only=hairline_deepcrack", *OPTIONS)
    assert result.exit_code == 0, result.stderr
    [run] = Path("runs/smoke").glob("*/seed0")
    assert "crops" not in read_results(run)["scores"]
    assert read_results(run / "tests/crops")["protocol"]["five_crops"]["size"] == 256
    assert collapse_whitespace(result.stdout).count("Hairline, from scratch | 1 |") == 2


def test_unknown_names_are_refused_before_any_run():
    result = run_cli("study", "ablations", "--from_scratch=segformr")
    result.assert_failed("so the budget is", "segformr", "segformer")
    run_cli("study", "ablations", "--only=unet", *OPTIONS).assert_failed("--only", "sead_no_de")
    run_cli("study", "ablations", "--budget=full").assert_failed("only to Hairline")
    with pytest.raises(InputError, match=r"ablations.*got 'ablation'"):
        run_study("ablation", "smoke")


def test_study_finishes_during_a_wandb_outage(in_process_jobs, unavailable_wandb, monkeypatch):
    monkeypatch.setattr(loggers, "INIT_TIMEOUT_SECONDS", 1)
    result = run_study("classification", "smoke", only=["svm"])
    assert unavailable_wandb.request_count > 0
    assert not result.failed_directories
    assert list(result.directories[0].glob("wandb/offline-run-*"))
