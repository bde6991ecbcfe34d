"""Finding finished runs, and the properties by which they are compared."""

import csv
import json
import math
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from crackseg.config.resolver import read_yaml
from crackseg.errors import InputError, format_count
from crackseg.runs.directory import RunDirectory
from crackseg.runs.record import FoldRecord, RunRecord, read_record
from crackseg.runs.settings import Settings, extract_legacy_settings

TEST_DATA_KEYS = ("test data", "test brightness", "test images", "test scored")  # of `conditions`


@dataclass(frozen=True, eq=False)
class Run:
    """A finished run, or a saved test of one.

    Args:
        directory: Its files.
        record: The content of its results.json.
        saved_test: The name given to `lightning test --save`, or None for a run's own test.
        settings: The record's `settings`. Runs are pooled as seeds only if these are equal.
    """

    directory: RunDirectory
    record: RunRecord
    saved_test: str | None = None
    settings: Settings = field(default_factory=dict)

    @property
    def is_public(self) -> bool:
        return self.record["training"]["public"] and self.record["protocol"]["public"]

    @property
    def net(self) -> dict[str, Any]:
        """The net's `class_path` and its arguments, in one flat dict."""
        net = self.record["net"]
        return {"class_path": net["class_path"], **net.get("init_args", {})}

    @property
    def hardware(self) -> str:
        hardware = self.record["hardware"]
        device = hardware["device"]
        if device == "cpu":
            device = f"{hardware['cpu']}, {format_count(hardware['threads'], 'thread')}"
        return f"{device}, {hardware['precision']}"

    @property
    def fold(self) -> FoldRecord | None:
        return self.record["training"].get("k_fold")

    @property
    def planned_steps(self) -> int:
        """The number of steps that the run would have trained without early stopping."""
        steps, epochs = self.record["training"]["steps"], self.record["training"]["epochs"]
        if not {"trainer.callbacks", "trainer.max_time"} & self.settings.keys():
            return steps
        # The last epoch can be incomplete.
        epoch_steps = int(self.history[0]["step"]) if self.history else math.ceil(steps / epochs)
        limits = (
            self.settings.get("trainer.max_steps", -1),
            self.settings.get("trainer.max_epochs", -1) * epoch_steps,
        )
        return min((limit for limit in limits if limit >= steps), default=steps)

    @cached_property
    def conditions(self) -> dict[str, Any]:
        """The budget, data, recipe and test protocol. They are equal for all seeds and folds."""
        scores, training = self.record["scores"], self.record["training"]
        conditions: dict[str, Any] = {
            "budget": self.record["budget"],
            **{key: value for key, value in training.items() if key not in ("epochs", "k_fold")},
            "steps": self.planned_steps,
            # A class without arguments is stored with or without empty init_args.
            "loss": {"init_args": {}, **training["loss"]},
            "schedule": {"init_args": {}, **training["schedule"]},
            # Omit disabled augmentations, as do the records that predate them.
            "augmentation": {
                key: value for key, value in training["augmentation"].items() if value
            },
            **{
                f"test {key.removeprefix('test_')}": value
                for key, value in self.record["protocol"].items()
            },
            "test images": scores["images"],
            "threshold": scores["threshold"],
        }
        if fold := self.fold:  # replace the counts that depend on the size of the fold
            conditions |= {"folds": fold["folds"], "fold split": fold["split"]}
            conditions["images"] = sum(training["images"].values())
            if fold["split"] == "test":
                conditions["images"] += conditions.pop("test images")
            if training["five_crops"]:
                conditions["five_crops"] = training["five_crops"] | {"count": None}
            if conditions["steps"] != self.settings.get("trainer.max_steps"):
                conditions |= {"steps": None, "epochs": self.settings.get("trainer.max_epochs")}
        return conditions

    @property
    def data_conditions(self) -> list[Any]:
        """The subset of `conditions` that also applies to a net with its own recipe."""
        keys = ["data", "images", "split_seed", "folds", "fold split", *TEST_DATA_KEYS]
        crop_count = self.record["scores"].get("crops", {}).get("images")
        is_test_fold = self.conditions.get("fold split") == "test"
        return [*map(self.conditions.get, keys), bool(crop_count) if is_test_fold else crop_count]

    @cached_property
    def history(self) -> list[dict[str, float]]:
        """The rows of metrics.csv, sorted by epoch and without their empty cells."""
        path = self.directory.metrics
        if not path.exists():
            return []
        try:
            with path.open(encoding="utf-8-sig", newline="") as file:
                reader = csv.DictReader(file, skipinitialspace=True)
                rows = [{key: float(text) for key, text in row.items() if text} for row in reader]
            return sorted(filter(None, rows), key=lambda row: row["epoch"])
        except (ValueError, KeyError, TypeError, csv.Error) as error:
            raise InputError(
                f"{path} is not a CSV file of numbers with the column `epoch`. "
                "Restore it, or move it away to omit its curves."
            ) from error


def _load_run(directory: RunDirectory) -> Run:
    record = read_record(directory.results)
    saved_test = directory.path.resolve().name if directory.is_saved_test else None
    settings = record.get("settings")
    if settings is None:
        parent = RunDirectory(directory.path.resolve().parents[1]) if saved_test else directory
        config = read_yaml(parent.config) if parent.config.exists() else {}
        settings = extract_legacy_settings(config, record["training"]["public"])
    return Run(directory, record, saved_test, settings)


def find_runs(root: Path | str) -> list[Run]:
    """Return every finished run and saved test under `root`. Copies of a run count once."""
    runs: dict[str, Run] = {}
    for path in sorted(Path(root).rglob("results.json")):
        directory = RunDirectory(path.parent)
        if directory.split.exists() or directory.is_saved_test:  # else another program's file
            run = _load_run(directory)
            try:
                key = json.dumps([run.saved_test, run.conditions, run.hardware, run.record])
            except KeyError as error:
                raise InputError(
                    f"{path} lacks {error}. Restore it, or move the run away."
                ) from error
            runs.setdefault(key, run)
    return list(runs.values())
