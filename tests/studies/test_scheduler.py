"""Scheduling, with real processes and locks. A stub replaces `crackseg`, which starts slowly."""

import json
import logging
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
from filelock import FileLock

from crackseg.errors import Interrupted
from crackseg.runs import RunDirectory
from crackseg.studies import launchers, scheduler
from crackseg.studies.jobs import Command, Job
from crackseg.studies.launchers import ClusterLauncher, LocalLauncher
from crackseg.studies.scheduler import Scheduler
from tests.helpers import ROOT, run_cli

# Each argument after the directory is a file to wait for, or "fail".
STUB = """
import json, os, signal, sys, time
from pathlib import Path

def stop(signum, frame):
    time.sleep(0.1)
    (directory / "checkpoint").touch()
    sys.exit(128 + signum)

directory = Path(sys.argv[2])
directory.mkdir(parents=True, exist_ok=True)
signal.signal(signal.SIGINT, stop)
signal.signal(signal.SIGTERM, stop)
with (directory / "starts").open("a") as file:
    file.write("x")
deadline = time.monotonic() + 120
for name in (name for name in sys.argv[3:] if not name.startswith("--save")):
    while not Path(name).exists():
        if name == "fail" or time.monotonic() > deadline:
            sys.exit("the stub failed")
        time.sleep(0.01)
(directory / "results.json").write_text(json.dumps(dict(os.environ)))
"""


@pytest.fixture(autouse=True)
def stub_program(monkeypatch, caplog):
    Path("stub/crackseg").mkdir(parents=True)
    Path("stub/crackseg/__init__.py").touch()
    Path("stub/crackseg/__main__.py").write_text(STUB)
    monkeypatch.setattr(scheduler, "POLL_SECONDS", 0.02)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    caplog.set_level(logging.INFO, "crackseg")


def create_job(name, *arguments, tests=()):
    run = RunDirectory(Path(name))
    commands = [Command("fit", run, [], [name, *arguments])]
    commands += [Command("test", d, [], [str(d.path)]) for d in map(run.get_saved_test, tests)]
    return Job(name, commands, [str(Path("stub").resolve())])


def read_variable(job, name):
    return json.loads(job.run.results.read_text())[name]


def wait_until(predicate):
    deadline = time.monotonic() + 120
    while not predicate():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@contextmanager
def run_in_background(jobs, launcher):
    with ThreadPoolExecutor() as executor:
        future = executor.submit(Scheduler(jobs, launcher).run)
        yield
        future.result()


@pytest.mark.parametrize(
    ("visible", "expected"), [("3,5", ["3", "5", "3"]), ("0,1,2,3,4,5", ["0,3", "1,4", "2,5"])]
)
def test_concurrent_jobs_divide_the_gpus_and_cores(monkeypatch, visible, expected):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    monkeypatch.setattr(launchers, "count_usable_cores", lambda: 7)
    jobs = [create_job(name, "a/starts", "b/starts", "c/starts") for name in "abc"]
    Scheduler(jobs, LocalLauncher(3)).run()
    assert [read_variable(job, "CUDA_VISIBLE_DEVICES") for job in jobs] == expected
    assert [read_variable(job, "OMP_NUM_THREADS") for job in jobs] == ["2"] * 3


def test_failed_job_shows_its_log_and_does_not_stop_the_others(caplog):
    jobs = [create_job("a", "fail", tests="t"), create_job("b", tests="tu"), create_job("c")]
    Scheduler(jobs, LocalLauncher(2)).run()
    assert [len(job.list_pending_commands()) for job in jobs] == [2, 0, 0]
    assert "log.txt ends with:\n    the stub failed" in caplog.text
    assert Path("a/starts").read_text() == "x"


def test_two_commands_execute_each_job_once():
    jobs = [create_job("a", "b/starts"), create_job("b", "a/starts"), *map(create_job, "cde")]
    with run_in_background(jobs, LocalLauncher(1)):
        Scheduler(jobs, LocalLauncher(1)).run()
        assert not any(job.list_pending_commands() for job in jobs)
    assert [Path(name, "starts").read_text() for name in "abcde"] == ["x"] * 5


