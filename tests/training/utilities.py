"""Utilities that the training tests share."""

import csv
import os
from unittest import mock

import numpy as np
import pytest
import torch
import yaml

from crackseg.metrics.image_counts import read_image_counts
from tests.helpers import TINY_RUN_ARGUMENTS, read_results, read_weights, run_cli

# A net without BatchNorm, which is the fastest to train.
FAST = [*TINY_RUN_ARGUMENTS, "--model.net=tests.helpers.CustomNet"]


def read_metrics(directory):
    with (directory / "metrics.csv").open() as file:
        return list(csv.DictReader(file))


def resolve_config(*arguments):
    result = run_cli("fit", *arguments, "--print_config")
    assert result.exit_code == 0, result.stderr
    return yaml.safe_load(result.stdout)


def run_until_signal(schedule, *arguments):
    """Run `fit`, whose arguments must add SignalSender, until SIGTERM at `schedule`."""
    with mock.patch.dict(os.environ, TEST_SIGNAL=f"SIGTERM {schedule}"):
        result = run_cli("fit", *arguments)
    assert result.exit_code == 143, result.stderr
    return result


def assert_equal_weights(actual, expected):
    torch.testing.assert_close(actual, expected, atol=0, rtol=0)


def assert_equal_runs(first, second):
    histories = [[row | {"seconds": ""} for row in read_metrics(run)] for run in (first, second)]
    assert histories[0] == histories[1]
    assert read_results(first)["scores"] == read_results(second)["scores"]
    assert (first / "counts.csv").read_text() == (second / "counts.csv").read_text()
    assert_equal_weights(read_weights(first), read_weights(second))


def assert_counts_reproduce(directory, scores, unit="image"):
    table = read_image_counts(directory / "counts.csv", unit)
    assert len(table.names) == scores["images"]
    actual = table.compute_scores(np.ones((1, len(table.names))))
    for key in actual.keys() & scores.keys():
        assert actual[key] == pytest.approx([scores[key]]), key
