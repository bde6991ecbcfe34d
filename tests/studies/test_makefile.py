import os
import sys

import pytest

from tests.helpers import ROOT, run_subprocess


@pytest.mark.skipif(os.name == "nt", reason="needs make")
def test_make_passes_variables_without_shell_expansion(tmp_path):
    program = tmp_path / "crackseg"
    program.write_text(f"#!{sys.executable}\nimport sys; print(sys.argv[1:])")
    program.chmod(0o755)
    variables = ["BUDGET=cpu", "SEEDS=0 1", "RUNS=a b;`c`", "FROM_SCRATCH=fusion", "ONLY=sead"]
    make = ["make", "-s", "-C", ROOT, "-o", "install", f"BIN={tmp_path}"]
    options = ["--budget=cpu", "--seeds=0 1", "--runs=a b;`c`", "--from_scratch=fusion"]
    options.append("--only=sead")
    assert (
        str(["study", "ablations", *options])
        in run_subprocess("ablations", *variables, program=make).stdout
    )


@pytest.mark.skipif(os.name == "nt", reason="needs make")
def test_make_does_not_install_over_another_pythons_environment(tmp_path):
    for name in ("Makefile", "pyproject.toml", ".python-version"):
        (tmp_path / name).write_bytes((ROOT / name).read_bytes())
    old_python = tmp_path / ".venv/bin/python"
    old_python.parent.mkdir(parents=True)
    old_python.write_text("#!/bin/sh\necho '(3, 11)'")
    old_python.chmod(0o755)
    result = run_subprocess("install", f"PYTHON={sys.executable}", program=["make", "-C", tmp_path])
    assert result.exit_code != 0
    assert "Remove it" in result.stderr
    assert list(old_python.parent.iterdir()) == [old_python]
