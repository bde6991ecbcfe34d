import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
import wandb
from wandb_workspaces.workspaces import Workspace

from tests.helpers import run_cli


@pytest.fixture
def public_run(add_run):
    directories = [
        add_run("sead_no_sa", 0.777),
        add_run("sead_no_se", 0.111, training={"public": False}),
        add_run("sead_no_de", 0.222, protocol={"public": False}),
        add_run("my own net", 0.333),
    ]
    for directory in directories:
        (directory / "wandb/offline-run-1").mkdir(parents=True)
        (directory / "wandb/run-2").mkdir()  # an online run whose upload timed out
        (directory / "wandb/run-3").mkdir()
        (directory / "wandb/run-3/run-3.wandb.synced").touch()
        (directory / "wandb/id").write_text(f"id-of-run-{directory.name}")
    return directories[0]


def test_only_study_runs_on_public_data_are_uploaded(public_run, monkeypatch):
    commands, specs = [], []

    def save(workspace):
        specs.append(workspace._to_model().spec.model_dump_json())
        return SimpleNamespace(url="view-url")

    def sync(command):
        commands.append(command)
        for directory in command[-2:]:
            Path(directory, "run-1.wandb.synced").touch()

    monkeypatch.setattr(wandb, "login", lambda **_: True)
    monkeypatch.setattr(Workspace, "save", save)
    monkeypatch.setattr(subprocess, "call", lambda command: 0)  # as when an upload fails
    run_cli("dashboard", "--entity=team").assert_failed("did not upload")
    monkeypatch.setattr(subprocess, "call", sync)
    result = run_cli("dashboard", "--entity=team")
    assert "view-url" in result.stdout, result.stderr
    assert result.stdout.count("Excluded") == 3
    [command], [spec] = commands, specs
    assert [Path(argument) for argument in command if "run-" in argument] == [
        public_run / "wandb/offline-run-1",
        public_run / "wandb/run-2",
    ]
    assert "--include-online" in command
    for expected in (
        "0.777 (0.837)",
        "val/miou",
        "pr_curve/precision",
        "id-of-run-0",
        "test/predictions",
    ):
        assert expected in spec
    assert not any(private in spec for private in ("0.111", "0.222", "0.333", "id-of-run-1"))


@pytest.mark.parametrize("mode", ["offline", "disabled"])
def test_offline_mode_is_not_reported_as_a_missing_login(mode, public_run, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", mode)
    monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
    result = run_cli("dashboard")
    result.assert_failed(f"mode is {mode}", "WANDB_MODE")
    assert "wandb login" not in result.stderr


def test_outage_is_reported_as_a_wandb_failure(public_run, unavailable_wandb):
    run_cli("dashboard", "--entity=team").assert_failed("wandb failed", "network")


def test_missing_login_is_reported_and_dry_run_needs_none(public_run):
    run_cli("dashboard").assert_failed("not logged in", "wandb login")
    assert "View to save: SEAD-U-Net, Table 5" in run_cli("dashboard", "--dry_run").stdout
