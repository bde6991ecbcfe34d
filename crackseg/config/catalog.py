"""Finding studies: the bundled ones, a user's file, and the copies in a directory of runs."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from filelock import FileLock

from crackseg.config.resolver import EXPERIMENTS_DIRECTORY, find_config, load_layers
from crackseg.config.study_file import TableSpec, read_study_file
from crackseg.errors import require
from crackseg.io.files import write_atomically

OWN_RECIPE_BUDGET = "full"  # the whole schedule of a net that has its own recipe
STUDIES_DIRECTORY = EXPERIMENTS_DIRECTORY / "studies"
STORED_STUDY_SUFFIX = ".crackseg-study.yaml"


@dataclass(frozen=True)
class Study:
    path: Path
    tables: list[TableSpec]

    @property
    def name(self) -> str:
        return self.path.stem

    @property
    def is_bundled(self) -> bool:
        return self.path.resolve().parent == STUDIES_DIRECTORY.resolve()

    def save_copy(self, directory: Path) -> None:
        """Copy a user's study file to `directory`, where `load_stored_tables` finds it."""
        if self.is_bundled:
            return
        directory.mkdir(parents=True, exist_ok=True)
        path = directory / f"{self.name}{STORED_STUDY_SUFFIX}"
        # Two commands would share the temporary path.
        with FileLock(directory / ".study-lock"), write_atomically(path) as temporary_path:
            temporary_path.write_bytes(self.path.read_bytes())


@cache
def load_studies() -> dict[str, list[TableSpec]]:
    """Return the tables of each bundled study, by the study's name."""
    return {file.stem: read_study_file(file) for file in sorted(STUDIES_DIRECTORY.glob("*.yaml"))}


def load_study(study: str | Path) -> Study:
    """Load a bundled study by its name, or a study file by its path."""
    is_bundled = study in load_studies()
    path = STUDIES_DIRECTORY / f"{study}.yaml" if is_bundled else Path(study).expanduser()
    require(
        path.is_file(),
        f"Expected a study file or one of {', '.join(load_studies())}, got {str(study)!r}.",
    )
    return Study(path, read_study_file(path))


def load_stored_tables(root: Path | str) -> list[TableSpec]:
    """Return the tables of the users' studies that ran under `root`, in their latest versions."""
    paths = sorted(Path(root).rglob(f"*{STORED_STUDY_SUFFIX}"), key=lambda p: p.stat().st_mtime)
    tables = {(path.name, table.name): table for path in paths for table in read_study_file(path)}
    return list(tables.values())


def list_budgets() -> list[str]:
    return sorted(file.stem for file in EXPERIMENTS_DIRECTORY.glob("budgets/*.yaml"))


def list_run_names(tables: list[TableSpec]) -> list[str]:
    return list(dict.fromkeys(table.get_run_name(row) for table in tables for row in table.rows))


def get_study_experiments(study: str) -> list[str]:
    return list_run_names(load_studies()[study])


def find_studies(experiment: str) -> list[str]:
    """Return the names of the bundled studies that include `experiment`."""
    return [study for study in load_studies() if experiment in get_study_experiments(study)]


def fill_image_size(net_args: dict[str, Any], crop_size: int) -> dict[str, Any]:
    """Replace a null `image_size` or `crop_size` in `net_args` with the training crop size."""
    return {
        key: crop_size if key in ("image_size", "crop_size") and value is None else value
        for key, value in net_args.items()
    }


def read_declared_net(config: Path) -> dict[str, Any]:
    """Return the net's `class_path`, arguments and `pretrained` from an experiment file."""
    declared: dict[str, Any] = {}
    for _, layer in load_layers([config]):
        model = layer.get("model", {})
        model_args = model.get("init_args", model)
        net = model_args.get("net") or {}
        for section, key in ((net, "class_path"), (model_args, "pretrained")):
            if key in section:
                declared[key] = section[key]
        declared |= net.get("init_args", {})
    return declared


@cache
def get_declared_net(experiment: str) -> dict[str, Any]:
    """Return `read_declared_net` of a bundled experiment."""
    return read_declared_net(find_config(experiment, EXPERIMENTS_DIRECTORY))
