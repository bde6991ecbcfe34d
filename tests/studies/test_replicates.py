"""Aggregating seeds and folds, and the paired bootstrap."""

import csv
import io
import re
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from crackseg.config.catalog import load_study
from crackseg.config.study_file import RowSpec, TableSpec
from crackseg.metrics.counts import count_probabilities
from crackseg.metrics.image_counts import NamedCounts, write_image_counts
from crackseg.runs import find_runs
from crackseg.studies import format_markdown, run_study
from crackseg.studies.grouping import build_all_tables, build_tables
from crackseg.studies.table_formats import format_csv, format_latex
from tests.helpers import TINY_RUN_ARGUMENTS, read_results, write_pairs

SOURCE_COUNT, CROP_COUNT = 30, 4
SPEC = TableSpec("t", [RowSpec("A", "sead_no_sa"), RowSpec("B", "sead_no_se")], columns=["f1"])


def compute_f1(counts):
    """`counts` holds tp and predicted + labeled along its last axis."""
    return 2 * counts[..., 0] / counts[..., 1]


@pytest.fixture
def add_counted_run(add_run):
    """Add a run whose errors are equal for the crops of a source. Return its counts by source."""

    def add(experiment, seed, error_rate, prefix="image"):
        difficulties = np.random.default_rng(0).random(SOURCE_COUNT)
        rng = np.random.default_rng([seed, int(100 * error_rate)])
        rows, sources, oracle = [], {}, []
        for source, difficulty in enumerate(difficulties):
            label = np.arange(144).reshape(12, 12) < 10 + 2 * source
            prediction = label ^ (rng.random(label.shape) < error_rate + 0.4 * difficulty)
            oracle.append([(label & prediction).sum(), label.sum() + prediction.sum()])
            counts = count_probabilities(prediction.astype(float), label)
            for crop in range(CROP_COUNT):
                rows.append(NamedCounts(f"{prefix}{source}-{crop}", counts))
                sources[rows[-1].name] = f"{prefix}{source}"
        directory = add_run(experiment, compute_f1(np.sum(oracle, 0)), seed=seed)
        write_image_counts(directory / "counts.csv", {"image": rows}, sources, {})
        return np.array(oracle)

    return add


def test_interval_matches_scipy_over_source_images(add_counted_run):
    first = np.array([add_counted_run("sead_no_sa", seed, 0.05) for seed in (0, 1)])
    second = np.array([add_counted_run("sead_no_se", 0, 0.1)])

    def compute_difference(indices, axis=-1):
        a, b = (compute_f1(runs[:, indices].sum(-2)).mean(0) for runs in (first, second))
        return b - a

    indices = np.arange(SOURCE_COUNT)
    expected = stats.bootstrap((indices,), compute_difference, method="percentile", rng=0)
    low, high = expected.confidence_interval
    tables = build_tables([SPEC], find_runs("runs"), is_bundled=False)
    reference, row = csv.DictReader(io.StringIO(format_csv(tables)))
    assert (reference["f1_difference"], row["reference"]) == ("", "A")
    assert float(row["f1_difference"]) == pytest.approx(compute_difference(indices), abs=1e-6)
    actual = float(row["f1_low"]), float(row["f1_high"])
    assert actual == pytest.approx((low, high), abs=0.05 * (high - low))
    assert f"[{actual[0]:+.3f}, {actual[1]:+.3f}]" in format_markdown(tables)
    assert re.search(r"& \$-\$0\.\d+ \{\[\}\$-\$0", format_latex(tables))


@pytest.mark.parametrize("has_counts", [False, True])
def test_row_without_counts_or_on_other_images_has_no_interval(
    add_run, add_counted_run, has_counts
):
    add_counted_run("sead_no_sa", 0, 0.05)
    add_counted_run("sead_no_se", 0, 0.1, "other") if has_counts else add_run("sead_no_se")
    [table] = build_tables([SPEC], find_runs("runs"))
    assert all(row.cells["f1"].mean for row in table.rows)
    assert "ifference" not in format_markdown([table])


def test_seeds_that_stop_early_share_a_row(add_run):
    settings = {"trainer.max_epochs": 9, "trainer.callbacks": [{"class_path": "EarlyStopping"}]}
    for seed, epochs in enumerate((2, 5, 9)):
        training = {"epochs": epochs, "steps": 3 * epochs}
        add_run("sead_no_sa", seed=seed, settings=settings, training=training)
    add_run("sead_no_se", settings={"trainer.max_epochs": 9}, training=training)
    [table] = build_all_tables(find_runs("runs"))
    assert [len(row.runs) for row in table.rows if row.runs] == [3, 1]
    assert "6 to 27 steps (stopped early; planned: 27)" in table.caption


def test_folds_and_test_time_augmentation_are_not_pooled_with_plain_runs(add_run):
    add_run("sead_no_sa", 0.1)
    add_run("sead_no_sa", 0.2, seed=1, protocol={"test_flips": True})
    for fold, f1 in ((0, 0.3), (2, 0.5)):
        k_fold = {"folds": 3, "fold": fold, "split": "val"}
        images = {"train": 7 - fold, "val": 3 + fold}
        add_run("sead_no_sa", f1, training={"k_fold": k_fold, "images": images})
    runs = find_runs("runs")
    plain, flipped, folds = build_tables(load_study("ablations").tables[:1], runs)
    assert "flips" not in plain.caption and "with test-time flips" in flipped.caption
    assert "3-fold cross-validation" in folds.caption
    rows = [row for table in build_tables([SPEC], runs, False) for row in table.rows if row.runs]
    assert {row.label: row.cells["f1"].mean for row in rows} == {
        "A": 0.1,
        "A, test flips=true": 0.2,
        "A, only 2 of 3 folds": 0.4,
    }


def test_folds_of_private_data_are_one_row(in_process_jobs):
    write_pairs(Path("site/images"), Path("site/masks"), "abcdefghijk")
    Path("study.yaml").write_text("tables: [{name: t, rows: [[A, quickstart]]}]")
    options = [*TINY_RUN_ARGUMENTS[2:], "--model.net=tests.helpers.CustomNet", "--data=Folder"]
    options += ["--data.root=site", "--data.fold_split=test", "--data.steps_per_epoch=null"]
    options += ["--data.batch_size=1", "--trainer.max_epochs=1"]
    result = run_study("study.yaml", "full", folds=2, overrides=options)
    records = list(map(read_results, result.directories))
    assert len({record["training"]["steps"] for record in records}) == 2
    [table] = result.tables
    [row] = table.rows
    scores = [record["scores"]["f1"] for record in records]
    assert row.label == "A"
    assert row.cells["f1"][:2] == pytest.approx((np.mean(scores), np.std(scores, ddof=1)))
    assert "5 to 6 whole" in table.caption
