"""counts.csv: the counts of each test image, from which any resample can be scored."""

import csv
import io
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crackseg.errors import InputError
from crackseg.io.files import escape_csv_formula, write_atomically
from crackseg.metrics.counts import CURVE_LOGITS, FIXED_POINT_SCALE, Counts
from crackseg.metrics.scores import Scores, compute_scalar_scores

# The flattened fields of `Counts` after `images`, with the histogram reduced to one threshold.
COUNT_COLUMNS = """
    tn fp fn tp ods_tn ods_fp ods_fn ods_tp prediction_near_label label_near_prediction
    predicted_centerline predicted_centerline_inside predicted_centerline_near
    labeled_centerline labeled_centerline_inside labeled_centerline_near
""".split()  # noqa: SIM905
SCORE_COLUMNS = ["precision", "recall", "f1", "best_f1"]


class NamedCounts(NamedTuple):
    name: str
    counts: Counts


@dataclass(frozen=True)
class ImageCounts:
    """The rows of one unit in counts.csv.

    Attributes:
        names: The image of each row.
        sources: The source image of each row. A bootstrap should draw these.
        values: The `COUNT_COLUMNS` and `SCORE_COLUMNS` of each row.
    """

    names: list[str]
    sources: list[str]
    values: NDArray[np.float64]

    def compute_scores(self, weights: NDArray[Any]) -> dict[str, NDArray[np.float64]]:
        """Return each score with shape (R,), for `weights` of shape (R, rows).

        A weight is the number of times that a row occurs in a resample. `ods` keeps the
        threshold that is best for all images.
        """
        totals = weights @ self.values
        confusion, histogram, matches, lines, score_sums = np.split(totals, [4, 8, 10, 16], axis=1)
        counts = Counts(
            weights.sum(1),
            confusion.reshape(-1, 2, 2),
            histogram.reshape(-1, 2, 2),
            matches,
            lines.reshape(-1, 2, 3),
            score_sums * FIXED_POINT_SCALE,
        )
        accuracy = (confusion[:, 0] + confusion[:, 3]) / confusion.sum(1)
        return compute_scalar_scores(counts) | {"accuracy": accuracy}


def _flatten_counts(counts: Counts, ods_logit: float) -> list[float]:
    first_reached = int(np.searchsorted(CURVE_LOGITS, ods_logit)) + 1
    halves = np.split(counts.histogram, [first_reached], axis=1)
    histogram = np.stack([half.sum(1) for half in halves], axis=1)
    fields = counts.confusion, histogram, counts.tolerant_matches, counts.centerlines
    image_scores = (counts.score_sums / FIXED_POINT_SCALE).round(9)
    return [*np.concatenate(fields, axis=None).tolist(), *image_scores.tolist()]


def write_image_counts(
    path: Path,
    rows_by_unit: Mapping[str, Iterable[NamedCounts]],
    sources: Mapping[str, str],
    scores: Scores,
) -> None:
    """Write counts.csv.

    Args:
        path: The output file.
        rows_by_unit: The counts of the unit "image", and optionally of "crop".
        sources: The source of each image name, in the order of the rows to write.
        scores: The scores of these images, which give the threshold of `ods`.
    """
    indices = {name: index for index, name in enumerate(sources)}
    with (
        write_atomically(path) as temporary_path,
        temporary_path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["unit", "name", "source", *COUNT_COLUMNS, *SCORE_COLUMNS])
        for unit, rows in rows_by_unit.items():
            ods_logit = (scores.get("crops", {}) if unit == "crop" else scores).get("ods_logit", 0)
            for name, counts in sorted(rows, key=lambda row: indices[row.name]):
                labels = map(escape_csv_formula, (name, sources[name]))
                writer.writerow([unit, *labels, *_flatten_counts(counts, ods_logit)])


def read_image_counts(path: Path, unit: str = "image") -> ImageCounts:
    """Read the rows of counts.csv for whole images, or for the five-crop protocol's "crop"."""
    columns = COUNT_COLUMNS + SCORE_COLUMNS
    try:
        text = io.StringIO(path.read_text("utf-8-sig"))
        rows = [row for row in csv.DictReader(text, skipinitialspace=True) if row["unit"] == unit]
        values = np.array([[float(row[column]) for column in columns] for row in rows])
        names, sources = ([row[key] for row in rows] for key in ("name", "source"))
    except (ValueError, KeyError, TypeError, csv.Error) as error:
        raise InputError(
            f"{path} is not the comma-separated UTF-8 file that the run wrote "
            f"({type(error).__name__}: {error}). Restore it, or move it away."
        ) from error
    return ImageCounts(names, sources, values.reshape(-1, len(columns)))
