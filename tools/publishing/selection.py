"""The tables, headline rows and benchmark results that the docs show."""

import json
import statistics
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from crackseg.config.catalog import load_studies
from crackseg.errors import format_count
from crackseg.runs import Run
from crackseg.studies.grouping import build_tables
from crackseg.studies.tables import ResultTable
from tools.publishing import ROOT
from tools.publishing.records import get_group_name

# By table name, in the papers' order. The table on CCIC masks is omitted, as those are not public.
CLAIMS = {
    "classification": "SEAD's encoder classifies CCIC best",
    "sead_deepcrack": "SEAD-U-Net is best on DeepCrack",
    "sead_skips": "Four skip connections are best",
    "sead_modules": "Each of SEAD-U-Net's modules helps",
    "fusion_crack500": "The fusion net is best on Crack500",
    "fusion_deepcrack": "The fusion net is best on DeepCrack",
    "transfer": "The fusion net transfers best from Crack500 to DeepCrack",
    "transfer_bright": "The same at brightness x1.5",
    "transfer_dark": "The same at brightness x0.5",
    "fusion_blocks": "Each of the fusion net's blocks helps",
}
SHIPPED_LABEL = "Hairline as shipped"
# From the label in benchmarks/results/networks.json to the group name of the records.
HEADLINE_GROUPS = {
    "Hairline": "hairline_deepcrack-full",
    "ResU-Net34": "resunet34_usual-full",
    "SEAD-U-Net": "sead_deepcrack-paper",
    "Fusion net": "fusion_deepcrack-hour",
}


class Headline(NamedTuple):
    label: str
    training_data: str
    training_cost: str
    f1_by_seed: list[float]

    @property
    def f1(self) -> float:
        return statistics.mean(self.f1_by_seed)


def load_benchmark(name: str) -> Any:
    return json.loads((ROOT / f"benchmarks/results/{name}.json").read_text("utf-8"))


def load_latencies(runtimes: Sequence[str] = ("PyTorch", "ONNX Runtime")) -> dict[str, float]:
    """Return each net's milliseconds per image in the fastest of `runtimes`."""
    return {
        row["net"]: min(latencies)
        for row in load_benchmark("networks")["milliseconds"]
        if (latencies := [row[runtime] for runtime in runtimes if runtime in row])
    }


def _describe_training_cost(runs: Sequence[Run]) -> str:
    minutes = statistics.mean(run.record["training_seconds"] for run in runs) / 60
    hardware, steps = runs[0].record["hardware"], runs[0].record["training"]["steps"]
    device = hardware["device"]
    if device == "cpu":
        device = format_count(hardware["threads"], "CPU thread")
    return f"{steps:,} steps, {minutes:.0f} min on {device}"


def select_headlines(runs: Sequence[Run]) -> list[Headline]:
    """Return the README's rows. The shipped model's F1 is that of its int8 file."""
    f1_by_set = {row["set"]: row["f1"] for row in load_benchmark("accuracy")["accuracy"]}
    data, cost = "[Corpus](docs/corpus.md)", "[In stages, on a CPU](docs/model_card.md#training)"
    headlines = [Headline(SHIPPED_LABEL, data, cost, [f1_by_set["DeepCrack test"]])]
    for label, group_name in HEADLINE_GROUPS.items():
        seeds = [run for run in runs if get_group_name(run) == group_name]
        scores = [run.record["scores"]["f1"] for run in seeds]
        training_data = seeds[0].record["training"]["data"]
        headlines.append(Headline(label, training_data, _describe_training_cost(seeds), scores))
    return headlines


def _build_named_tables(name: str, runs: Sequence[Run]) -> list[ResultTable]:
    [spec] = (spec for specs in load_studies().values() for spec in specs if spec.name == name)
    # The runs shared their machines, so the docs take timings from the benchmark instead.
    columns = [column for column in spec.columns if column != "seconds"]
    experiments = {run.record["experiment"] for run in runs}
    rows = [row for row in spec.rows if row.paper or spec.get_run_name(row) in experiments]
    return build_tables([replace(spec, columns=columns, rows=rows)], runs)


def select_claim_tables(runs: Sequence[Run]) -> dict[str, ResultTable]:
    """Return each of the papers' tables, at the budget that has runs for most of its rows."""
    return {
        name: max(_build_named_tables(name, runs), key=lambda t: sum(bool(r.runs) for r in t.rows))
        for name in CLAIMS
    }


def select_paper_budget_tables(runs: Sequence[Run]) -> list[ResultTable]:
    """Return SEAD-U-Net's comparison, with only the rows that have run at the paper's budget."""
    return [
        ResultTable(replace(table.spec, note=""), [row for row in table.rows if row.runs])
        for table in _build_named_tables("sead_deepcrack", runs)
        if table.budget == "paper"
    ]
