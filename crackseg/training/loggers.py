"""The wandb logger of `lightning fit`: online for a logged-in user, and otherwise offline."""

import logging
import os
import shutil
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from lightning.pytorch.loggers import Logger
from PIL import Image, ImageOps

from crackseg.config.catalog import find_studies
from crackseg.config.resolver import Config
from crackseg.io.files import write_text
from crackseg.metrics.scores import Scores
from crackseg.runs.directory import RunDirectory
from crackseg.runs.settings import redact_paths
from crackseg.system import disable_telemetry
from crackseg.training.callbacks.metric_history import Row
from crackseg.training.callbacks.prediction_visualizer import Example

logger = logging.getLogger(__name__)

INIT_TIMEOUT_SECONDS = 20
FINISH_TIMEOUT_SECONDS = 60
OVERLAY_SIZE = (544, 544)


@dataclass
class WandbOptions:
    """Options of the built-in wandb logger.

    Args:
        mode: With auto, online if you are logged in and $WANDB_MODE does not say otherwise.
        project: The wandb project. By default $WANDB_PROJECT, or crackseg.
        entity: The wandb user or team. By default your own.
        group: The wandb group. By default the first study that has this experiment.
        log_own_photos: Log images even if they are not from a public dataset.
    """

    mode: Literal["auto", "offline", "disabled"] = "auto"
    project: str | None = None
    entity: str | None = None
    group: str | None = None
    log_own_photos: bool = False


def _redact_config(config: Config, is_public: bool) -> Config:
    """Remove the paths and, for a private dataset, every option that can name it."""
    config = dict(redact_paths(config))
    if is_public:
        return config
    data, model = config["data"], config["model"]
    kept = {
        key: value
        for key, value in data["init_args"].items()
        if isinstance(value, int | float) or key in ("augmentation", "five_crops")
    }
    return config | {
        "data": data | {"init_args": kept},
        "model": model | {"init_args": model["init_args"] | {"start_from": None, "teacher": None}},
        "trainer": config["trainer"] | dict.fromkeys(("logger", "callbacks", "default_root_dir")),
    }


def _create_overlay(example: Example) -> Any:
    import wandb

    if not example.has_masks:
        return wandb.Image(example.image, caption=example.caption)
    # wandb requires the images of a list to have one size.
    padded = (ImageOps.pad(Image.fromarray(pixels), OVERLAY_SIZE) for pixels in example[1:])
    image, label, prediction = (np.asarray(pixels).astype(np.uint8) for pixels in padded)
    masks = {
        name: {"mask_data": mask, "class_labels": {0: "surface", 1: "crack"}}
        for name, mask in (("label", label), ("prediction", prediction))
    }
    return wandb.Image(image, caption=example.caption, masks=masks)


@contextmanager
def _set_environment(**variables: str) -> Iterator[None]:
    previous = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(previous)


@contextmanager
def finish_wandb_on_exit() -> Iterator[None]:
    """Finish the wandb run that the block starts, with a timeout on its uploads."""
    import wandb

    with disable_telemetry():
        wandb.setup(
            wandb.Settings(finish_timeout=FINISH_TIMEOUT_SECONDS, finish_timeout_raises=True)
        )
    exit_code = 1
    try:
        yield
        exit_code = 0
    finally:
        run = wandb.run
        try:
            wandb.finish(exit_code)
            if run and not run.offline:  # wandb's marker, by which `dashboard` skips the run
                Path(f"{run.settings.sync_file}.synced").touch()
        except (wandb.Error, TimeoutError) as error:
            logger.warning("wandb did not finish; `crackseg dashboard` uploads the rest: %s", error)
        wandb.teardown()


