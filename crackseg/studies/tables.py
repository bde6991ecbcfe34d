"""A table of results: its cells, its paired differences and its caption."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cache, cached_property
from itertools import product
from typing import NamedTuple

from crackseg.config.study_file import RowSpec, TableSpec
from crackseg.runs import Run
from crackseg.studies.bootstrap import CONFIDENCE, compute_interval, resample_scores
from crackseg.studies.columns import COLUMNS

NOT_RUN = "not run"
PAPER_NOTE = "Values in parentheses are the paper's."


class Cell(NamedTuple):
    mean: float | None
    std: float | None  # the sample standard deviation over seeds and folds
    paper: float | None


class Difference(NamedTuple):
    """A row's mean minus the reference row's, with its paired bootstrap interval."""

    mean: float
    low: float
    high: float


class CellText(NamedTuple):
    value: str
    suffix: str = ""  # the standard deviation and the paper's value
    is_best: bool = False

    def __str__(self) -> str:
        return self.value + self.suffix


@dataclass(frozen=True, eq=False)
class ResultRow:
    spec: RowSpec
    label: str  # the spec's, with notes on how the runs deviate from it
    runs: list[Run]  # one per seed and fold
    cells: dict[str, Cell]  # by key of COLUMNS
    distinction: str = ""  # the settings in which it differs from the table's first row

    @property
    def seed_count(self) -> int:
        return len({run.record["seed"] for run in self.runs})


def _format_range(values: Iterable[int]) -> str:
    distinct = sorted(set(values))
    return f"{distinct[0]:,}" + f" to {distinct[-1]:,}" * (len(distinct) > 1)


def _format_schedule(runs: Sequence[Run]) -> str:
    training = runs[0].record["training"]
    steps = _format_range(run.record["training"]["steps"] for run in runs) + " steps"
    if stopped := [run for run in runs if run.record["training"]["steps"] < run.planned_steps]:
        steps += f" (stopped early; planned: {_format_range(r.planned_steps for r in stopped)})"
    return f"{steps}, batch {training['batch_size']} at {training['crop_size']} px"


def _describe_protocol(runs: Sequence[Run]) -> Iterator[str]:
    """Describe the training and the test of `runs`, whose conditions are equal."""
    conditions = runs[0].conditions
    train_count = _format_range(run.record["training"]["images"]["train"] for run in runs)
    test_count = _format_range(run.record["scores"]["images"] for run in runs)
    test_set = [f"{test_count} {conditions['test scored']}"]
    if (brightness := conditions["test brightness"]) != 1:
        test_set.append(f"brightness x{brightness:g}")
    if conditions.get("test flips"):
        test_set.append("with test-time flips")
    if scales := conditions.get("test scales"):
        test_set.append(f"with test-time scales {'/'.join(f'{scale:g}' for scale in scales)}")
    yield (
        f"Trained on {conditions['data']} ({train_count} images) for {_format_schedule(runs)}; "
        f"checkpoint: {conditions['checkpoint']}. Tested on {conditions['test data']} "
        f"({', '.join(test_set)}) at threshold {conditions['threshold']:g}."
    )
    if fold := runs[0].fold:
        yield (
            f"{fold['folds']}-fold cross-validation by source image, with each fold as the "
            f"{'test' if fold['split'] == 'test' else 'validation'} split."
        )
    if "crops" in runs[0].record["scores"]:
        crop_count = _format_range(run.record["scores"]["crops"]["images"] for run in runs)
        yield (
            f"Crop scores are means over {crop_count} crops that contain a crack; "
            "F1 is pooled over the whole images."
        )


def _format_number(value: float, format_spec: str) -> str:
    # Decimal avoids the exponent that "g" uses for small numbers.
    return f"{Decimal(format(value, format_spec)):f}"


@dataclass(frozen=True)
class ResultTable:
    spec: TableSpec
    rows: list[ResultRow]
    distinction: str = ""  # the conditions in which other tables of this spec and budget differ

    @property
    def runs(self) -> list[Run]:
        return [run for row in self.rows for run in row.runs]

    @property
    def budget(self) -> str:
        return self.runs[0].record["budget"] if self.runs else NOT_RUN

    @property
    def title(self) -> str:
        fold = self.runs[0].fold if self.runs else None
        details = f"{self.budget} budget" if self.runs else NOT_RUN
        details += f", {fold['folds']} folds" if fold else ""
        return f"{self.spec.title or self.spec.name} ({details})"

    @property
    def shared_recipe_rows(self) -> list[ResultRow]:
        """The rows with runs of the table's recipe, whose training curves are comparable."""
        rows = [row for row in self.rows if row.runs]
        return [row for row in rows if not row.spec.own_recipe] or rows[:1]

    @property
    def is_validation_only(self) -> bool:
        """Whether the table serves to choose settings, so that no test result may accompany it."""
        sections = {COLUMNS[key].path[0] for key in self.spec.columns if key != "gflops"}
        return "validation" in sections and "scores" not in sections

    @cached_property
    def reference(self) -> ResultRow | None:
        """The row that the spec names if it has per-image counts, else the first that has."""
        rows = [r for r in self.rows if r.runs and all(x.directory.counts.exists() for x in r.runs)]
        preferred = (row for row in rows if row.spec.label == self.spec.reference)
        return next(preferred, rows[0]) if len(rows) > 1 else None

    @cached_property
    def differences(self) -> dict[str, dict[ResultRow, Difference]]:
        """The differences from `reference` by column, for the rows that share its test images."""
        differences: dict[str, dict[ResultRow, Difference]] = {}
        if not (reference := self.reference):
            return differences
        resample = cache(lambda row, uses_crops: resample_scores(row.runs, uses_crops))
        for key, row in product(self.spec.columns, self.rows):
            mean, reference_mean = row.cells[key].mean, reference.cells[key].mean
            if row is reference or mean is None or reference_mean is None:
                continue
            path = COLUMNS[key].path
            first, second = (resample(one, "crops" in path) for one in (row, reference))
            if first and second and (interval := compute_interval(first, second, path)):
                differences.setdefault(key, {})[row] = Difference(mean - reference_mean, *interval)
        return differences

    @property
    def interval_columns(self) -> list[str]:
        """The columns whose differences are shown. By default F1, or the first that has any."""
        if self.spec.intervals is not None:
            return [key for key in self.spec.intervals if key in self.differences]
        return [key for key in ("crop_f1", "f1", *self.differences) if key in self.differences][:1]

    @property
    def caption(self) -> str:
        sentences = list(self._describe_method()) if self.runs else []
        if any(row.paper for row in self.spec.rows):
            sentences.append(PAPER_NOTE)
        if self.runs and any(r.cells["seconds"].paper for r in self.rows if "seconds" in r.cells):
            sentences.append("The paper's times are from a GPU.")
        return " ".join([*sentences, self.spec.note]).strip()

    def _describe_method(self) -> Iterator[str]:
        first_run = self.runs[0]
        yield from _describe_protocol(
            [r for r in self.runs if r.conditions == first_run.conditions]
        )
        for row in self.rows:
            if row.runs and row not in self.shared_recipe_rows:
                threshold = row.runs[0].conditions["threshold"]
                yield (
                    f"{row.label} has its own recipe and augmentation: "
                    f"{_format_schedule(row.runs)}, threshold {threshold:g}."
                )
            elif row.distinction:
                yield f"{row.label} has {row.distinction}."
        if self.distinction:
            yield f"Differs from other runs in {self.distinction}."
        yield f"Run on {'; '.join(sorted({run.hardware for run in self.runs}))}."
        if any(len(row.runs) > 1 for row in self.rows):
            yield f"± is the standard deviation over {'folds and ' * bool(first_run.fold)}seeds."
        if self.reference and self.interval_columns:
            yield (
                f"Differences are from {self.reference.label}, with a {CONFIDENCE:.0%} "
                "paired bootstrap interval over the source images of the test set."
            )

    def _format_column(self, key: str) -> list[CellText]:
        column, cells = COLUMNS[key], [row.cells[key] for row in self.rows]
        format_spec = column.format_spec or f".{self.spec.decimals}f"
        # Means that are equal after rounding are all the best.
        means = [None if c.mean is None else _format_number(c.mean, format_spec) for c in cells]
        values = [float(mean) for mean in means if mean]
        is_ranked = column.best and len(set(values)) > 1
        best = (max if column.best == "max" else min)(values) if is_ranked else None
        texts = []
        for mean, (_, std, paper) in zip(means, cells, strict=True):
            suffix = "" if std is None else f" ± {_format_number(std, format_spec)}"
            suffix += "" if paper is None else f" ({_format_number(paper, format_spec)})"
            texts.append(CellText(mean or "-", suffix, mean is not None and float(mean) == best))
        return texts

    def _format_differences(self, key: str) -> list[CellText]:
        number = f"{{:+z.{self.spec.decimals}f}}"
        texts = {
            row: f"{number} [{number}, {number}]".format(*difference)
            for row, difference in self.differences[key].items()
        }
        return [
            CellText("reference" if row is self.reference else texts.get(row, "-"))
            for row in self.rows
        ]

    def format_grid(self) -> list[tuple[CellText, ...]]:
        """Return the headings, followed by the cells of each row."""
        columns = {
            "Net": [CellText(row.label) for row in self.rows],
            "Seeds": [CellText(str(row.seed_count or NOT_RUN)) for row in self.rows],
        }
        for key in self.spec.columns:
            columns[COLUMNS[key].title] = self._format_column(key)
            if key in self.interval_columns:
                columns[f"{COLUMNS[key].title} difference"] = self._format_differences(key)
        return [tuple(map(CellText, columns)), *zip(*columns.values(), strict=True)]
