"""Expanding a study into jobs."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, product
from pathlib import Path

from crackseg.config.catalog import (
    OWN_RECIPE_BUDGET,
    Study,
    get_declared_net,
    load_studies,
    read_declared_net,
)
from crackseg.config.resolver import (
    EXPERIMENTS_DIRECTORY,
    find_config,
    format_options,
    list_import_directories,
)
from crackseg.config.study_file import RowSpec, TableSpec
from crackseg.errors import require
from crackseg.runs import RunDirectory
from crackseg.studies.jobs import Command, Job

FIVE_CROP_OVERRIDE = '--data.five_crops={"size": 256}'
# These identify a run, so the study sets them.
RESERVED_KEYS = ("experiment", "budget", "seed_everything", "run_dir", "config", "extends")


@dataclass(frozen=True)
class _StudyExperiment:
    """An experiment file with overrides, and the rows that show its runs."""

    config: Path
    options: list[str]
    rows: list[tuple[TableSpec, RowSpec]]


def _require_no_reserved_keys(options: Sequence[str], source: object, *keys: str) -> None:
    for option in options:
        key = option.partition("=")[0].removeprefix("--").replace("init_args.", "")
        require(
            not option.startswith("--") or key not in (*RESERVED_KEYS, *keys),
            f"The study sets {key} for each run. Remove it from {source}.",
        )


def _resolve_experiments(study: Study) -> dict[str, _StudyExperiment]:
    experiments: dict[str, _StudyExperiment] = {}
    for table in study.tables:
        for row in table.rows:
            config, name = find_config(row.experiment, study.path.parent), table.get_run_name(row)
            options = format_options(table.overrides, study.path)
            options += format_options(row.overrides, study.path)
            _require_no_reserved_keys(options, f"the overrides of {row.label} in {study.path}")
            experiment = experiments.setdefault(name, _StudyExperiment(config, options, []))
            require(
                config.samefile(experiment.config),
                f"{experiment.config} and {config} would share the run {name}. Rename one file.",
            )
            experiment.rows.append((table, row))
    return experiments


def _match_experiments(
    names: Sequence[str], labels_by_experiment: Mapping[str, Sequence[str]], option: str
) -> set[str]:
    """Resolve each name as an experiment, a row's label, a prefix of experiments, or "all".

    One string may have several names, separated by commas or spaces outside of a label.
    """
    all_labels = list(dict.fromkeys(chain(*labels_by_experiment.values())))
    patterns = [rf"{re.escape(one)}(?![^\s,])" for one in sorted(all_labels, key=len, reverse=True)]
    label_hint = "a row's label, " if all_labels else ""
    selected: set[str] = set()
    for name in re.findall("|".join([*patterns, r"[^\s,]+"]), ",".join(names)):
        matches = [one for one, labels in labels_by_experiment.items() if name in (one, *labels)]
        prefixes = "" if name == "all" else (f"{name}_", f"{name}-")
        matches = matches or [one for one in labels_by_experiment if one.startswith(prefixes)]
        require(
            bool(matches),
            f"{option}={name} matches no experiment. Expected all, {label_hint}"
            f"or one of these or a prefix of it: {', '.join(labels_by_experiment)}.",
        )
        selected.update(matches)
    return selected


def _plan_tests(
    study: Study,
    experiment: _StudyExperiment,
    run: RunDirectory,
    configs: Sequence[str],
    overrides: Sequence[str],
) -> list[Command]:
    tests = {}
    for table, row in experiment.rows:
        if name := table.get_test_name(row):
            options = [*overrides, *experiment.options]
            if test := row.test or table.test:
                options = [FIVE_CROP_OVERRIDE, *options]
                options += [f"--data={test.data}", "--data.root=null"] if test.data else []
                options.append(f"--data.brightness={test.brightness}")
            test_options = format_options(row.test_overrides, study.path)
            _require_no_reserved_keys(test_options, f"the test of {row.label} in {study.path}")
            options += test_options
            directory = run.get_saved_test(name)
            tests[name] = Command("test", directory, [str(run.config), *configs], options)
    return list(tests.values())


def plan_jobs(
    study: Study,
    budget: str,
    root: Path,
    seeds: Sequence[int],
    folds: int | None,
    only: Sequence[str],
    from_scratch: Sequence[str],
    configs: Sequence[str],
    overrides: Sequence[str],
) -> list[Job]:
    """Return a job under `root` for each seed, fold and experiment. `run_study` has the details."""
    _require_no_reserved_keys(overrides, "the options", *(["data.fold"] if folds else []))
    require("--skip_test" not in overrides, "A study's tables need the test. Remove --skip_test.")
    experiments = _resolve_experiments(study)
    labels = {name: [row.label for _, row in one.rows] for name, one in experiments.items()}
    selected = _match_experiments(only, labels, "--only") or set(experiments)
    if budget == OWN_RECIPE_BUDGET and study.is_bundled:
        selected = {n for n in selected if any(row.own_recipe for _, row in experiments[n].rows)}
        require(
            bool(selected),
            f"--budget={budget} applies only to Hairline, which is not selected. Choose another.",
        )
    scratch_names = _select_from_scratch(from_scratch, experiments)
    budget_config = find_config(f"budgets/{budget}.yaml", EXPERIMENTS_DIRECTORY)
    jobs = []
    for seed, fold, name in product(dict.fromkeys(seeds), range(folds or 1), experiments):
        if name not in selected:
            continue
        experiment, is_from_scratch = experiments[name], name in scratch_names
        replicate = f"seed{seed}" + f"-fold{fold}of{folds}" * bool(folds)
        run = RunDirectory(root / f"{name}{'-scratch' * is_from_scratch}" / replicate)
        options = [f"--wandb.group={study.name}", *overrides, *experiment.options]
        options += ["--model.pretrained=false"] if is_from_scratch else []
        options += [f"--data.folds={folds}", f"--data.fold={fold}"] if folds else []
        options += [f"--experiment={name}", f"--seed_everything={seed}", f"--run_dir={run.path}"]
        fit = Command("fit", run, [str(experiment.config), str(budget_config), *configs], options)
        jobs.append(
            Job(
                title=f"{experiment.rows[0][1].label}, seed {seed}"
                + f", fold {fold}" * bool(folds),
                commands=[fit, *_plan_tests(study, experiment, run, configs, overrides)],
                import_directories=list_import_directories([study.path, experiment.config]),
            )
        )
    return jobs


def _select_from_scratch(
    names: Sequence[str], experiments: Mapping[str, _StudyExperiment]
) -> set[str]:
    # Reading every file also rejects an invalid one before any run starts.
    nets = {name: read_declared_net(one.config) for name, one in experiments.items()}
    if not names:
        return set()
    # One list of names serves all bundled studies.
    bundled = {
        table.get_run_name(row): get_declared_net(row.experiment)
        for tables in load_studies().values()
        for table in tables
        for row in table.rows
    }
    pretrained = sorted(name for name, net in (bundled | nets).items() if net.get("pretrained"))
    return _match_experiments(names, dict.fromkeys(pretrained, ()), "--from_scratch")
