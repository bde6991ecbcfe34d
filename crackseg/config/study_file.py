"""The format of a study file. docs/studies.md describes its keys."""

import json
import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError, with_config

from crackseg.config.resolver import Config, read_yaml
from crackseg.errors import InputError, describe_validation_error, require
from crackseg.io.files import hash_bytes

_VALIDATION = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)


def _name_overrides(*layers: Config) -> list[str]:
    """Return the parts of a file name that identifies `layers`: one of their keys, and a digest."""
    if not (layers := tuple(filter(None, layers))):
        return []
    text = json.dumps(layers, sort_keys=True, default=str)
    return [*re.findall(r"\w+", min(layers[-1]))[-1:], hash_bytes(text.encode())[:8]]


@dataclass(frozen=True)
class CropTest:
    """An additional test of a finished run, under the fusion paper's five-crop protocol."""

    data: str | None  # a datamodule's class name, or None for the run's own
    brightness: float = 1.0

    @property
    def name(self) -> str:
        return f"{self.data.lower()}-x{self.brightness:g}" if self.data else "crops"


@dataclass(frozen=True)
class RowSpec:
    label: str
    experiment: str  # a config file, relative to the study file, or the name of a bundled one
    paper: list[float | None] = field(default_factory=list)  # the paper's values, in column order
    overrides: Config = field(default_factory=dict)
    own_recipe: bool = False  # shares the table's data and test protocol, but not its recipe
    test: CropTest | None = None  # replaces the run's own test
    test_overrides: Config = field(default_factory=dict)  # so does a test with these settings


def _expand_row(row: Any) -> Any:
    """Convert the short form [label, experiment, paper] to a mapping."""
    keys = "label", "experiment", "paper"
    is_short_form = isinstance(row, list) and len(row) <= len(keys)
    return dict(zip(keys, row, strict=False)) if is_short_form else row


@dataclass(frozen=True)
class TableSpec:
    name: str
    rows: Annotated[list[Annotated[RowSpec, BeforeValidator(_expand_row)]], Field(min_length=1)]
    title: str = ""
    columns: list[str] = field(default_factory=lambda: ["precision", "recall", "f1", "iou"])
    note: str = ""
    decimals: Annotated[int, Field(ge=0, le=12)] = 3
    overrides: Config = field(default_factory=dict)  # for every row, before its own
    test: CropTest | None = None  # for every row that has none
    reference: str | None = None  # the label of the row that the intervals refer to
    intervals: list[str] | None = None  # the columns whose intervals are shown

    def get_run_name(self, row: RowSpec) -> str:
        """Return the `experiment` in the records of `row`. It does not depend on the label."""
        stem = re.sub(r"\.(ya?ml|json)$", "", Path(row.experiment).name)
        return "-".join([stem, *_name_overrides(self.overrides, row.overrides)])

    def get_test_name(self, row: RowSpec) -> str | None:
        """Return the name of the saved test that `row` shows, or None for the run's own test."""
        test = row.test or self.test
        parts = [test.name] if test else []
        return "-".join([*parts, *_name_overrides(row.test_overrides)]) or None


@with_config(_VALIDATION)
@dataclass(frozen=True)
class _StudyFile:
    tables: Annotated[list[TableSpec], Field(min_length=1)]


def _validate_table(table: TableSpec, path: Path) -> None:
    location, labels = f"Table {table.name} of {path}", [row.label for row in table.rows]
    for kind, names in (("label", labels), ("column", table.columns)):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        require(not repeated, f"{location} repeats the {kind} {', '.join(repeated)}. Change one.")
    require(
        table.reference in (None, *labels),
        f"{location} has reference={table.reference!r}. Expected one of {', '.join(labels)}.",
    )
    require(
        set(table.intervals or ()) <= set(table.columns),
        f"{location} has intervals={table.intervals}. Expected a subset of its columns.",
    )
    for row in table.rows:
        require(
            len(row.paper) <= len(table.columns),
            f"{location} has more paper values than columns in row {row.label}. Remove some.",
        )


def read_study_file(path: Path) -> list[TableSpec]:
    """Return the tables of a study file. The files that it names are not opened."""
    try:
        tables = TypeAdapter(_StudyFile).validate_python(read_yaml(path)).tables
    except ValidationError as error:
        raise InputError(
            f"{path} is not a valid study ({describe_validation_error(error)}). "
            "`crackseg study --help` shows the format."
        ) from error
    names = [table.name for table in tables]
    require(len(set(names)) == len(names), f"{path} has two tables of one name. Rename one.")
    for table in tables:
        _validate_table(table, path)
    return tables