class WandbRunLogger(Logger):
    """Logs to a wandb run whose files are in the run directory. It is inactive outside `start`."""

    def __init__(self, options: WandbOptions, directory: RunDirectory) -> None:
        self.options, self.directory = options, directory
        self.run: Any = None

    # ModelCheckpoint derives its default directory from these three.
    name = "lightning_logs"
    version = 0

    @property
    def save_dir(self) -> str:
        return str(self.directory.path)

    def _init_run(self, mode: Any, config: Config) -> Any:
        import wandb

        if not self.directory.wandb_id.exists():
            write_text(self.directory.wandb_id, uuid.uuid4().hex[:12])
        run_id, studies = self.directory.wandb_id.read_text(), find_studies(config["experiment"])
        # An offline run cannot be resumed, so a new one replaces it and gets the whole history.
        for superseded in self.directory.wandb_id.parent.glob(f"offline-run-*-{run_id}"):
            shutil.rmtree(superseded)
        data = config["data"]["init_args"]
        fold = f"-fold{data['fold']}" if data.get("folds") else ""
        return wandb.init(
            mode=mode,
            dir=self.directory.path.resolve(),
            id=run_id,
            resume="allow" if mode == "online" else None,
            project=self.options.project or os.environ.get("WANDB_PROJECT", "crackseg"),
            entity=self.options.entity,
            name=f"{config['experiment']}-{config['budget']}-seed{config['seed_everything']}{fold}",
            group=self.options.group or next(iter(studies), None),
            job_type="fit",
            tags=[config["budget"], *studies],
            config=config,
            settings=wandb.Settings(
                console="off",
                host="",
                disable_git=True,
                save_code=False,
                x_disable_meta=True,
                init_timeout=INIT_TIMEOUT_SECONDS,
            ),
        )

    @contextmanager
    def start(self, config: Config, is_public: bool, earlier_rows: Sequence[Row]) -> Iterator[None]:
        """Start or resume the wandb run, and log the `earlier_rows` of metrics that it lacks."""
        mode = self.options.mode
        mode = os.environ.get("WANDB_MODE", "online") if mode == "auto" else mode  # type: ignore[assignment]
        if mode == "disabled":
            yield
            return
        import wandb

        config = _redact_config(config, is_public)
        self.logs_images = is_public or self.options.log_own_photos
        wandb_directory = self.directory.wandb_id.parent.resolve()
        wandb_directory.mkdir(exist_ok=True)
        # By default wandb writes into the home directory too.
        paths = dict.fromkeys(("WANDB_DATA_DIR", "WANDB_CACHE_DIR"), str(wandb_directory))
        with (
            _set_environment(**paths, WANDB_SILENT="true"),
            disable_telemetry(),
            finish_wandb_on_exit(),
        ):
            try:
                if str(mode) == "online" and wandb.login(prompt=False, verify=False):
                    self.run = self._init_run("online", config)
            except wandb.Error as error:
                logger.warning("wandb stays offline: %s", error)
            run = self.run = self.run or self._init_run("offline", config)
            location = f"offline, in {self.directory.wandb_id.parent}" if run.offline else run.url
            logger.info("wandb: %s", location)
            run.define_metric("*", step_metric="epoch")
            run.define_metric("pr_curve/precision", step_metric="pr_curve/recall", summary="none")
            run.define_metric("pr_curve/recall", hidden=True, summary="none")
            for row in earlier_rows[run.summary.get("epoch", 0) if run.resumed else 0 :]:
                run.log(dict(row))
            try:
                yield
            finally:
                self.run = None

    def log_hyperparams(self, params: Any, *args: Any, **kwargs: Any) -> None:
        """Ignore `params`, which may contain paths. `start` logs the config."""

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        if self.run:
            # Epochs count from 1, as in metrics.csv.
            epoch = {"epoch": metrics["epoch"] + 1} if "epoch" in metrics else {}
            self.run.log({**metrics, **epoch, "trainer/global_step": step})

    def log_test_details(self, scores: Scores, examples: Sequence[Example]) -> None:
        """Log the P-R curve and, if the images may be shared, the overlays."""
        if not self.run:
            return
        # As a series, because a wandb.Table is stored by a path that breaks if the run moves.
        curve = scores["pr_curve"]
        for recall, precision in sorted(set(zip(curve["recall"], curve["precision"], strict=True))):
            self.run.log({"pr_curve/recall": recall, "pr_curve/precision": precision})
        if self.logs_images:
            self.run.log({"test/predictions": list(map(_create_overlay, examples))})
