import shutil
import sys
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from crackseg.config.catalog import fill_image_size, get_declared_net
from crackseg.io.files import write_json
from crackseg.runs import RunDirectory
from crackseg.studies import scheduler
from crackseg.studies.jobs import Job
from tests.helpers import ROOT, read_results, run_cli


@pytest.fixture
def in_process_jobs(monkeypatch):
    """Run the study's commands in this process, since each child takes seconds to import torch."""

    def start_process(job, command, *_):
        with monkeypatch.context() as patch:
            patch.setattr(sys, "path", [*job.import_directories, *sys.path])
            result = run_cli(*command.arguments)
        sys.stderr.write(result.stderr)
        return SimpleNamespace(poll=lambda: result.exit_code)

    monkeypatch.setattr(Job, "start_process", start_process)
    monkeypatch.setattr(scheduler, "POLL_SECONDS", 0.01)


@pytest.fixture
def add_run(tmp_path):
    """Return a function that copies a stored run into runs/, with changes to its record."""

    def add(experiment, f1=0.5, net_args=(), source=ROOT / "tests/stored/run_v1", **changes):
        directory = tmp_path / "runs" / str(len(list(tmp_path.glob("runs/*"))))
        shutil.copytree(source, directory, ignore=shutil.ignore_patterns("checkpoints"))
        record = read_results(directory)
        declared_net = get_declared_net("sead" if " " in experiment else experiment)
        net = fill_image_size(declared_net, record["training"]["crop_size"]) | dict(net_args)
        record["net"] = {"class_path": net.pop("class_path"), "init_args": net}
        record["experiment"], record["scores"]["f1"] = experiment, f1
        for key, value in changes.items():
            record[key] = record.get(key, {}) | value if isinstance(value, dict) else value
        write_json(RunDirectory(directory).results, record)
        return directory

    return add


class UnavailableHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.request_count += 1
        self.send_error(HTTPStatus.SERVICE_UNAVAILABLE)

    def log_message(self, *_):
        pass


@pytest.fixture
def unavailable_wandb(monkeypatch):
    """Log wandb in to a local server that answers every request with status 503."""
    with ThreadingHTTPServer(("127.0.0.1", 0), UnavailableHandler) as server:
        server.request_count = 0
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
        monkeypatch.setenv("WANDB_HTTP_TIMEOUT", "1")
        yield server
        server.shutdown()
