"""experiments/results: the results.json of each published run, named after its experiment."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from crackseg.config.catalog import find_studies, load_studies
from crackseg.config.resolver import EXPERIMENTS_DIRECTORY, find_config, load_layers
from crackseg.errors import format_truncated_list, require
from crackseg.io.files import write_text
from crackseg.runs import Run, RunDirectory, RunRecord, read_record
from crackseg.runs.settings import Settings, extract_legacy_settings, flatten_config
from crackseg.studies.grouping import get_declared_run_net
from tools.publishing import ROOT

RECORDS_DIRECTORY = ROOT / "experiments/results"
PUBLISHED_BUDGETS = ("paper", "full", "gpu", "hour", "cpu")
STANDALONE_EXPERIMENTS = ("hairline_general", "resunet34_usual")  # published, but in no study


def get_file_name(run: Run) -> str:
    record = run.record
    scratch = "scratch" if record["pretrained"] is False else None
    parts = record["experiment"], scratch, record["budget"], f"seed{record['seed']}", run.saved_test
    return "-".join(filter(None, parts)) + ".json"


def get_group_name(run: Run) -> str:
    """Return the name that the seeds of one configuration share, such as "sead_deepcrack-cpu"."""
    return re.sub(r"-seed\d+|\.json$", "", get_file_name(run))


def get_training_key(run: Run) -> tuple[object, ...]:
    """Return a key that is equal for a run and all of its saved tests."""
    record = run.record
    return record["experiment"], record["pretrained"], record["budget"], record["seed"]


@cache
def _infer_legacy_settings(experiment: str, budget: str) -> Settings:
    """Infer the settings of a record that lacks them from its experiment and budget."""
    declared: Settings = {}
    files = [find_config(name, EXPERIMENTS_DIRECTORY) for name in (experiment, budget)]
    for _, layer in load_layers(files):
        declared |= flatten_config(layer)
    return extract_legacy_settings(declared, is_public=True)


def load_records(directory: Path = RECORDS_DIRECTORY) -> list[Run]:
    """Return the published runs. They have no files other than their record."""
    runs = []
    for path in sorted(directory.glob("*.json")):
        record = read_record(path)
        saved_test = re.sub(r"^.+?-seed\d+-?", "", path.stem) or None
        settings = record.get("settings") or _infer_legacy_settings(
            record["experiment"], record["budget"]
        )
        runs.append(Run(RunDirectory(path), record, saved_test, settings))
    return runs


def _is_publishable(run: Run) -> bool:
    experiment = run.record["experiment"]
    is_known = bool(find_studies(experiment)) or experiment in STANDALONE_EXPERIMENTS
    return is_known and run.is_public and not run.fold and run.record["budget"] in PUBLISHED_BUDGETS


def _validate_run(run: Run, others: Iterable[Run]) -> None:
    """Check what the file name implies: the experiment's net, and one configuration per group."""
    specs = (spec for specs in load_studies().values() for spec in specs)
    has_overrides = any(
        spec.get_run_name(row) == run.record["experiment"] != row.experiment
        for spec in specs
        for row in spec.rows
    )
    declared_net = {} if has_overrides else get_declared_run_net(run)
    require(
        all(
            run.net.get(key) == value for key, value in declared_net.items() if key != "pretrained"
        ),
        f"{run.directory.path} has another net than its experiment. Move it out of RUNS.",
    )
    for other in others:
        require(
            get_group_name(other) != get_group_name(run)
            or (other.conditions, other.settings) == (run.conditions, run.settings),
            f"{run.directory.path} has other settings than {other.directory.path}, yet would be "
            "published as a seed of the same run. Remove one of them.",
        )


def _format_record(record: RunRecord) -> str:
    """Return indented JSON, with each list of numbers on one line."""
    text = json.dumps(record, indent=1)
    return (
        re.sub(r"\[\n[-+e\d.,\s]+\]", lambda match: json.dumps(json.loads(match[0])), text) + "\n"
    )


def publish_records(runs: Iterable[Run], directory: Path = RECORDS_DIRECTORY) -> list[Path]:
    """Write the records of the publishable `runs`, and return the files that have changed."""
    runs = list(filter(_is_publishable, runs))
    name_counts = Counter(map(get_file_name, runs))
    duplicates = [run.directory.path for run in runs if name_counts[get_file_name(run)] > 1]
    require(
        not duplicates,
        f"{format_truncated_list(duplicates)} would share a record. Keep one of each run in RUNS.",
    )
    published = load_records(directory)
    for run in runs:
        _validate_run(run, [*published, *runs])
    texts = {directory / get_file_name(run): _format_record(run.record) for run in runs}
    changed = [p for p, text in texts.items() if not p.exists() or p.read_text("utf-8") != text]
    for path in changed:
        write_text(path, texts[path])
    return changed
