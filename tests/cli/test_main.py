import os
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest

from crackseg.cli.main import COMMANDS
from tests.helpers import (
    ROOT,
    TINY_RUN_ARGUMENTS,
    read_array,
    read_results,
    run_cli,
    run_subprocess,
)


@pytest.mark.parametrize("command", [[], *([name] for name in COMMANDS if name != "fit")], ids=str)
def test_help_shows_examples_without_importing_numpy(command):
    result = run_subprocess(
        *command, "--help", program=[sys.executable, "-Ximporttime", "-mcrackseg"]
    )
    assert result.exit_code == 0
    assert "examples:" in result.stdout
    assert "crackseg.cli.main" in result.stderr
    assert "numpy" not in result.stderr


def test_unknown_command_is_rejected():
    run_cli("train").assert_failed("train", "fit")


def test_installed_wheel_runs_bundled_experiments_by_name(tmp_path):
    build = run_subprocess(
        "build", "-t", "wheel", "-d", tmp_path, program=[sys.executable, "-mhatchling"], cwd=ROOT
    )
    assert build.exit_code == 0, build.stderr
    [wheel] = tmp_path.glob("*.whl")
    site = tmp_path / "site"
    pip = [sys.executable, "-mpip", "install", "--no-deps", "--no-index", "--target"]
    assert run_subprocess(site, wheel, program=pip).exit_code == 0
    # Without `site`, the editable install of this checkout is not on sys.path.
    env = {"PYTHONPATH": os.pathsep.join([str(site), sysconfig.get_path("purelib")])}
    result = run_subprocess(
        "fit", *TINY_RUN_ARGUMENTS, program=[sys.executable, "-S", site / "bin/lightning"], env=env
    )
    assert result.exit_code == 0, result.stderr
    assert read_results(Path("runs/quickstart/quickstart/seed0"))["training"]["steps"] == 9
    assert "Warning" not in result.stderr
    result = run_subprocess(
        "report", program=[sys.executable, "-S", site / "bin/crackseg"], env=env
    )
    assert "quickstart" in Path("runs/report/report.html").read_text("utf-8"), result.stderr
    image_path = "runs/quickstart/quickstart/seed0/examples/0-photo.jpg"
    program = [sys.executable, "-S", site / "bin/crackseg"]
    result = run_subprocess("inspect", image_path, "--out=out", program=program, env=env)
    assert "Hairline" in Path("out/report.html").read_text("utf-8"), result.stderr


@pytest.mark.parametrize("option", ["--trainer.callbacks+=", "--trainer.logger=", "--model.loss="])
@pytest.mark.parametrize(
    ("source", "error_type"), [("import absent_library", ImportError), ("undefined", NameError)]
)
def test_import_error_in_a_users_module_keeps_its_traceback(option, source, error_type):
    module = f"broken_{error_type.__name__.lower()}"  # earlier tests' directories stay on sys.path
    Path(f"{module}.py").write_text(source)
    with pytest.raises(error_type) as error:
        run_cli("fit", *TINY_RUN_ARGUMENTS, f"{option}{module}.Custom")
    assert error.traceback[-1].path.stem == module


def test_absent_callback_module_is_one_error():
    arguments = [*TINY_RUN_ARGUMENTS, "--trainer.callbacks+=absent_module.Custom"]
    run_cli("fit", *arguments).assert_failed("absent_module")


def test_predict_needs_lightning_only_for_overrides(finished_run, monkeypatch):
    image_path = finished_run / "examples/0-photo.jpg"
    arguments = ["predict", "-c", finished_run, image_path, "--probabilities"]
    assert run_cli(*arguments, "--out=slow", "--trainer.accelerator=cpu").exit_code == 0
    monkeypatch.delattr("crackseg.cli.predict.load_experiment")
    assert run_cli(*arguments, "--out=fast").exit_code == 0
    for name in ("masks/0-photo.png", "probabilities/0-photo.png"):
        assert np.array_equal(read_array(f"fast/{name}"), read_array(f"slow/{name}"))
