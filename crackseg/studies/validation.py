"""Validating a job's settings, and comparing them with its existing run, before it starts."""

import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from crackseg.errors import InputError
from crackseg.runs.record import read_record
from crackseg.runs.source_code import SOURCE_PREFIX
from crackseg.studies.jobs import Job
from crackseg.training.data_record import require_recorded_data
from crackseg.training.experiment import Experiment


def _has_changed_data(experiment: Experiment) -> bool:
    """Return whether a finished run's dataset has changed. The default dataset may be absent."""
    run, data = experiment.run_directory, experiment.datamodule
    try:
        data.parts()  # sets is_public from the files' fingerprint, and decodes no public image
    except InputError:
        if experiment.resolved["data"]["init_args"].get("root"):
            raise
        return False
    if data.is_public and read_record(run.results)["training"]["public"]:
        return False
    data.setup("fit")
    try:
        require_recorded_data(run, data)
    except InputError:
        return True
    return False


@contextmanager
def _emulate_process(job: Job) -> Iterator[None]:
    """Provide the import path of the job's process, and hide the messages that belong to it."""
    previous_path, previous_level = sys.path, logging.root.manager.disable
    sys.path = [*sys.path, str(Path.cwd()), *job.import_directories]
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        sys.path = previous_path
        logging.disable(previous_level)


def validate_job(job: Job, study_path: Path) -> None:
    """Raise InputError unless the settings of each command of `job` are valid."""
    fit = job.commands[0]
    for command in job.commands:
        # A test's own config is that of the run, which need not exist yet.
        overrides = fit.overrides + ([] if command is fit else command.overrides)
        try:
            with _emulate_process(job):
                Experiment(fit.configs, overrides)
        except InputError as error:
            subject = "" if command is fit else "a row's test of "
            error.add_note(f'These are the settings of {subject}"{job.title}" in {study_path}.')
            raise


def find_conflicts(job: Job) -> list[str]:
    """Describe how the existing run of `job` differs from the job's settings."""
    with _emulate_process(job):
        return _compare_with_run(Experiment(job.commands[0].configs, job.commands[0].overrides))


def _compare_with_run(experiment: Experiment) -> list[str]:
    run = experiment.run_directory
    if differences := run.find_config_differences(experiment.resolved, experiment.fill_defaults):
        return differences
    if not run.results.exists():
        return []
    recorded = read_record(run.results).get("settings", {})
    differences = [
        f"the code of {key.removeprefix(SOURCE_PREFIX)} has changed"
        for key, digest in experiment.source_digests.items()
        if recorded.get(key, digest) != digest
    ]
    return differences + ["the dataset has other images or labels"] * _has_changed_data(experiment)
