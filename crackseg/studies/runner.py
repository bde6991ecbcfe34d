"""Running a study: planning its jobs, checking existing runs, and building its tables."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from crackseg.config.catalog import OWN_RECIPE_BUDGET, Study, list_budgets, load_study
from crackseg.errors import format_count, format_truncated_list, require
from crackseg.runs import find_runs
from crackseg.studies.columns import get_column
from crackseg.studies.grouping import build_tables
from crackseg.studies.jobs import Job
from crackseg.studies.launchers import ClusterLauncher, LocalLauncher, count_gpus
from crackseg.studies.planning import plan_jobs
from crackseg.studies.scheduler import Scheduler
from crackseg.studies.tables import ResultTable

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class StudyResult:
    tables: list[ResultTable]
    directories: list[Path]  # of all runs and saved tests
    failed_directories: list[Path]


def _choose_budget(study: Study, cluster: ClusterLauncher | None) -> str:
    if not study.is_bundled:
        return OWN_RECIPE_BUDGET  # any other would replace settings of the user's experiments
    has_gpu = cluster.has_gpu if cluster else count_gpus() > 0
    budget = "paper" if has_gpu else "cpu"
    logger.info("%s CUDA GPU is available, so the budget is %s.", "A" if has_gpu else "No", budget)
    return budget


def _validate_pending_jobs(jobs: Sequence[Job], study: Study) -> None:
    """Raise InputError for an invalid setting. One job stands for all seeds and folds."""
    from crackseg.studies.validation import validate_job  # imports torch

    pending = {job.run.path.parent: job for job in jobs if job.list_pending_commands()}
    for job in pending.values():
        validate_job(job, study.path)


def _require_no_conflicts(jobs: Sequence[Job]) -> None:
    """Raise InputError if the existing run of a job has other settings, code or data."""
    if not jobs:
        return
    from crackseg.studies.validation import find_conflicts  # imports torch

    conflicts = [
        f"{job.run.path}: {format_truncated_list(differences, '; ')}"
        for job in jobs
        if (differences := find_conflicts(job))
    ]
    require(
        not conflicts,
        "\n  ".join(["These runs were made with other settings, code or data:", *conflicts])
        + "\nUndo the change, pass another --runs (RUNS= with make), or delete those runs.",
    )


def run_study(
    study: str | Path,
    budget: str | None = None,
    seeds: Sequence[int] = (0,),
    runs_directory: Path | str = "runs",
    only: Sequence[str] = (),
    from_scratch: Sequence[str] = (),
    configs: Sequence[str] = (),
    overrides: Sequence[str] = (),
    folds: int | None = None,
    jobs: int | None = None,
    submitit: Mapping[str, Any] | None = None,
) -> StudyResult:
    """Train and test a study's experiments. Finished runs are skipped and interrupted ones resumed.

    A run that fails does not stop the others. The result lists it in `failed_directories`.

    Args:
        study: A study file, or the name of a bundled study, such as "ablations".
        budget: The name of a budget. By default "full" for a study file, which keeps each
            experiment's settings. For a bundled study "paper" with a CUDA GPU, and otherwise "cpu".
        seeds: Each experiment runs once per seed.
        runs_directory: Runs are stored under it, in BUDGET/EXPERIMENT/seedN.
        only: Row labels, experiments or prefixes of their names, such as "unet". By default all.
        from_scratch: Experiments or prefixes to train without pretrained weights, or ["all"].
        configs: Config files that apply on top of each experiment and the budget.
        overrides: Options for every run, such as "--trainer.devices=4". A row's overrides win.
        folds: Run each experiment and seed on this many folds of the source images.
        jobs: The number of concurrent runs. By default 1, or all on a cluster.
        submitit: Submit one job per run. The key `cluster` is "slurm" (default) or "local", and the
            others are arguments of `submitit.AutoExecutor.update_parameters`.

    Raises:
        InputError: If a study file has an invalid setting, or an existing run has other settings,
            code or data. Nothing is run then.
    """
    for name, value, minimum in (("folds", folds, 2), ("jobs", jobs, 1)):
        require(value is None or value >= minimum, f"Expected --{name} >= {minimum}, got {value}.")
    definition = load_study(study)
    for key in (key for table in definition.tables for key in table.columns):
        get_column(key)
    cluster = None
    if submitit is not None:
        cluster = ClusterLauncher(submitit, Path(runs_directory, "submitit"), jobs)
    budget = budget or _choose_budget(definition, cluster)
    budgets = list_budgets()
    require(budget in budgets, f"Expected budget in {', '.join(budgets)}, got {budget!r}.")
    root = Path(runs_directory, budget)
    planned = plan_jobs(
        definition, budget, root, seeds, folds, only, from_scratch, configs, overrides
    )
    if not definition.is_bundled:
        _validate_pending_jobs(planned, definition)
    existing = [job for job in planned if job.run.config.exists() or job.run.results.exists()]
    _require_no_conflicts(existing)
    definition.save_copy(root)

    pending_count = sum(bool(job.list_pending_commands()) for job in planned)
    logger.info(
        f"Study {definition.name} at the {budget} budget: {format_count(len(planned), 'run')}, "
        f"{len(planned) - pending_count} finished."
    )
    scheduler = Scheduler(planned, cluster or LocalLauncher(min(jobs or 1, pending_count)))
    scheduler.run()
    _require_no_conflicts([j for j in scheduler.externally_finished_jobs if j not in existing])
    return StudyResult(
        build_tables(definition.tables, find_runs(root), definition.is_bundled),
        [command.directory.path for job in planned for command in job.commands],
        [command.directory.path for job in planned for command in job.list_pending_commands()],
    )
