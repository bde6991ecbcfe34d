"""Significance tests of each paper's claim that its net has the highest F1 of a table."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from enum import StrEnum
from typing import NamedTuple

from scipy import stats

from crackseg.runs import Run
from crackseg.studies.columns import COLUMNS
from crackseg.studies.tables import ResultRow, ResultTable
from tools.publishing.records import get_training_key

CONFIDENCE = 0.95
MIN_DEGREES_OF_FREEDOM = 2  # two runs can agree by chance, making every difference significant


class Outcome(StrEnum):
    BETTER = "better"
    NOT_SIGNIFICANT = "not significant"
    WORSE = "worse"
    UNTESTED = "untested"


class PooledStd(NamedTuple):
    std: float  # of one run's score
    degrees_of_freedom: int

    def compute_min_difference(self, seed_count: int, other_seed_count: int) -> float:
        """Return the minimum significant difference of two means, by Student's two-sided t-test."""
        standard_error = self.std * math.sqrt(1 / seed_count + 1 / other_seed_count)
        return standard_error * float(stats.t.ppf((1 + CONFIDENCE) / 2, self.degrees_of_freedom))


class Comparison(NamedTuple):
    baseline: str
    outcome: Outcome
    difference: float | None = None  # the paper's net minus the baseline


def get_claim_column(table: ResultTable) -> str:
    return "crop_f1" if "crop_f1" in table.spec.columns else "f1"


def _pool_std(runs: Sequence[Run], column: str) -> PooledStd | None:
    scores_by_net = defaultdict(list)
    for run in runs:
        net = run.record["experiment"], run.record["pretrained"]
        scores_by_net[net].append(COLUMNS[column].get_value(run.record))
    samples = [scores for scores in scores_by_net.values() if len(scores) > 1]
    degrees_of_freedom = sum(len(scores) - 1 for scores in samples)
    if degrees_of_freedom < MIN_DEGREES_OF_FREEDOM:
        return None
    sum_of_squares = sum((len(scores) - 1) * statistics.variance(scores) for scores in samples)
    return PooledStd(math.sqrt(sum_of_squares / degrees_of_freedom), degrees_of_freedom)


def estimate_seed_std(table: ResultTable, runs: Sequence[Run]) -> PooledStd | None:
    """Pool the standard deviation over all nets with several seeds under the table's conditions.

    Seeds that fail on another dataset can score almost equally, so the in-domain standard deviation
    of the same runs is a lower bound.
    """
    comparable = [run for run in runs if table.runs and run.conditions == table.runs[0].conditions]
    transferred = {get_training_key(run) for run in comparable if run.saved_test}
    in_domain = [run for run in runs if not run.saved_test and get_training_key(run) in transferred]
    estimates = (_pool_std(group, get_claim_column(table)) for group in (comparable, in_domain))
    return max(filter(None, estimates), default=None)


def compare_with_baselines(table: ResultTable, seed_std: PooledStd | None) -> Iterator[Comparison]:
    """Compare the paper's net, the last row that the paper has, with each of its baselines."""
    column = get_claim_column(table)
    rows: dict[str, ResultRow] = {}
    for row in table.rows:
        is_preferred = row.spec.label not in rows or row.runs[0].record["pretrained"]
        if row.cells[column].paper is not None and is_preferred:
            rows[row.spec.label] = row
    *baselines, proposed = rows.values()
    for baseline in baselines:
        mean, baseline_mean = proposed.cells[column].mean, baseline.cells[column].mean
        difference = None if mean is None or baseline_mean is None else mean - baseline_mean
        if difference is None or not seed_std:
            outcome = Outcome.UNTESTED
        elif abs(difference) <= seed_std.compute_min_difference(
            len(proposed.runs), len(baseline.runs)
        ):
            outcome = Outcome.NOT_SIGNIFICANT
        else:
            outcome = Outcome.BETTER if difference > 0 else Outcome.WORSE
        yield Comparison(baseline.label, outcome, difference)
