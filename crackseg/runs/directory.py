"""The layout of a run directory, and the checks that keep it from being overwritten."""

import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from crackseg.config.resolver import read_yaml
from crackseg.errors import InputError, format_truncated_list, require
from crackseg.io.files import write_json, write_text
from crackseg.runs.settings import Config, select_result_settings

FORMAT_VERSION = 1
NEW_DIRECTORY_HINT = "Pass another --run_dir, or delete this one to start again."


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(
            f"{path} is damaged ({error}). Restore it, or move the run away."
        ) from error


@dataclass(frozen=True)
class RunDirectory:
    """The paths of a run's files. docs/runs.md describes their content."""

    path: Path

    @property
    def config(self) -> Path:
        return self.path / "config.yaml"

    @property
    def split(self) -> Path:
        return self.path / "split.json"

    @property
    def hashes(self) -> Path:
        """The hashes of the images and masks. Release 0.1.0 did not write it."""
        return self.path / "hashes.json"

    @property
    def metrics(self) -> Path:
        return self.path / "metrics.csv"

    @property
    def counts(self) -> Path:
        """The pixel counts of each test image. Release 0.1.0 did not write it."""
        return self.path / "counts.csv"

    @property
    def best_checkpoint(self) -> Path:
        return self.path / "checkpoints" / "best.ckpt"

    @property
    def last_checkpoint(self) -> Path:
        return self.path / "checkpoints" / "last.ckpt"

    @property
    def model(self) -> Path:
        return self.path / "model.safetensors"

    @property
    def prediction_grid(self) -> Path:
        return self.path / "predictions.png"

    @property
    def comparison(self) -> Path:
        """The scores before and after fine-tuning."""
        return self.path / "before_and_after.json"

    @property
    def results(self) -> Path:
        """Written last, so a run is finished exactly when this file exists."""
        return self.path / "results.json"

    @property
    def wandb_id(self) -> Path:
        return self.path / "wandb" / "id"

    @property
    def lock(self) -> Path:
        return self.path / ".lock"

    @property
    def claim(self) -> Path:
        """Locked by the study command that has scheduled this run."""
        return self.path / ".claim"

    @property
    def log(self) -> Path:
        """The output of a run that a study has executed in the background."""
        return self.path / "log.txt"

    @property
    def is_saved_test(self) -> bool:
        parent = self.path.resolve().parent
        return parent.name == "tests" and RunDirectory(parent.parent).split.exists()

    def get_saved_test(self, name: str) -> RunDirectory:
        """Return the directory of `lightning test --save NAME`, which is laid out like a run."""
        return RunDirectory(self.path / "tests" / name)

    def get_example_paths(self, index: int) -> list[Path]:
        """Return the thumbnails of one test image, its label and its prediction."""
        names = ("photo.jpg", "label.png", "prediction.png")
        return [self.path / "examples" / f"{index}-{name}" for name in names]

    def find_config_differences(
        self, config: Config, fill_defaults: Callable[[Config], Config]
    ) -> list[str]:
        """Describe each setting that affects results and differs from the stored config.

        Args:
            config: A resolved config.
            fill_defaults: Adds to a stored config the defaults of options that it predates.
        """
        stored_config = read_yaml(self.config)
        stored, given = map(select_result_settings, (stored_config, config))
        if stored.keys() < given.keys():
            stored = select_result_settings(fill_defaults(stored_config))
        return [
            f"{key} is {stored.get(key)} there and {given.get(key)} here"
            for key in sorted(stored.keys() | given.keys())
            if stored.get(key) != given.get(key)
        ]

    def validate_config(self, config: Config, fill_defaults: Callable[[Config], Config]) -> None:
        """Raise InputError if the directory holds another run, or files that would be replaced."""
        require(not self.path.is_file(), f"{self.path} is a file. Pass a directory as --run_dir.")
        if self.config.exists():
            differences = self.find_config_differences(config, fill_defaults)
            require(
                not differences,
                f"{self.path} holds a run with another config: "
                f"{format_truncated_list(differences, '; ')}. To resume it with its own settings, "
                f"pass only --config {self.config}. {NEW_DIRECTORY_HINT}",
            )
            return
        # Other files may stay, such as the log that the shell redirects to.
        outputs = [self.split, self.hashes, self.metrics, self.model, self.prediction_grid]
        outputs += [self.counts, self.results]
        outputs += [self.path / name for name in ("checkpoints", "examples", "wandb")]
        conflicts = [path.name for path in outputs if path.exists()]
        require(
            not conflicts,
            f"{self.path} is not a run directory, yet holds {format_truncated_list(conflicts)}. "
            "Pass another --run_dir.",
        )

    @contextmanager
    def acquire_lock(
        self, config: Config, fill_defaults: Callable[[Config], Config], split: dict[str, list[str]]
    ) -> Iterator[None]:
        """Lock the directory for training, and write `config` and `split` if the run is new.

        A new run that fails before its first checkpoint is removed, so that a corrected command
        can use the directory.
        """
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.lock).acquire(blocking=False)
        except Timeout as error:
            raise InputError(
                f"Another process is training in {self.path}. Wait, or pass another --run_dir."
            ) from error
        with lock:
            self.validate_config(config, fill_defaults)
            require(
                not self.results.exists(),
                f"Another process has finished {self.path}. {NEW_DIRECTORY_HINT}",
            )
            if is_new := not self.config.exists():
                write_text(self.config, yaml.safe_dump(config, sort_keys=False))
            if not self.split.exists():
                write_json(self.split, split)
            require(
                read_json(self.split) == split,
                f"The dataset's images differ from those in {self.split}. {NEW_DIRECTORY_HINT}",
            )
            self.last_checkpoint.parent.mkdir(exist_ok=True)
            try:
                yield
            except Exception:
                if is_new and not self.last_checkpoint.exists():
                    self._remove_outputs()
                raise

    def _remove_outputs(self) -> None:
        for directory in (self.last_checkpoint.parent, self.wandb_id.parent):
            shutil.rmtree(directory, ignore_errors=True)
        for file in (self.metrics, self.hashes, self.split, self.config):
            file.unlink(missing_ok=True)
