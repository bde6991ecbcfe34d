"""The training curves and P-R curves of a table's rows, averaged over seeds."""

import io
import math
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from crackseg.runs import Run
from crackseg.studies.tables import ResultTable

type Curve = tuple[Any, Any]  # x and y, each of shape (N,)

CURVE_TITLES = {
    "train/loss": "Training loss",
    "val/miou": "Validation mIoU",
    "val/dice": "Validation Dice",
    "val/accuracy": "Validation accuracy",
}
# The Okabe-Ito palette, which readers with color blindness can distinguish.
COLORS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000")
LINE_STYLES = ("-", "--", ":")
MAX_LABEL_LENGTH = 120
CHARACTERS_PER_INCH = 13


def _compute_training_curve(runs: Sequence[Run], key: str) -> Curve:
    values_by_epoch = defaultdict(list)
    for run in runs:
        for row in run.history:
            if key in row:
                values_by_epoch[row["epoch"]].append(row[key])
    return list(values_by_epoch), [np.mean(values) for values in values_by_epoch.values()]


def _resample_curve(curve: dict[str, list[float]], key: str, thresholds: list[float]) -> Any:
    if len(curve["threshold"]) == len(thresholds):
        return curve[key]  # np.interp needs distinct thresholds, and the highest all round to 1
    return np.interp(thresholds, curve["threshold"], curve[key])


def compute_pr_curve(runs: Sequence[Run]) -> Curve:
    """Return the test recall and precision, averaged over `runs` at each threshold."""
    curves = [run.record["scores"]["pr_curve"] for run in runs]
    # Releases differ in their thresholds. The shortest list lies within the range of all others.
    thresholds = min((curve["threshold"] for curve in curves), key=len)
    recall, precision = (
        np.mean([_resample_curve(curve, key, thresholds) for curve in curves], 0)
        for key in ("recall", "precision")
    )
    # Precision is undefined without positive predictions.
    return recall[recall > 0], precision[recall > 0]


def draw_curves(axes: Axes, curves: Sequence[Curve]) -> None:
    """Draw each curve in the color and line style of its index."""
    for index, (x, y) in enumerate(curves):
        style_index, color_index = divmod(index, len(COLORS))
        line_style = LINE_STYLES[style_index % len(LINE_STYLES)]
        marker = "." if len(x) < 20 else ""
        axes.plot(x, y, color=COLORS[color_index], linestyle=line_style, marker=marker)
    axes.grid(alpha=0.3)


def _draw_figure(panels: dict[str, list[Curve]], labels: Sequence[str]) -> Figure:
    """Draw each panel's curves, which are in the order of `labels`, above a shared legend."""
    width = max(4.2, 3.1 * len(panels))
    drawn = [i for i in range(len(labels)) if any(len(curves[i][0]) for curves in panels.values())]
    texts = [textwrap.shorten(labels[index], MAX_LABEL_LENGTH) for index in drawn]
    texts = [textwrap.fill(text, int(width * CHARACTERS_PER_INCH) - 8) for text in texts]
    text_length = max(map(len, texts), default=0)
    column_count = max(1, int(width * CHARACTERS_PER_INCH) // (8 + text_length))
    line_count = math.ceil(sum(text.count("\n") + 1 for text in texts) / column_count)
    figure = Figure((width, 3 + 0.2 * line_count), dpi=130, layout="constrained")
    for index, (title, curves) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(1, len(panels), index, title=title)
        draw_curves(axes, curves)
    lines = [axes.lines[index] for index in drawn]
    figure.legend(lines, texts, loc="outside lower center", ncols=column_count, frameon=False)
    return figure


def _draw_figures(table: ResultTable) -> Iterator[tuple[str, Figure]]:
    rows = [row for row in table.rows if row.runs]
    labels = [row.label for row in rows]
    # A row with its own recipe has another loss and epoch length, so it gets only a P-R curve.
    comparable_runs = [row.runs if row in table.shared_recipe_rows else [] for row in rows]
    panels = {
        title: [_compute_training_curve(runs, key) for runs in comparable_runs]
        for key, title in CURVE_TITLES.items()
    }
    if panels := {title: curves for title, curves in panels.items() if any(x for x, _ in curves)}:
        figure = _draw_figure(panels, labels)
        for axes in figure.axes:
            axes.set_xlabel("epoch")
            axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
        yield "training", figure
    if table.is_validation_only:
        return
    pr_curves = [compute_pr_curve(row.runs) for row in rows]
    figure = _draw_figure({"P-R curve on the test set": pr_curves}, labels)
    figure.axes[0].set(xlabel="recall", ylabel="precision")
    yield "pr_curve", figure


# Publishers reject the default Type 3 fonts.
@matplotlib.rc_context({"text.parse_math": False, "font.size": 9, "pdf.fonttype": 42})
def render_plots(table: ResultTable) -> dict[str, bytes]:
    """Return the training curves and the P-R curves as PNG and PDF files, by file name."""
    files = {}
    for name, figure in _draw_figures(table):
        for suffix, metadata in (("png", None), ("pdf", {"CreationDate": None})):
            buffer = io.BytesIO()
            figure.savefig(buffer, format=suffix, metadata=metadata)
            figure.set_layout_engine("none")  # keeps the layout, which is slow to compute
            files[f"{name}.{suffix}"] = buffer.getvalue()
    return files
