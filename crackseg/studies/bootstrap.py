"""Paired bootstrap intervals over the source images of the test set.

The resamples of a test set are seeded by its image names, so all runs on it share them. Each fold
of a cross-validation over test sets is resampled separately.
"""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crackseg.io.files import hash_bytes
from crackseg.metrics.image_counts import read_image_counts
from crackseg.runs import Run

CONFIDENCE = 0.95
RESAMPLE_COUNT = 2000
BATCH_SIZE = 250  # resamples at once, which bounds the memory for a large test set

type ScorePath = tuple[str, ...]  # as `Column.path`


class Resamples(NamedTuple):
    test_sets: frozenset[str]  # digests; two rows are paired if these are equal
    scores: dict[ScorePath, NDArray[np.float64]]  # each of shape (RESAMPLE_COUNT,)


def _resample_run(run: Run, uses_crops: bool) -> Resamples | None:
    scores = run.record["scores"].get("crops") if uses_crops else run.record["scores"]
    if not scores or not run.directory.counts.exists():
        return None
    counts = read_image_counts(run.directory.counts, "crop" if uses_crops else "image")
    sources, source_indices = np.unique(counts.sources, return_inverse=True)
    if len(sources) < 2:
        return None
    # Private datasets can have equal file names, so the labels' pixel count is compared too.
    confusion = scores.get("pixels") or scores["confusion"]
    identity = [counts.names, counts.sources, confusion["tp"] + confusion["fn"]]
    digest = hash_bytes(json.dumps(identity).encode())
    rng = np.random.default_rng(int(digest, 16))
    batches = []
    for _ in range(RESAMPLE_COUNT // BATCH_SIZE):
        draws = rng.multinomial(len(sources), np.full(len(sources), 1 / len(sources)), BATCH_SIZE)
        batches.append(counts.compute_scores(draws[:, source_indices]))
    prefix = ("scores", "crops") if uses_crops else ("scores",)
    return Resamples(
        frozenset([digest]),
        {(*prefix, key): np.concatenate([batch[key] for batch in batches]) for key in batches[0]},
    )


def resample_scores(runs: Sequence[Run], uses_crops: bool) -> Resamples | None:
    """Return the mean scores of `runs` on each resample, or None unless all runs have counts."""
    test_sets: set[str] = set()
    scores: defaultdict[ScorePath, Any] = defaultdict(float)
    for run in runs:
        if not (resamples := _resample_run(run, uses_crops)):
            return None
        test_sets |= resamples.test_sets
        for path, values in resamples.scores.items():
            scores[path] += values / len(runs)
    return Resamples(frozenset(test_sets), dict(scores))


def compute_interval(
    resamples: Resamples, reference: Resamples, path: ScorePath
) -> tuple[float, float] | None:
    """Return the percentile interval of a score minus the reference's, if the two are paired."""
    if resamples.test_sets != reference.test_sets or path not in resamples.scores:
        return None
    differences = resamples.scores[path] - reference.scores[path]
    low, high = np.quantile(differences, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return float(low), float(high)
