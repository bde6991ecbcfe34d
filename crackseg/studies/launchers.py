"""Executing a job: in a local process, or on a cluster through submitit."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from crackseg.errors import InputError
from crackseg.studies.jobs import Job
from crackseg.system import count_usable_cores

MAX_CLUSTER_JOBS = 256  # submitit's default for a job array
SUBMITIT_DEFAULTS = {"name": "crackseg", "timeout_min": 24 * 60}
SLURM_DEFAULTS = {"gpus_per_node": 1, "cpus_per_task": 8}


class Process(Protocol):
    """The part of `subprocess.Popen` that the scheduler uses."""

    def poll(self) -> int | None: ...

    def send_signal(self, signum: int, /) -> None: ...


class Launcher(Protocol):
    slot_count: int  # the maximum number of concurrent jobs
    uses_log: bool  # whether a job's output goes to its log, instead of stderr

    def launch_job(self, job: Job, slot: int) -> tuple[Process, str]:
        """Start the next command of `job`, or all. Return the process and where it executes."""


def count_gpus() -> int:
    import torch

    return torch.cuda.device_count()


def _list_visible_gpus() -> list[str]:
    names = os.environ.get("CUDA_VISIBLE_DEVICES")
    return list(map(str, range(count_gpus()))) if names is None else names.replace(",", " ").split()


class LocalLauncher:
    """Divides the visible GPUs and the cores among `slot_count` processes."""

    def __init__(self, slot_count: int) -> None:
        self.slot_count, self.uses_log = slot_count, slot_count > 1
        self.gpus = _list_visible_gpus() if slot_count > 1 else []

    def launch_job(self, job: Job, slot: int) -> tuple[Process, str]:
        variables, location = {}, ""
        if self.slot_count > 1:
            thread_count = str(max(1, count_usable_cores() // self.slot_count))
            variables = dict.fromkeys(("OMP_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), thread_count)
        if self.gpus:
            gpus = ",".join(self.gpus[slot % len(self.gpus) :: self.slot_count])
            variables["CUDA_VISIBLE_DEVICES"], location = gpus, f" on GPU {gpus}"
        return job.start_process(job.list_pending_commands()[0], variables, self.uses_log), location


@dataclass(frozen=True)
class _ClusterTask:
    """The callable that submitit executes on a node."""

    job: Job

    def __call__(self) -> None:
        # With this job name, Lightning starts the processes of DDP instead of expecting srun to.
        variables = {"SLURM_JOB_NAME": "interactive"}
        for command in self.job.list_pending_commands():
            with self.job.start_process(command, variables, uses_log=True) as process:
                try:
                    process.wait()
                finally:
                    process.terminate()  # on preemption, `with` then waits for the checkpoint
            if not command.directory.results.exists():
                return

    def checkpoint(self) -> object:
        """Have submitit requeue the job after a preemption or timeout. The run then resumes."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)


@dataclass
class _ClusterProcess:
    submission: Any
    is_canceled: bool = False

    def poll(self) -> int | None:
        return 0 if self.is_canceled or self.submission.done() else None

    def send_signal(self, signum: int, /) -> None:
        self.submission.cancel(check=False)
        self.is_canceled = True


@contextmanager
def _redirect_inherited_stderr(path: Path) -> Iterator[None]:
    """Send the stderr of the processes that the block starts to the file `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file, os.fdopen(os.dup(2), "wb") as original:
        os.dup2(file.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(original.fileno(), 2)


class ClusterLauncher:
    """Submits each job through submitit.

    Args:
        parameters: `cluster`, and the arguments of `submitit.AutoExecutor.update_parameters`.
        directory: For submitit's own files and logs.
        slot_count: The maximum number of queued and running jobs.
    """

    uses_log = True

    def __init__(
        self, parameters: Mapping[str, Any], directory: Path, slot_count: int | None
    ) -> None:
        import submitit

        parameters = dict(parameters)
        cluster = parameters.pop("cluster", "slurm")
        is_local = cluster == "local"  # this executor has no queue
        self.slot_count = slot_count or (1 if is_local else MAX_CLUSTER_JOBS)
        parameters = SUBMITIT_DEFAULTS | ({} if is_local else SLURM_DEFAULTS) | parameters
        self.has_gpu = any(parameters.get(key) for key in ("gpus_per_node", "slurm_gres"))
        try:
            self.executor = submitit.AutoExecutor(directory, cluster)
            self.executor.update_parameters(**parameters)
        except (AssertionError, NameError, RuntimeError, ValueError) as error:
            raise InputError(f"{error}\nCorrect --submitit or its options.") from error

    def launch_job(self, job: Job, slot: int) -> tuple[Process, str]:
        from submitit.core.utils import FailedJobError, FailedSubmissionError

        try:
            # The local executor's controller prints a traceback when its job is canceled.
            with _redirect_inherited_stderr(self.executor.folder / "controller.err"):
                submission = self.executor.submit(_ClusterTask(job))
        except (FailedJobError, FailedSubmissionError) as error:
            raise InputError(f"{error}\nCorrect the --submitit options.") from error
        return _ClusterProcess(submission), f" as job {submission.job_id}"
