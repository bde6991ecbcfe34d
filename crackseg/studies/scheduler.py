"""Executing jobs concurrently, and sharing them with other commands through file locks.

A command holds a run's claim while it executes that run. The operating system releases the claims
of a command that crashes, and another command then resumes those runs.
"""

import logging
import signal
import textwrap
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from crackseg.errors import STOP_SIGNALS, Interrupted
from crackseg.studies.jobs import Job
from crackseg.studies.launchers import Launcher, Process

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.5
LOG_TAIL_LINE_COUNT = 8


def _try_lock(path: Path) -> BaseFileLock | None:
    lock = FileLock(path)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        return None
    return lock


def _is_training(job: Job) -> bool:
    """Return whether a `fit` holds the run, such as one whose study command was killed."""
    if lock := _try_lock(job.run.lock):
        lock.release()
    return not lock


def _try_claim(job: Job) -> BaseFileLock | None:
    job.run.path.mkdir(parents=True, exist_ok=True)
    claim = _try_lock(job.run.claim)
    # Another command may have finished the job since the caller has checked.
    if claim and (_is_training(job) or not job.list_pending_commands()):
        claim.release()
        return None
    return claim


@dataclass(frozen=True)
class _ActiveJob:
    job: Job
    process: Process
    claim: BaseFileLock
    pending_count: int  # of the job's commands, at the start
    start_time: float


class Scheduler:
    """Executes `jobs` through `launcher`. A job that fails does not stop the others.

    Attributes:
        externally_finished_jobs: The jobs that another process has finished in the meantime.
    """

    def __init__(self, jobs: Sequence[Job], launcher: Launcher) -> None:
        self.jobs, self.launcher = jobs, launcher
        self.queue = [job for job in jobs if job.list_pending_commands()]
        self.active: dict[int, _ActiveJob] = {}  # by slot
        self.blocked_jobs: set[Job] = set()
        self.externally_finished_jobs: list[Job] = []

    def run(self) -> None:
        """Return when every job has finished or failed, here or in another process."""
        try:
            while self.queue or self.active:
                self._start_jobs()
                time.sleep(POLL_SECONDS)
                for slot, active in list(self.active.items()):
                    if (exit_code := active.process.poll()) is not None:
                        self._collect_result(self.active.pop(slot), exit_code)
        except Interrupted as interruption:
            self._stop_jobs(interruption.signum)
            interruption.add_note("The same command resumes the study.")
            raise
        finally:
            self._stop_jobs(signal.SIGTERM)

    def _log_status(self, job: Job, status: str) -> None:
        logger.info("[%d/%d] %s: %s", self.jobs.index(job) + 1, len(self.jobs), job.title, status)

    def _start_jobs(self) -> None:
        free_slots = [slot for slot in range(self.launcher.slot_count) if slot not in self.active]
        for job in list(self.queue):
            if not free_slots:
                return
            if not (commands := job.list_pending_commands()):
                self.queue.remove(job)
                self.externally_finished_jobs.append(job)
                self._log_status(job, "finished by another process")
            elif claim := _try_claim(job):
                self.queue.remove(job)
                slot = free_slots.pop(0)
                process, location = self.launcher.launch_job(job, slot)
                self.active[slot] = _ActiveJob(job, process, claim, len(commands), time.monotonic())
                self._log_status(job, f"started{location} in {commands[0].directory.path}")
            elif job not in self.blocked_jobs:
                self.blocked_jobs.add(job)
                self._log_status(job, "running in another process")

    def _collect_result(self, active: _ActiveJob, exit_code: int) -> None:
        job, pending_count = active.job, len(active.job.list_pending_commands())
        is_locked = pending_count and _is_training(job)
        active.claim.release()
        if exit_code - 128 in STOP_SIGNALS:
            raise Interrupted(exit_code - 128)
        duration = timedelta(seconds=round(time.monotonic() - active.start_time))
        if not pending_count:
            self._log_status(job, f"finished after {duration}")
        elif pending_count < active.pending_count or is_locked:
            self.queue.insert(0, job)
        elif self.launcher.uses_log and job.run.log.exists():
            lines = job.run.log.read_text("utf-8", "replace").splitlines()[-LOG_TAIL_LINE_COUNT:]
            tail = textwrap.indent("\n".join(lines), "    ")
            self._log_status(job, f"failed after {duration}. {job.run.log} ends with:\n{tail}")
        else:
            self._log_status(job, f"failed after {duration}")

    def _stop_jobs(self, signum: int) -> None:
        """Signal all processes, and wait until they have saved their checkpoints."""
        if self.active and self.launcher.uses_log:
            logger.info("Stopping %d of the study's runs.", len(self.active))
        while self.active:
            with suppress(Interrupted):  # a second signal is forwarded too, and stops them at once
                for active in self.active.values():
                    active.process.send_signal(signum)
                for slot, active in list(self.active.items()):
                    while active.process.poll() is None:
                        time.sleep(POLL_SECONDS)
                    self.active.pop(slot).claim.release()
