"""Grouping runs into tables and rows.

Runs share a row, as seeds and folds, if their net, `conditions` and `settings` are equal. They
share a paper's table if their `conditions` are equal, except for `pretrained_rate`. The rows of a
user's table may differ in those by design, so its caption and labels name the differences instead.
"""

import json
import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from crackseg.config.catalog import (
    OWN_RECIPE_BUDGET,
    fill_image_size,
    get_declared_net,
    load_studies,
)
from crackseg.config.study_file import RowSpec, TableSpec
from crackseg.runs import Run
from crackseg.runs.discovery import TEST_DATA_KEYS
from crackseg.runs.source_code import SOURCE_PREFIX
from crackseg.studies.columns import COLUMNS, STANDARD_COLUMNS, get_column
from crackseg.studies.tables import Cell, ResultRow, ResultTable

# A row whose runs differ from the table's first in one of these conditions says so in its label.
LABELED_KEYS = (*TEST_DATA_KEYS, "test flips", "test scales")
CONSTANT_COLUMNS = ("parameters", "gflops")  # equal for all runs of a row

type RowRuns = list[tuple[RowSpec, list[Run]]]


def get_declared_run_net(run: Run) -> dict[str, Any]:
    """Return the net that the run's bundled experiment declares, in the form of `Run.net`."""
    declared = get_declared_net(run.record["experiment"])
    return fill_image_size(declared, run.record["training"]["crop_size"])


def _select_shared_conditions(run: Run) -> dict[str, Any]:
    """Return the conditions that are equal in a paper's table. An encoder may need its own rate."""
    return {key: value for key, value in run.conditions.items() if key != "pretrained_rate"}


def _group_runs(runs: Iterable[Run], get_key: Callable[[Run], Any]) -> list[list[Run]]:
    groups: dict[str, list[Run]] = {}
    for run in runs:
        groups.setdefault(json.dumps(get_key(run), sort_keys=True), []).append(run)
    return list(groups.values())


def _format_value(value: Any) -> str:
    """Format a config value as compact JSON, with a class as `Name(argument=value)`."""
    if isinstance(value, list):
        return f"[{', '.join(map(_format_value, value))}]"
    if isinstance(value, dict) and "class_path" in value:
        items = value.get("init_args", {}).items()
        arguments = (f"{key}={_format_value(item)}" for key, item in items if item is not None)
        return f"{value['class_path'].rpartition('.')[2]}({', '.join(arguments)})"
    return json.dumps(value, ensure_ascii=False).replace('"', "")


def _describe_differences(values: dict[str, Any], others: Sequence[dict[str, Any]]) -> list[str]:
    """Return "key=value" for each item of `values` that one of `others` does not have."""
    return [
        f"{key}={_format_value(value)}"
        for key, value in values.items()
        if any(other.get(key) != value for other in others)
    ]


def _describe_variant(run: Run, siblings: Sequence[Run], table_runs: Sequence[Run]) -> list[str]:
    """Describe how `run` differs from its row's other runs, and from the table's test protocol."""
    protocol = {key: run.conditions.get(key) for key in LABELED_KEYS}
    return [
        *(["from scratch"] if run.record["pretrained"] is False else []),
        *_describe_differences(run.net, [other.net for other in siblings]),
        *_describe_differences(run.conditions, [other.conditions for other in siblings]),
        *_describe_differences(run.settings, [other.settings for other in siblings]),
        *_describe_differences(protocol, [table_runs[0].conditions]),
    ]


def _describe_paper_deviations(run: Run, table_runs: Sequence[Run]) -> list[str]:
    """Describe how `run` differs from its bundled experiment and from its recipe's other runs."""
    conditions, class_key = _select_shared_conditions(run), "model.class_path"
    peers = [other for other in table_runs if _select_shared_conditions(other) == conditions]
    settings = [
        p.settings for p in peers if p.settings.get(class_key) == run.settings.get(class_key)
    ]
    # An experiment need not declare every argument of its net.
    declared_net = run.net | get_declared_run_net(run)
    return [
        *_describe_differences(run.net, [declared_net]),
        *_describe_differences(run.conditions, [peers[0].conditions]),
        *_describe_differences(run.settings, settings),
    ]


def _describe_distinction(run: Run, first: Run) -> str:
    """Describe how the recipe of `run` differs from that of the table's `first` run."""
    is_same_class = run.net["class_path"] == first.net["class_path"]
    values, first_values = (
        (one.net if is_same_class else {}) | one.conditions | one.settings for one in (run, first)
    )
    # A class that only one of the runs has is named by another key.
    omitted = {key for key in values.keys() ^ first_values.keys() if key.startswith(SOURCE_PREFIX)}
    values |= dict.fromkeys(sorted(first_values.keys() - values.keys()), "default")
    recipe = {key: value for key, value in values.items() if key not in (*omitted, *LABELED_KEYS)}
    return ", ".join(_describe_differences(recipe, [first_values]))


def _compute_cells(spec: TableSpec, row: RowSpec, runs: Sequence[Run]) -> dict[str, Cell]:
    cells, paper = {}, dict(zip(spec.columns, row.paper, strict=False))
    for key in spec.columns:
        values = [v for run in runs if (v := get_column(key).get_value(run.record)) is not None]
        # A mean over some of the runs, as with those of an older release, would mislead.
        values = values if len(values) == len(runs) else []
        cells[key] = Cell(
            statistics.mean(values) if values else None,
            statistics.stdev(values) if len(values) > 1 and key not in CONSTANT_COLUMNS else None,
            paper.get(key),
        )
    return cells


