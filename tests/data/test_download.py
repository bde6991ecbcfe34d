import functools
import http.server
import shutil
import subprocess
import threading

import pytest

from crackseg.data import DeepCrack
from tests.helpers import read_directory_contents, run_cli

FIT = "fit -c sead_deepcrack -c smoke --model.net.width=2 --wandb.mode=disabled".split()  # noqa: SIM905


@pytest.fixture
def server(synthetic_data, tmp_path, monkeypatch):
    shutil.copytree(synthetic_data / "deepcrack", tmp_path / "content/deep/down")
    archive = shutil.make_archive(tmp_path / "site/DeepCrack", "zip", tmp_path / "content")
    blob = subprocess.check_output(["git", "hash-object", archive], text=True).strip()
    monkeypatch.setenv("CRACKSEG_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{site.server_port}/DeepCrack.zip", blob
        site.shutdown()


def test_dataset_is_downloaded_once_with_its_terms(server, synthetic_data, tmp_path):
    options = [f"--data.url={server[0]}", f"--data.git_blob={server[1]}"]
    result = run_cli(*FIT, *options)
    assert result.exit_code == 0, result.stderr
    assert "non-commercial" in result.stderr and "Downloading" in result.stderr
    downloaded, original = (
        read_directory_contents(home / "deepcrack") for home in (tmp_path / "data", synthetic_data)
    )
    assert sorted(downloaded.values()) == sorted(original.values())
    DeepCrack(url=f"{server[0]}.gone").prepare_data()  # a second download would fail


@pytest.mark.parametrize(("suffix", "cause"), [("", "checksum"), (".gone", "404")])
def test_failed_download_leaves_no_files_and_gives_a_hint(server, tmp_path, suffix, cause):
    target = tmp_path / "data/deepcrack"
    run_cli(*FIT, f"--data.url={server[0]}{suffix}").assert_failed(cause, "train_img", str(target))
    assert not target.exists() and not (tmp_path / "runs").exists()
