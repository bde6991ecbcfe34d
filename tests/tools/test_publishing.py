"""The generated docs match the records and the source."""

import copy
from dataclasses import replace

import pytest
import yaml
from scipy import stats

from crackseg.errors import InputError
from crackseg.runs.settings import extract_record_settings
from crackseg.training.experiment import Experiment
from tests.helpers import ROOT
from tools.publishing.claims import Outcome, compare_with_baselines, estimate_seed_std
from tools.publishing.figures import find_outdated_figures
from tools.publishing.pages import render_result_pages
from tools.publishing.records import get_file_name, load_records, publish_records
from tools.publishing.selection import select_claim_tables

RUNS = load_records()
TEST_IMAGE_COUNTS = {"DeepCrack": [237], "Crack500": [1120, 1124], "CCIC": [10_000]}


def make_run(name, f1=None, **changes):
    """Return the published run `name`, with other values in its record."""
    [run] = (run for run in RUNS if run.directory.path.stem == name)
    record = copy.deepcopy(run.record) | changes
    if f1 is not None:
        record["scores"]["f1"] = f1
        record["scores"].get("crops", {})["f1_per_image"] = f1
    return replace(run, record=record, settings=record.get("settings", run.settings))


def test_result_pages_and_figures_are_current():
    for path, text in render_result_pages(RUNS).items():
        assert path.read_text("utf-8") == text, f"{path.name} is out of date. Run `make results`."
    assert not list(find_outdated_figures(RUNS))


def test_changed_records_change_every_page_and_figure():
    runs = load_records()
    for run in runs:
        run.record["scores"]["f1"] = run.record["scores"]["pr_curve"]["recall"][0] = 0.123
    assert all("0.123" in text for text in render_result_pages(runs).values())
    assert len(find_outdated_figures(runs)) == 3


def test_records_cover_whole_public_test_sets():
    for run in RUNS:
        assert run.is_public
        dataset = run.record["protocol"]["data"].split()[0]
        assert run.record["scores"]["images"] in TEST_IMAGE_COUNTS[dataset]
        assert get_file_name(run) == run.directory.path.name


def test_only_public_runs_of_studies_are_published(tmp_path):
    name = "sead_no_sa-cpu-seed0"
    public = make_run(name)
    private = make_run(name, seed=1, protocol=public.record["protocol"] | {"public": False})
    runs = [public, private, make_run(name, budget="smoke"), make_run(name, experiment="mine")]
    [path] = publish_records(runs, tmp_path)
    assert path.read_bytes() == (ROOT / f"experiments/results/{name}.json").read_bytes()
    assert publish_records(runs, tmp_path) == []


def test_conflicting_runs_are_not_published(tmp_path):
    name = "sead_no_sa-cpu-seed0"
    run = make_run(name)
    publish_records([run], tmp_path)
    conflicts = [
        ("share a record", [run, make_run(name, parameters=1)]),
        ("other settings", [make_run(name, training=run.record["training"] | {"steps": 1})]),
        ("other settings", [make_run(name, seed=1, settings={"trainer.gradient_clip_val": 1})]),
    ]
    for message, runs in conflicts:
        with pytest.raises(InputError, match=message):
            publish_records(runs, tmp_path)
    assert len(load_records(tmp_path)) == 1


@pytest.mark.parametrize("name", ["sead_deepcrack-cpu-seed0", "hairline_crack500-full-seed0"])
def test_new_seed_has_the_settings_of_a_published_record(name):
    experiment = Experiment(name.split("-")[:2])
    dump = experiment.parser.dump(experiment.config, skip_unset=False, skip_default=True)
    assert extract_record_settings(yaml.safe_load(dump), is_public=True) == make_run(name).settings


def test_run_is_refused_if_any_net_argument_differs(tmp_path):
    for run in {run.record["experiment"]: run for run in RUNS}.values():
        net = run.record["net"]
        for key in net.get("init_args", {}):
            changed_net = net | {"init_args": net["init_args"] | {key: -1}}
            with pytest.raises(InputError, match="another net"):
                publish_records([replace(run, record=run.record | {"net": changed_net})], tmp_path)


@pytest.mark.parametrize("net_args", [{}, {"image_size": 0}, {"image_size": 256}])
def test_run_is_refused_unless_its_tile_size_is_its_crop_size(net_args, tmp_path):
    run = make_run("fcn_deepcrack-cpu-seed0")
    del run.record["net"]["init_args"]["image_size"]
    run.record["net"]["init_args"] |= net_args
    with pytest.raises(InputError, match="another net"):
        publish_records([run], tmp_path)
    assert publish_records([make_run("fcn_deepcrack-cpu-seed0")], tmp_path)


@pytest.mark.parametrize("difference", [-0.05, -0.03, -0.01, 0.02, 0.028, 0.029, 0.06])
def test_comparison_matches_students_t_test(difference):
    scores = {
        "unet_deepcrack": [0.78, 0.79, 0.81],
        "sead_deepcrack": [f1 + difference for f1 in (0.785, 0.79, 0.805)],
    }
    runs = [
        make_run(f"{experiment}-cpu-seed0", f1, seed=seed)
        for experiment, values in scores.items()
        for seed, f1 in enumerate(values)
    ]
    table = select_claim_tables(runs)["sead_deepcrack"]
    comparisons = list(compare_with_baselines(table, estimate_seed_std(table, runs)))
    [tested] = (one for one in comparisons if one.outcome != Outcome.UNTESTED)
    expected = Outcome.BETTER if difference > 0 else Outcome.WORSE
    is_significant = stats.ttest_ind(*scores.values()).pvalue < 0.05
    assert tested.outcome == (expected if is_significant else Outcome.NOT_SIGNIFICANT)
    assert tested.difference == pytest.approx(difference)
    assert len(comparisons) == 5


def test_seed_std_needs_two_degrees_of_freedom():
    name = "sead_deepcrack-cpu-seed0"
    runs = [make_run(name, f1, seed=seed) for seed, f1 in enumerate((0.7, 0.8, 0.9))]
    table = select_claim_tables(runs)["sead_deepcrack"]
    assert estimate_seed_std(table, runs[:2]) is None
    assert estimate_seed_std(table, runs) == pytest.approx((0.1, 2))


@pytest.mark.parametrize(("scores", "expected"), [((0.1, 0.1, 0.1), 0.1), ((0.1, 0.3, 0.5), 0.2)])
def test_transfer_std_is_at_least_the_in_domain_std(scores, expected):
    runs = [
        make_run(f"unet_crack500-cpu-seed0{suffix}", f1, seed=seed)
        for suffix, values in (("", (0.5, 0.6, 0.7)), ("-deepcrack-x0.5", scores))
        for seed, f1 in enumerate(values)
    ]
    table = select_claim_tables(runs)["transfer_dark"]
    assert estimate_seed_std(table, runs) == pytest.approx((expected, 2))