def _select_replicates(variant: Sequence[Run]) -> tuple[list[Run], list[str]]:
    """Return one run per seed and fold, and notes on those that are repeated or missing."""
    # A repeated seed would understate the standard deviation.
    runs = [group[0] for group in _group_runs(variant, lambda run: [run.record["seed"], run.fold])]
    notes = ["a repeated seed counted once"] if len(runs) < len(variant) else []
    expected_count = len({run.record["seed"] for run in runs}) * runs[0].conditions.get("folds", 1)
    notes += [f"only {len(runs)} of {expected_count} folds"] if len(runs) < expected_count else []
    return runs, notes


def _build_rows(spec: TableSpec, row_runs: RowRuns, is_paper_table: bool) -> Iterator[ResultRow]:
    """Yield one row for each distinct configuration among the runs of each row."""
    table_runs = [run for _, runs in row_runs for run in runs]
    for row, siblings in row_runs:
        if not siblings:
            yield ResultRow(row, row.label, [], _compute_cells(spec, row, []))
        for variant in _group_runs(
            siblings, lambda run: [run.net, run.record["pretrained"], run.conditions, run.settings]
        ):
            runs, replicate_notes = _select_replicates(variant)
            notes = _describe_variant(runs[0], siblings, table_runs)
            notes += _describe_paper_deviations(runs[0], table_runs) if is_paper_table else []
            label = ", ".join(dict.fromkeys([row.label, *notes, *replicate_notes]))
            distinction = "" if is_paper_table else _describe_distinction(runs[0], table_runs[0])
            yield ResultRow(row, label, runs, _compute_cells(spec, row, runs), distinction)


def _build_spec_tables(
    spec: TableSpec, row_runs: RowRuns, is_paper_table: bool = False
) -> Iterator[ResultTable]:
    """Yield a table for each group of comparable runs.

    An own-recipe run joins each group with its data and test protocol.
    """

    def get_key(run: Run) -> dict[str, Any]:
        if is_paper_table:
            return _select_shared_conditions(run)
        keys = "budget", "folds", "fold split"
        return {key: run.conditions[key] for key in keys if key in run.conditions}

    shared_runs, own_recipe_runs = (
        [run for row, runs in row_runs if row.own_recipe == is_own for run in runs]
        for is_own in (False, True)
    )
    groups = _group_runs(shared_runs, get_key)
    for group in groups:
        matches = [r for r in own_recipe_runs if r.data_conditions == group[0].data_conditions]
        same_budget, own_budget = (
            [run for run in matches if run.record["budget"] == budget]
            for budget in (group[0].record["budget"], OWN_RECIPE_BUDGET)
        )
        group += same_budget or own_budget
    unmatched = (run for run in own_recipe_runs if not any(run in group for group in groups))
    groups += _group_runs(unmatched, get_key)
    all_keys = [get_key(group[0]) for group in groups]
    for group in groups or [[]]:
        selected = [(row, [run for run in runs if run in group]) for row, runs in row_runs]
        key = get_key(group[0]) if group else {}
        others = [other for other in all_keys if other["budget"] == key["budget"]]
        rows = list(_build_rows(spec, selected, is_paper_table))
        yield ResultTable(spec, rows, ", ".join(_describe_differences(key, others)))


def build_tables(
    specs: Iterable[TableSpec], runs: Sequence[Run], is_bundled: bool = True
) -> list[ResultTable]:
    """Return one table for each spec and each group of comparable runs, or an empty one."""
    runs_by_name: dict[tuple[str, str | None], list[Run]] = {}
    for run in runs:
        runs_by_name.setdefault((run.record["experiment"], run.saved_test), []).append(run)
    tables: list[ResultTable] = []
    for spec in specs:
        row_runs = [
            (row, runs_by_name.get((spec.get_run_name(row), spec.get_test_name(row)), []))
            for row in spec.rows
        ]
        has_overrides = spec.overrides or any(r.overrides or r.test_overrides for r in spec.rows)
        tables += _build_spec_tables(spec, row_runs, is_bundled and not has_overrides)
    return tables


def build_all_tables(
    runs: Sequence[Run], user_specs: Sequence[TableSpec] = ()
) -> list[ResultTable]:
    """Return the tables with runs: of `user_specs`, of the bundled studies, and of the rest."""
    tables = build_tables(user_specs, runs, is_bundled=False)
    tables += build_tables((spec for specs in load_studies().values() for spec in specs), runs)
    listed = {run for table in tables for run in table.runs}
    for group in _group_runs((r for r in runs if r not in listed), lambda run: run.conditions):
        record = group[0].record
        row_runs = [
            (RowSpec(name := experiment_runs[0].record["experiment"], name), experiment_runs)
            for experiment_runs in _group_runs(group, lambda run: run.record["experiment"])
        ]
        spec = TableSpec(
            name="other",
            title=f"Other runs on {record['protocol']['data']}",
            columns=[key for key in STANDARD_COLUMNS if COLUMNS[key].get_value(record) is not None],
            rows=[row for row, _ in row_runs],
        )
        tables += _build_spec_tables(spec, row_runs)
    return [table for table in tables if table.runs]
