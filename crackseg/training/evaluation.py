"""`lightning validate`, `test` and `predict`: using the weights of an existing run."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from crackseg.data.datamodules.base import EVALUATION_SPLITS
from crackseg.errors import format_truncated_list, require
from crackseg.inference.backends.pytorch import TorchBackend
from crackseg.inference.model_info import ModelInfo
from crackseg.inference.predictor import Model
from crackseg.io.files import write_json
from crackseg.metrics.scores import Scores
from crackseg.runs.directory import RunDirectory, read_json
from crackseg.training import hardware
from crackseg.training.callbacks.prediction_visualizer import PredictionVisualizer
from crackseg.training.callbacks.signals import StopOnSignal
from crackseg.training.data_record import read_init_args
from crackseg.training.experiment import Experiment
from crackseg.training.results import build_evaluation_record, save_image_counts
from crackseg.training.trainers import translate_config_errors


@dataclass(frozen=True)
class Evaluation:
    """The result of scoring one split.

    Attributes:
        scores: The scores that docs/scores.md defines.
        dataset: The title of the dataset.
        directory: Where the results were saved, or None if they were not.
    """

    scores: Scores
    dataset: str
    directory: RunDirectory | None


def _load_weights(experiment: Experiment, ckpt_path: Path | None) -> None:
    path = ckpt_path or experiment.run_directory.model
    require(
        path.exists(),
        f"There is no {path}. Pass --config RUN/config.yaml of a finished run, "
        "or an existing checkpoint as --ckpt_path.",
    )
    experiment.model.load_weights(path)


def load_run_model(experiment: Experiment, ckpt_path: Path | None = None) -> Model:
    """Return a `Model` with the weights of the experiment's run, or those of `ckpt_path`."""
    _load_weights(experiment, ckpt_path)
    module = experiment.model
    info = ModelInfo(module.net_config, module.metric.threshold, {})
    device_type = hardware.get_device_type(experiment.config.trainer.accelerator)
    return Model(TorchBackend(module.net, info, device_type))


def _require_held_out(experiment: Experiment, split: str) -> None:
    run, data = experiment.run_directory, experiment.datamodule
    names = data.get_split_names()[split]
    require(bool(names), "There are no validation images, since data.val_fraction=0. Use `test`.")
    # Only folds move images into or out of a test split. Another dataset may reuse the names.
    fold_splits = data.fold_split, read_init_args(run, "data").get("fold_split")
    if run.split.exists() and (split == "val" or "test" in fold_splits):
        leaked = sorted(set(names) & set(read_json(run.split)["train"]))
        require(
            not leaked,
            f"The run was trained on the {split} images {format_truncated_list(leaked)}. "
            f"Use the data and the split recorded in {run.split}.",
        )


def _get_test_directory(run: RunDirectory, name: str) -> RunDirectory:
    require(
        bool(re.fullmatch(r"\w[\w.-]*", name)),
        f"Expected letters, digits, dots and dashes for --save, got {name!r}.",
    )
    require(run.results.exists(), f"{run.path} is not finished. Run `lightning fit` first.")
    directory = run.get_saved_test(name)
    require(not directory.results.exists(), f"{directory.results} exists. Pass another --save.")
    return directory


def evaluate_run(
    experiment: Experiment,
    stage: Literal["validate", "test"] = "test",
    ckpt_path: Path | None = None,
    save: str | None = None,
) -> Evaluation:
    """Score a run's weights on the experiment's data. Under DDP, every rank but 0 exits here.

    Args:
        experiment: A run's config, optionally with other data or trainer options.
        stage: Selects the validation split or the test split.
        ckpt_path: A checkpoint to score instead of the run's model file.
        save: Save the results of a test in `RUN/tests/<save>`. By default nothing is written.
    """
    run, model, data = experiment.run_directory, experiment.model, experiment.datamodule
    require(
        save is None or (stage == "test" and not ckpt_path),
        "--save applies to a test of the run's own model. Remove it or --ckpt_path.",
    )
    directory = None if save is None else _get_test_directory(run, save)
    _load_weights(experiment, ckpt_path)
    experiment.load_data(stage)
    _require_held_out(experiment, EVALUATION_SPLITS[stage])
    visualizer = PredictionVisualizer()
    trainer = experiment.create_trainer(visualizer, StopOnSignal(), logger=False)
    with translate_config_errors():
        getattr(trainer, stage)(model, data, verbose=False)
    require(bool(model.scores), "No image was scored. Raise the trainer's limit on batches.")
    if not trainer.is_global_zero:
        raise SystemExit
    if directory:
        results = read_json(run.results)
        directory.path.mkdir(parents=True, exist_ok=True)
        title = f"{results['experiment']}: {data.title}, brightness x{data.brightness:g}"
        visualizer.save(directory, title)
        save_image_counts(experiment, directory)
        write_json(directory.results, {**results, **build_evaluation_record(experiment, trainer)})
    return Evaluation(model.scores, data.title, directory)
