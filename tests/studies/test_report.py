import csv
import io
import re
import shutil
from itertools import product
from pathlib import Path

import pytest

from crackseg.config.catalog import load_study
from crackseg.runs import find_runs
from crackseg.studies.grouping import build_all_tables
from crackseg.studies.table_formats import format_csv
from tests.helpers import run_cli


def read_report_file(name):
    return Path("runs/report", name).read_text("utf-8")


def parse_rows(text, table):
    return [row for row in csv.DictReader(io.StringIO(text)) if row["table"] == table]


def build_rows(table="sead_modules"):
    return parse_rows(format_csv(build_all_tables(find_runs("runs"))), table)


def test_report_shows_mean_and_std_beside_the_papers_value(add_run, finished_run):
    for seed, f1 in enumerate((0.70, 0.72, 0.74)):
        directory = add_run("sead_no_sa", f1, seed=seed, source=finished_run)
    shutil.copytree(directory, "runs/backup")
    assert "Runs and tests: 3." in run_cli("report").stdout
    rows = {row["net"]: row for row in parse_rows(read_report_file("tables.csv"), "sead_modules")}
    values = [float(rows["DE + SE"][key]) for key in ("seeds", "f1", "f1_spread", "f1_paper")]
    assert values == pytest.approx([3, 0.72, 0.02, 0.837])
    assert (rows["SEAD-U-Net"]["seeds"], rows["SEAD-U-Net"]["f1"]) == ("not run", "")
    assert "0.720 ± 0.020 (0.837)" in read_report_file("tables.md")
    assert r"0.720 $\pm$ 0.020 (0.837)" in read_report_file("tables.tex")
    page = read_report_file("report.html")
    assert "0.720 ± 0.020 (0.837)" in page
    assert page.count("<section") == read_report_file("tables.md").count("## ") == 1
    assert len(re.findall('src="data:image', page)) == page.count("src=") == 2 + 5 * 3


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"budget": "cpu"}, "cpu"),
        ({"training": {"steps": 7}}, "steps=7"),
        ({"training": {"learning_rate": 0.5}}, "learning_rate=0.5"),
        ({"training": {"teacher": {"sha256": "ab12", "weight": 0.7}}}, "teacher={sha256: ab12"),
        ({"protocol": {"brightness": 0.5}}, "test brightness=0.5"),
    ],
)
def test_runs_with_other_conditions_get_separate_tables(add_run, change, expected):
    add_run("sead_no_sa", 0.6)
    add_run("sead_no_sa", 0.8, seed=1, **change)
    rows = build_rows()
    assert len(rows) == 10
    assert [row["f1"] for row in rows if row["f1"]] == ["0.6", "0.8"]
    assert expected in rows[-1]["budget"] + rows[-1]["method"]


def test_row_labels_name_changed_nets_and_settings(add_run):
    add_run("sead_no_sa", net_args={"width": 8}, settings={})
    add_run("sead_no_se", pretrained=False, settings={})
    add_run("sead_no_de", settings={"trainer.gradient_clip_val": 0.5})
    assert {row["net"] for row in build_rows() if row["f1"]} == {
        "DE + SE, width=8",
        "DE + SA, from scratch",
        "SE + SA, trainer.gradient_clip_val=0.5",
    }


def test_names_are_escaped_in_every_format(add_run):
    add_run(name := r"=cmd() <b>|$\x_1$ 100% λ")
    assert run_cli("report").exit_code == 0
    assert [row["net"] for row in parse_rows(read_report_file("tables.csv"), "other")] == [
        f"'{name}"
    ]
    page = read_report_file("report.html")
    assert "<b>" not in page and "&lt;b&gt;" in page
    assert r"=cmd() \<b\>\|\$\\x_1\$ 100%" in read_report_file("tables.md")
    assert r"\$\textbackslash{}x\_1\$ 100\% $\lambda$" in read_report_file("tables.tex")


def test_latex_has_unique_labels_and_bold_best_values_and_plots_are_files(add_run):
    add_run("sead_no_sa", 0.6, parameters=1_000_000)
    add_run("sead_no_se", 0.8, parameters=2_000_000)
    add_run("sead_no_se", 0.9, training={"steps": 7})
    assert run_cli("report").exit_code == 0
    latex = read_report_file("tables.tex")
    assert re.findall(r"\\textbf\{(.*?)\}", latex) == ["1", "0.800"]
    names = ["sead_modules-quickstart", "sead_modules-quickstart-2"]
    assert re.findall(r"\\label\{tab:(.*?)\}", latex) == names
    for name, plot in product(names, ("training", "pr_curve")):
        assert Path(f"runs/report/plots/{name}-{plot}.pdf").read_bytes().startswith(b"%PDF")
        assert Path(f"runs/report/plots/{name}-{plot}.png").read_bytes().startswith(b"\x89PNG")


def test_missing_and_damaged_records_are_reported(add_run):
    run_cli("report").assert_failed("no finished run")
    path = add_run("sead_no_sa") / "results.json"
    messages = {"{": "damaged", "{}": "required", "[]": "valid", '{"format_version": 9}': "Upgrade"}
    for content, message in messages.items():
        path.write_text(content)
        run_cli("report").assert_failed("results.json", message)


def test_own_recipe_row_joins_only_a_table_with_its_data_and_protocol(add_run):
    add_run("unet_deepcrack", 0.6, budget="cpu")
    add_run("hairline_deepcrack", 0.7, budget="cpu", training={"steps": 2400})
    add_run("hairline_deepcrack", 0.8, budget="cpu", protocol={"brightness": 0.5})
    add_run("hairline_deepcrack", 0.9, budget="hour")
    rows = [row for row in build_rows("sead_deepcrack") if row["f1"]]
    assert [row["f1"] for row in rows if row["method"] == rows[0]["method"]] == ["0.6", "0.7"]
    assert len(rows) == 4
    assert "Hairline has its own recipe and augmentation: 2,400 steps" in rows[0]["method"]


def test_row_with_its_own_pretrained_rate_is_labeled_in_the_papers_table(add_run):
    add_run("unet_deepcrack")
    add_run("dinov2_dpt_deepcrack", training={"pretrained_rate": 0.1})
    rows = build_rows("sead_deepcrack")
    assert len({row["method"] for row in rows}) == 1
    assert [row["net"] for row in rows if row["f1"]] == ["U-Net", "DINOv2 DPT, pretrained_rate=0.1"]


def test_table_of_validation_scores_shows_no_test_result(add_run, finished_run):
    add_run("sead_deepcrack", source=finished_run)
    Path("choice.yaml").write_text(
        "tables: [{name: choice, columns: [val_f1, gflops], rows: [[A, sead_deepcrack]]}]"
    )
    load_study("choice.yaml").save_copy(Path("runs"))
    assert run_cli("report").exit_code == 0
    section = read_report_file("report.html").split("<section")[1]
    assert re.findall('alt="(.*?)"', section) == ["Training curves"]
    assert not list(Path("runs/report/plots").glob("choice*pr_curve*"))
