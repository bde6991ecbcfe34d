"""Stock loggers and monitors, and wandb: offline, and against a local server that fails."""

import json
import os
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest

from crackseg.data import GeneratedCracks
from crackseg.runs.settings import compute_digest
from crackseg.training import loggers
from tests.helpers import (
    SIGNAL_SENDER_ARGUMENT,
    read_array,
    read_results,
    run_cli,
    run_fit,
    run_subprocess,
)
from tests.training.utilities import FAST, read_metrics, run_until_signal

AUTO = "--wandb.mode=auto"
PRIVATE_DATA = ["-c", "sead_deepcrack", "-c", "smoke", "--model.net.width=2"]


def get_offline_run(directory):
    [run] = Path(directory).glob("wandb/offline-run-*")
    return run


def read_wandb_rows(run, *keys):
    arguments = "leet", "history", "--keys", ",".join(keys), run
    return run_subprocess(*arguments, program=[sys.executable, "-m", "wandb"]).json()["rows"]


def test_stock_logger_monitor_and_progress_bar():
    options = ["--trainer.logger=CSVLogger", "--trainer.logger.save_dir=logs"]
    options += ["--trainer.callbacks=[LearningRateMonitor, TQDMProgressBar]"]
    result = run_cli("fit", *FAST, *options, "--trainer.log_every_n_steps=1", "--run_dir=run")
    assert "val/f1=" in result.stdout, result.stderr
    rows = read_metrics(Path("logs/lightning_logs/version_0"))

    def get_column(name, rows=rows):
        return [float(row[name]) for row in rows if row[name]]

    epochs = read_metrics(Path("run"))
    for name in ("train/loss", "val/miou", "val/loss"):
        assert get_column(name) == pytest.approx(get_column(name, epochs))
    assert len(get_column("train/loss_step")) == 9
    assert set(get_column("learning_rate")) == set(get_column("lr-AdamW"))
    assert get_column("test/ods") == [read_results(Path("run"))["scores"]["ods"]]


def test_configured_wandb_logger_replaces_the_built_in_one():
    options = ["=WandbLogger", ".save_dir=.", ".dict_kwargs.mode=offline"]
    results = run_fit(Path("run"), AUTO, *(f"--trainer.logger{o}" for o in options), base=FAST)
    assert not Path("run/wandb").exists()
    rows = read_wandb_rows(get_offline_run("."), "test/ods")
    assert rows[-1]["test/ods"] == results["scores"]["ods"]


def test_resumed_offline_run_has_the_whole_history():
    run_until_signal("on_train_batch_start 4", *FAST, AUTO, SIGNAL_SENDER_ARGUMENT, "--run_dir=run")
    results = run_fit(Path("run"), AUTO, SIGNAL_SENDER_ARGUMENT, base=FAST)
    assert "WANDB_DATA_DIR" not in os.environ
    run, curve_keys = get_offline_run("run"), ("pr_curve/recall", "pr_curve/precision")
    rows = read_wandb_rows(run, "epoch", "train/loss", "val/dice", "test/f1", *curve_keys)
    for key in ("train/loss", "val/dice"):
        assert [row["epoch"] for row in rows if key in row] == [1, 2, 3]
    assert [row["test/f1"] for row in rows if "test/f1" in row] == [results["scores"]["f1"]]
    curve = results["scores"]["pr_curve"]
    points = {tuple(map(row.get, curve_keys)) for row in rows if curve_keys[0] in row}
    assert points == set(zip(curve["recall"], curve["precision"], strict=True))
    masks = [read_array(path) for path in run.glob("files/media/images/mask/**/*.png")]
    assert len(masks) > 5  # five labels, and at least one prediction
    assert np.unique(masks).tolist() == [0, 1]
    assert b"steps_per_epoch" in next(run.glob("*.wandb")).read_bytes()


@pytest.mark.parametrize("logs_images", [False, True])
def test_private_images_need_an_option_and_paths_are_never_logged(logs_images, synthetic_data):
    options = [f"--data.root={synthetic_data}/deepcrack"]
    options += ["--wandb.log_own_photos=true"] * logs_images
    run_fit(Path("run"), *options, base=PRIVATE_DATA)
    run = get_offline_run("run")
    assert bool(list(run.rglob("*.png"))) == logs_images
    record = next(run.glob("*.wandb")).read_bytes()
    assert str(synthetic_data).encode() not in record
    assert b"ablations" in record and b"comparisons" in record


class SiteData(GeneratedCracks):
    is_public = False

    def __init__(self, sites: list[str] | None = None, **kwargs):
        super().__init__(**kwargs)


def test_names_in_a_users_options_are_not_logged():
    options = [f"--data={__name__}.SiteData", "--data.sites=[north_bridge]"]
    options += ["--model.net=tests.helpers.NameCollisionNet", "--model.net.model=/client/net.pt"]
    results = run_fit(Path("run"), AUTO, *options, base=FAST)
    record = next(get_offline_run("run").glob("*.wandb")).read_bytes()
    assert b"steps_per_epoch" in record
    for text in ("north_bridge", "/client"):
        assert text.encode() not in record and text not in str(results)
    # The digest keeps this run from being pooled with one that has another path.
    assert results["settings"]["model.net.model"] == compute_digest("/client/net.pt")


@pytest.mark.parametrize("accepts_run", [False, True], ids=["from the start", "after the start"])
def test_wandb_outage_does_not_block_the_run(accepts_run, monkeypatch):
    class FailingHandler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            is_up = accepts_run and "graphql" in self.path and not Path("run/metrics.csv").exists()
            project = {"name": "crackseg", "entity": {"name": "user"}}
            bucket = {"id": "1", "name": "run", "project": project}
            body = json.dumps({"data": {"upsertBucket": {"bucket": bucket}}}).encode()
            self.send_response(200 if is_up else 503)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    monkeypatch.setattr(loggers, "INIT_TIMEOUT_SECONDS", 20 if accepts_run else 1)
    monkeypatch.setattr(loggers, "FINISH_TIMEOUT_SECONDS", 1)
    with ThreadingHTTPServer(("127.0.0.1", 0), FailingHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
        result = run_cli("fit", *FAST, AUTO, "--run_dir=run")
        server.shutdown()
    assert result.exit_code == 0, result.stderr
    assert ("wandb stays offline" in result.stderr) != accepts_run
    assert read_results(Path("run"))["training"]["steps"] == 9
