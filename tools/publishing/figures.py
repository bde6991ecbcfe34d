"""The docs' plots. Each PNG stores a digest of its data, which shows when it is out of date."""

import hashlib
import json
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import ScalarFormatter
from PIL import Image

from crackseg.runs import Run
from crackseg.studies.columns import COLUMNS
from crackseg.studies.plots import Curve, compute_pr_curve, draw_curves
from tools.publishing import ROOT, claims, selection

HAIRLINE_COLOR, DEFAULT_COLOR, PAPER_COLOR = "#c62828", "#455a64", "#E69F00"
# The offset in points and the alignment of labels that would otherwise overlap.
LABEL_PLACEMENTS = {selection.SHIPPED_LABEL: ((-8, 0), "right"), "SEAD-U-Net": ((0, 11), "center")}
PR_CURVE_TABLES = ("sead_deepcrack", "fusion_deepcrack", "fusion_crack500")

type ScoreRow = tuple[str, list[float], float | None]  # label, score by seed, the paper's score


class Plot(NamedTuple):
    draw: Callable[[Any], Figure]
    data: Any

    @property
    def digest(self) -> str:
        return hashlib.sha256(json.dumps(self.data).encode()).hexdigest()


def _get_color(label: str) -> str:
    return HAIRLINE_COLOR if "Hairline" in label else DEFAULT_COLOR


def _make_grid(
    count: int, column_count: int, size: tuple[float, float]
) -> tuple[Figure, list[Axes]]:
    row_count = math.ceil(count / column_count)
    figure = Figure((column_count * size[0], row_count * size[1]), layout="constrained")
    return figure, [figure.add_subplot(row_count, column_count, i + 1) for i in range(count)]


def _draw_f1_against_latency(points: list[tuple[str, float, list[float]]]) -> Figure:
    figure, [axes] = _make_grid(1, 1, (7, 3.4))
    for label, latency, scores in points:
        color, point = _get_color(label), (latency, np.mean(scores))
        axes.plot([latency] * len(scores), sorted(scores), "_-", color=color, linewidth=1)
        axes.scatter(*point, 60, color, zorder=2)
        text = f"{label}: {len(scores)} seeds and their mean" if len(scores) > 1 else label
        offset, alignment = LABEL_PLACEMENTS.get(label, ((8, 0), "left"))
        axes.annotate(text, point, offset, textcoords="offset points", ha=alignment, va="center")
    axes.set(xscale="log", xlim=(5, 20000), ylim=(0.82, 0.89), ylabel="F1 on DeepCrack's test set")
    axes.set_xlabel("Milliseconds for 544x384 pixels on two CPU cores")
    axes.xaxis.set_major_formatter(ScalarFormatter())
    axes.grid(alpha=0.3)
    return figure


def _draw_paper_comparison(tables: dict[str, tuple[str, list[ScoreRow]]]) -> Figure:
    figure, grid = _make_grid(len(tables), 2, (5, 2.3))
    for axes, (title, (metric, rows)) in zip(grid, tables.items(), strict=True):
        for index, (label, scores, paper_score) in enumerate(rows):
            color = _get_color(label)
            axes.scatter(scores, [index] * len(scores), 30, color, alpha=0.8, linewidths=0)
            axes.scatter(paper_score or np.nan, index, 45, "none", "D", edgecolors=PAPER_COLOR)
        axes.set_yticks(range(len(rows)), [row[0] for row in rows])
        axes.set(ylim=(len(rows) - 0.5, -0.5), xlabel=metric)
        axes.locator_params("x", nbins=6)
        axes.set_title(title, size=9, loc="right")
        axes.grid(alpha=0.3)
    handles = grid[0].collections[:2]
    figure.legend(handles, ["one run here", "the paper"], loc="outside upper center", ncols=2)
    return figure


def _draw_pr_curves(tables: dict[str, dict[str, Curve]]) -> Figure:
    figure, grid = _make_grid(len(tables), min(3, len(tables)), (4.2, 4.3))
    # Every panel draws every label, if only as an empty curve, so that a net has one color.
    labels = list(dict.fromkeys(label for curves in tables.values() for label in curves))
    for axes, (title, curves) in zip(grid, tables.items(), strict=True):
        draw_curves(axes, [curves.get(label, ([], [])) for label in labels])
        lines = dict(zip(labels, axes.lines, strict=True))
        if "Hairline" in lines:
            lines["Hairline"].set(color=HAIRLINE_COLOR, linestyle="-", linewidth=2.5)
        axes.set(xlim=(0.4, 1), ylim=(0.4, 1), xlabel="recall", ylabel="precision")
        axes.set_title(title, size=9)
        handles = [lines[label] for label in curves]
        axes.legend(handles, curves, loc="upper center", bbox_to_anchor=(0.5, -0.15), ncols=2)
    return figure


def _collect_plots(runs: Sequence[Run]) -> dict[Path, Plot]:
    latencies, headlines = selection.load_latencies(), selection.select_headlines(runs)
    points = [(row.label, latencies[row.label], row.f1_by_seed) for row in headlines]
    scores, curves = {}, {}
    for name, table in selection.select_claim_tables(runs).items():
        rows, column = [row for row in table.rows if row.runs], claims.get_claim_column(table)
        if len(rows) < 2:
            continue
        score_rows = [
            (
                row.label,
                [COLUMNS[column].get_value(run.record) for run in row.runs],
                None if name == "sead_skips" else row.cells[column].paper,  # on another dataset
            )
            for row in rows
        ]
        scores[table.title] = (COLUMNS[column].title, score_rows)
        if name in PR_CURVE_TABLES:
            curves[table.title] = {
                row.label: np.round(compute_pr_curve(row.runs), 6).tolist() for row in rows
            }
    return {
        ROOT / "docs/f1_against_time.png": Plot(_draw_f1_against_latency, points),
        ROOT / "docs/beside_the_papers.png": Plot(_draw_paper_comparison, scores),
        ROOT / "docs/pr_curves.png": Plot(_draw_pr_curves, curves),
    }


def _read_digest(path: Path) -> str | None:
    with Image.open(path) as image:
        return image.info.get("Source")


def find_outdated_figures(runs: Sequence[Run]) -> dict[Path, Plot]:
    return {
        path: plot
        for path, plot in _collect_plots(runs).items()
        if not path.exists() or _read_digest(path) != plot.digest
    }


@matplotlib.rc_context({"font.size": 9, "axes.spines.top": False, "axes.spines.right": False})
def redraw_outdated_figures(runs: Sequence[Run]) -> list[Path]:
    outdated = find_outdated_figures(runs)
    for path, plot in outdated.items():
        plot.draw(plot.data).savefig(path, dpi=110, metadata={"Source": plot.digest})
    return list(outdated)
