"""The values of a run's record that a table can show."""

import difflib
from typing import Any, Literal, NamedTuple

from crackseg.errors import InputError
from crackseg.runs import RunRecord

SCORE_TITLES = {
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "iou": "Crack IoU",
    "miou": "mIoU",
    "accuracy": "Accuracy",
    "precision_per_image": "Per-image precision",
    "recall_per_image": "Per-image recall",
    "f1_per_image": "Per-image F1",
    "f1_tolerant": "Tolerant F1",
    "cl_dice": "clDice",
    "cl_iou": "clIoU",
    "ods": "ODS",
    "ois": "OIS",
    "loss": "Loss",
}


class Column(NamedTuple):
    title: str
    path: tuple[str, ...]  # the keys of its value in a record
    best: Literal["max", "min"] | None = "max"
    format_spec: str = ""  # by default the table's decimals

    def get_value(self, record: RunRecord) -> float | None:
        value: Any = record
        for key in self.path:
            value = (value or {}).get(key)
        if self.path == ("parameters",):
            # The fitted values of SVM and Boosting are not torch parameters.
            return value / 1e6 if value > 1 else None
        return None if value is None else float(value)


def _create_score_columns(key_prefix: str, suffix: str, *path: str) -> dict[str, Column]:
    return {
        key_prefix + key: Column(title + suffix, (*path, key), "min" if key == "loss" else "max")
        for key, title in SCORE_TITLES.items()
    }


COLUMNS = {
    **_create_score_columns("", "", "scores"),
    **_create_score_columns("val_", ", validation", "validation"),
    **_create_score_columns("crop_", ", crops", "scores", "crops"),
    # The fusion paper's scores are means over the crops.
    "crop_precision": Column("Crop precision", ("scores", "crops", "precision_per_image")),
    "crop_recall": Column("Crop recall", ("scores", "crops", "recall_per_image")),
    "crop_f1": Column("Crop F1", ("scores", "crops", "f1_per_image")),
    "threshold": Column("Threshold", ("scores", "threshold"), None, ".3g"),
    "ods_threshold": Column("ODS threshold", ("scores", "ods_threshold"), None, ".3g"),
    "ods_logit": Column("ODS logit", ("scores", "ods_logit"), None, ".3g"),
    "gflops": Column("GFLOPs", ("scores", "gflops"), "min", ".3g"),
    "parameters": Column("Parameters, M", ("parameters",), "min", ".3g"),
    "seconds": Column("Seconds per image", ("seconds_per_image",), "min", ".2g"),
    "training_seconds": Column("Training seconds", ("training_seconds",), "min", ".0f"),
    "checkpoint_epoch": Column("Selected epoch", ("checkpoint_epoch",), None, ".3g"),
}
del COLUMNS["val_cl_dice"], COLUMNS["val_cl_iou"]  # validation during training omits centerlines
# tables.csv always has these, and the tables of unlisted runs have those with values.
STANDARD_COLUMNS = """
    precision recall f1 iou miou crop_precision crop_recall crop_f1 parameters seconds
""".split()  # noqa: SIM905


def get_column(key: str) -> Column:
    if key in COLUMNS:
        return COLUMNS[key]
    similar = difflib.get_close_matches(key.lower(), COLUMNS)
    raise InputError(
        f"Unknown column {key!r}. Expected one such as {', '.join(similar or STANDARD_COLUMNS)}."
    )
