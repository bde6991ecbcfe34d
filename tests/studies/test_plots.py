from pathlib import Path

import numpy as np

from crackseg.metrics.counts import count_probabilities
from crackseg.metrics.scores import compute_scores
from crackseg.runs import Run, RunDirectory
from crackseg.studies.plots import compute_pr_curve
from tests.helpers import ROOT, read_results


def test_stored_and_new_curves_are_averaged_at_equal_thresholds():
    stored_record = read_results(ROOT / "tests/stored/run_v1")
    stored_curve = stored_record["scores"]["pr_curve"]
    # With uniform probabilities on an all-crack label, recall is 1 - threshold.
    probabilities = np.linspace(0, 1, 10_000).reshape(100, 100)
    scores = compute_scores(count_probabilities(probabilities, np.ones((100, 100), bool)), 0.5, 2)
    runs = [Run(RunDirectory(Path()), record) for record in (stored_record, {"scores": scores})]
    recall, _ = compute_pr_curve(runs)
    expected = (np.array(stored_curve["recall"]) + 1 - stored_curve["threshold"]) / 2
    np.testing.assert_allclose(recall[:250], expected[:250], atol=1e-3)
