"""The mean, 95th percentile and maximum of the width, for many segments or cracks at once."""

from typing import NamedTuple

import numpy as np

from crackseg.measure.geometry import Array
from crackseg.measure.widths import WIDTH_STATUSES, WidthSamples


class WidthSummaries(NamedTuple):
    """One row per group. A statistic has three columns: estimate, lower bound and upper bound.

    The statistics cover the resolved samples, and are NaN without any. The exception is the
    maximum's upper bound, which covers all samples and is inf if the image gives no bound.
    """

    mean: Array
    p95: Array
    maximum: Array
    widest_indices: Array  # of the sample with the maximum width, or -1
    statuses: Array  # that of the resolved samples if there are any, or else the most frequent


def _select_quantiles(
    values: Array, weights: Array, groups: Array, group_count: int, quantile: float
) -> Array:
    """Return the index of each group's weighted `quantile` of `values`, or -1 for an empty one."""
    order, counts = np.lexsort((values, groups)), np.bincount(groups, minlength=group_count)
    ends, cumulative = counts.cumsum(), np.append(0, weights[order].cumsum())
    starts = ends - counts
    targets = (1 - quantile) * cumulative[starts] + quantile * cumulative[ends]
    ranks = (np.searchsorted(cumulative, targets - 1e-6) - 1).clip(starts, ends - 1)
    indices: Array = np.append(order, -1)[ranks]
    indices[counts == 0] = -1
    return indices


def summarize_widths(
    samples: WidthSamples, weights: Array, group_indices: Array, group_count: int
) -> WidthSummaries:
    """Summarize `samples` by group, in their own unit.

    Errors along a crack are mostly systematic, so a statistic's bounds are that statistic of the
    samples' bounds. `measure_widths` has already removed outliers with a median filter.

    Args:
        samples: N samples, in any order.
        weights: The positive arc length that each sample represents, of shape (N,).
        group_indices: The segment or crack of each sample, in range(group_count), of shape (N,).
        group_count: The number of rows to return. A group may have no samples.
    """
    resolved = np.flatnonzero(~np.isnan(samples.widths))
    columns = np.array(samples[:3], float)[:, resolved]
    groups, resolved_weights = group_indices[resolved], weights[resolved]
    totals = np.bincount(groups, resolved_weights, group_count)
    with np.errstate(invalid="ignore"):
        means = [np.bincount(groups, resolved_weights * c, group_count) / totals for c in columns]
    p95 = [
        np.append(c, np.nan)[_select_quantiles(c, resolved_weights, groups, group_count, 0.95)]
        for c in columns
    ]
    maxima = np.full((3, group_count), np.nan)
    for maximum, column in zip(maxima, samples[:3], strict=True):
        np.fmax.at(maximum, group_indices, column)
    maxima[1, totals == 0] = np.nan

    ties = np.flatnonzero(samples.widths == maxima[0, group_indices])
    middles = _select_quantiles(ties, weights[ties], group_indices[ties], group_count, 0.5)
    status_weights = np.zeros((group_count, len(WIDTH_STATUSES)))
    np.add.at(status_weights, (group_indices, samples.statuses), weights)
    status_weights[groups, samples.statuses[resolved]] = np.inf
    return WidthSummaries(
        np.transpose(means),
        np.transpose(p95),
        maxima.T,
        np.append(ties, -1)[middles],
        status_weights.argmax(axis=1),
    )
