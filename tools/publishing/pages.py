"""Rendering docs/results.md and the README's headline table."""

import re
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from crackseg.runs import Run
from crackseg.studies.table_formats import format_markdown
from crackseg.studies.tables import ResultTable
from tools.publishing import ROOT, claims, selection
from tools.publishing.records import get_group_name, get_training_key

README_PATH, RESULTS_PATH = ROOT / "README.md", ROOT / "docs/results.md"
README_BLOCK = re.compile(r"(?<=<!-- make results -->\n).*(?=<!-- end -->)", re.DOTALL)
TEMPLATES = Environment(
    loader=PackageLoader(__package__, "."),
    undefined=StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)


def _group_unlisted_runs(runs: Sequence[Run], tables: list[ResultTable]) -> dict[str, list[Run]]:
    listed = {get_training_key(run) for table in tables for run in table.runs}
    unlisted = sorted((r for r in runs if get_training_key(r) not in listed), key=get_group_name)
    return {name: list(seeds) for name, seeds in groupby(unlisted, get_group_name)}


def render_result_pages(runs: Sequence[Run]) -> dict[Path, str]:
    """Return the current text of docs/results.md and of the README."""
    tables = selection.select_claim_tables(runs)
    paper_budget_tables = selection.select_paper_budget_tables(runs)
    seed_stds = {name: claims.estimate_seed_std(table, runs) for name, table in tables.items()}
    context = {
        "claims": selection.CLAIMS,
        "tables": tables,
        "paper_budget_tables": paper_budget_tables,
        "seed_stds": seed_stds,
        "comparisons": {
            name: list(claims.compare_with_baselines(table, seed_stds[name]))
            for name, table in tables.items()
        },
        "outcomes": list(claims.Outcome),
        "unlisted_runs": _group_unlisted_runs(runs, [*tables.values(), *paper_budget_tables]),
        "headlines": selection.select_headlines(runs),
        "load_latencies": selection.load_latencies,
        "load_benchmark": selection.load_benchmark,
        "format_markdown": format_markdown,
    }
    before, after = README_BLOCK.split(README_PATH.read_text("utf-8"))
    return {
        RESULTS_PATH: TEMPLATES.get_template("results.md.jinja").render(context),
        README_PATH: before + TEMPLATES.get_template("headlines.md.jinja").render(context) + after,
    }