def test_run_of_a_killed_command_is_resumed_once_its_fit_has_exited(caplog):
    job = create_job("a")
    job.run.path.mkdir()
    code = f"from filelock import *; lock = FileLock({str(job.run.claim)!r}); lock.acquire();"
    command = [sys.executable, "-uc", code + "print(); input()"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        with run_in_background([job], LocalLauncher(1)):
            wait_until(lambda: "running in another process" in caplog.text)
            with FileLock(job.run.lock):
                other.kill()
                other.wait()
                time.sleep(0.2)
                assert "started" not in caplog.text
    assert job.run.results.exists()


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
def test_interruption_waits_for_checkpoints_and_starts_nothing_more():
    def interrupt(*_):
        if Path("a/starts").exists() and Path("b/starts").exists():
            monkeypatch.undo()
            raise Interrupted(signal.SIGINT)

    with pytest.MonkeyPatch.context() as monkeypatch, pytest.raises(Interrupted):
        sleep = time.sleep
        monkeypatch.setattr(time, "sleep", lambda seconds: interrupt() or sleep(seconds))
        Scheduler([create_job(name, "never") for name in "abc"], LocalLauncher(2)).run()
    assert [Path(name, "checkpoint").exists() for name in "abc"] == [True, True, False]
    Scheduler([create_job("a")], LocalLauncher(1)).run()  # the claim was released


@pytest.mark.skipif(os.name == "nt", reason="submitit needs POSIX signals")
def test_submitit_runs_one_job_per_run_and_requeues_a_preempted_one(caplog):
    jobs = [create_job("a", "go", tests="t"), create_job("b", "fail")]
    launcher = ClusterLauncher({"cluster": "local"}, Path("submitit"), slot_count=2)
    submissions, submit = [], launcher.executor.submit
    launcher.executor.submit = lambda task: submissions.append(submit(task)) or submissions[-1]
    with run_in_background(jobs, launcher):
        wait_until(Path("a/starts").exists)
        # The local executor's controller has one child, which receives the cluster's signal.
        controller = submissions[0].job_id
        task = subprocess.check_output(["pgrep", "-P", controller])
        os.kill(int(task), signal.SIGUSR2)
        wait_until(lambda: Path("a/starts").read_text() == "xx")
        Path("go").touch()
    assert len(submissions) == 2
    assert Path("a/checkpoint").exists()
    assert [len(job.list_pending_commands()) for job in jobs] == [0, 1]
    assert read_variable(jobs[0], "SUBMITIT_LOCAL_JOB_ID") == controller
    assert "the stub failed" in caplog.text


@pytest.mark.skipif(os.name == "nt", reason="submitit needs POSIX signals")
def test_canceling_a_submitit_job_saves_its_checkpoint_and_prints_no_traceback(capfd):
    job = create_job("a", "never")
    job.run.path.mkdir()
    # A background shell ignores SIGINT, which children inherit unless it has a handler, as in main.
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    process, _ = ClusterLauncher({"cluster": "local"}, Path("submitit"), 1).launch_job(job, 0)
    signal.signal(signal.SIGINT, previous_handler)
    wait_until(Path("a/starts").exists)
    process.send_signal(signal.SIGINT)
    wait_until(lambda: process.submission.done() and Path("a/checkpoint").exists())
    assert "Traceback" not in capfd.readouterr().err


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--jobs=0", "--jobs >= 1"),
        ("--folds=1", "--folds >= 2"),
        ("--folds=3 --data.fold=1", "sets data.fold"),
        ("--run_dir=x", "sets run_dir"),
        ("--skip_test", "--skip_test"),
        ("--submitit.timeout_min=5", "needs --submitit"),
        ("--submitit=local --submitit.timeout_min 5", "KEY=VALUE"),
        ("--submitit=local --submitit.timeout_min=long", "timeout_min"),
        ("--submitit=local --submitit.slurm_partiton=gpu", "partiton"),
    ],
)
def test_invalid_options_are_refused(options, expected):
    run_cli("study", "ablations", "--budget=smoke", *options.split()).assert_failed(expected)
