"""The batched summary agrees with NumPy's statistics of each group."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crackseg.measure.width_summary import summarize_widths
from crackseg.measure.widths import PHOTO, TOO_FAINT, WidthSamples


@given(st.integers(0, 999), st.integers(0, 60))
def test_summaries_match_numpy(seed, count):
    rng = np.random.default_rng(seed)
    values, weights = rng.uniform(1, 9, (2, count))
    groups, is_resolved = rng.integers(6, size=count), rng.random(count) < 0.7
    widths, statuses = np.where(is_resolved, [values, [PHOTO] * count], [[np.nan], [TOO_FAINT]])
    samples = WidthSamples(widths, np.fmax(0, widths - 1), values + 2, statuses.astype(int))
    summaries = summarize_widths(samples, weights, groups, 6)
    for group, summary in enumerate(zip(*summaries, strict=True)):
        mean, p95, maximum, widest_index, status = summary
        if not (rows := (groups == group) & is_resolved).any():
            assert np.isnan([*mean, *p95, *maximum[:2]]).all()
            assert (widest_index, status) == (-1, TOO_FAINT)
            continue
        expected = np.quantile(widths[rows], 0.95, weights=weights[rows], method="inverted_cdf")
        assert p95 == pytest.approx(expected + np.array([0, -1, 2]))
        assert mean[0] == pytest.approx(np.average(widths[rows], weights=weights[rows]))
        assert maximum[0] == widths[widest_index] == widths[rows].max()
        assert maximum[2] == values[groups == group].max() + 2
        assert status == PHOTO
