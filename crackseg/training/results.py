"""Building a run's record (see crackseg.runs.record) from its experiment and its Trainer."""

import json
import platform
from importlib.metadata import version
from itertools import chain
from typing import Any, cast

import yaml
from lightning import Trainer

from crackseg import __version__
from crackseg.data import SourceMix
from crackseg.metrics.image_counts import write_image_counts
from crackseg.runs.directory import FORMAT_VERSION, RunDirectory
from crackseg.runs.record import EvaluationRecord, ProtocolRecord, RunRecord, TrainingRecord
from crackseg.runs.settings import Settings, compute_digest, extract_record_settings, redact_paths
from crackseg.training import hardware
from crackseg.training.callbacks.metric_history import (
    VAL_COLUMNS,
    MetricHistory,
    get_selection_metric,
)
from crackseg.training.experiment import Experiment
from crackseg.training.segmenter import Segmenter

LIBRARIES = ("torch", "lightning", "torchmetrics", "albumentations", "timm", "numpy")
# Tables compare these strings with those of stored records.
SCORED_UNITS = {
    "pixels": "whole photos at native size",
    "images": "whole images at the training size",
    "pyramid": "whole photos through the image pyramid",
}


def build_evaluation_record(experiment: Experiment, trainer: Trainer) -> EvaluationRecord:
    """Describe the test that `trainer` has just run."""
    model, data = experiment.model, experiment.datamodule
    protocol = ProtocolRecord(
        data=redact_paths(data.title),
        public=data.is_public,
        brightness=data.brightness,
        scored=SCORED_UNITS[data.labels],
        five_crops=vars(data.five_crops) if data.five_crops else None,
    )
    if isinstance(model, Segmenter) and model.pyramid:
        protocol["scored"], protocol["pyramid"] = SCORED_UNITS["pyramid"], True
    if isinstance(model, Segmenter) and model.test_flips:
        protocol["test_flips"] = True
    if isinstance(model, Segmenter) and model.test_scales != [1]:
        protocol["test_scales"] = model.test_scales
    return EvaluationRecord(
        protocol=protocol,
        seconds_per_image=float(f"{model.seconds_per_image:.3g}"),
        hardware={
            **hardware.describe_hardware(trainer.strategy.root_device),
            "processes": trainer.world_size,
            "precision": trainer.precision,
        },
        scores=model.scores,
    )


def save_image_counts(experiment: Experiment, directory: RunDirectory) -> None:
    """Write the per-image counts of the test that has just run."""
    model, samples = experiment.model, experiment.datamodule.splits["test"]
    sources = {sample.name: sample.source for sample in samples}
    write_image_counts(directory.counts, model.image_counts, sources, model.scores)


def _describe_training(
    experiment: Experiment, trainer: Trainer, history: MetricHistory
) -> TrainingRecord:
    model, data, best_row = experiment.model, experiment.datamodule, history.best
    model_args = experiment.resolved["model"]["init_args"]
    monitor = get_selection_metric(best_row)
    training = TrainingRecord(
        data=data.title,
        public=data.is_public,
        images={split: len(data.splits[split]) for split in ("train", "val")},
        split_seed=data.split_seed,
        five_crops={**vars(data.five_crops), "count": len(data.training_samples)}
        if data.five_crops
        else None,
        epochs=int(history.rows[-1]["epoch"]),
        steps=int(history.rows[-1]["step"]),
        batch_size=data.batch_size * trainer.accumulate_grad_batches,
        crop_size=data.crop_size,
        augmentation=vars(data.augmentation),
        loss=model_args["loss"],
        learning_rate=model_args["learning_rate"],
        schedule=model_args["schedule"],
        weight_decay=model_args["weight_decay"],
        pretrained_rate=model_args["pretrained_rate"],
        checkpoint=f"best validation {monitor.removeprefix('val/')}"
        if monitor in best_row and not history.keeps_last
        else "last epoch",
    )
    if data.folds:
        training["k_fold"] = {"folds": data.folds, "fold": data.fold, "split": data.fold_split}
    if model.start_from:
        training["start_from"] = model.start_from
    if isinstance(model, Segmenter) and model.teacher:
        training["teacher"] = {"sha256": model.teacher_sha256, "weight": model.teacher_weight}
    if isinstance(data, SourceMix):
        sources = experiment.resolved["data"]["init_args"]["sources"]
        training["sources"] = {name: sources[name] for name in data.sources}
        training["wide_gap_fraction"] = data.wide_gap_fraction
    return training


def _collect_settings(experiment: Experiment) -> Settings:
    data = experiment.datamodule
    dump = experiment.parser.dump(experiment.config, skip_unset=False, skip_default=True)
    settings = extract_record_settings(yaml.safe_load(dump), data.is_public)
    settings |= experiment.source_digests
    if start_sha256 := experiment.model.start_sha256:
        settings["model.start_from"] = f"sha256:{start_sha256}"
    if not data.is_public:
        hashes: list[Any] = list(data.get_split_hashes().values())
        # All folds of a dataset get one digest, so that tables pool them.
        settings["data"] = compute_digest(
            json.dumps(sorted(chain(*hashes)) if data.folds else hashes)
        )
    return settings


def build_provenance(
    experiment: Experiment, trainer: Trainer, history: MetricHistory
) -> dict[str, Any]:
    """Return the fields of the record that the model file carries too."""
    model, config = experiment.model, experiment.resolved
    return {
        "experiment": redact_paths(config["experiment"]),
        "budget": redact_paths(config["budget"]),
        "seed": config["seed_everything"],
        "pretrained": model.pretrained
        if model.can_be_pretrained and not model.start_from
        else None,
        "training": redact_paths(_describe_training(experiment, trainer, history)),
        "versions": {
            "crackseg": __version__,
            "python": platform.python_version(),
            **{library: version(library) for library in LIBRARIES},
        },
    }


def build_run_record(experiment: Experiment, trainer: Trainer, history: MetricHistory) -> RunRecord:
    """Return the record of a run whose selected weights have just been tested."""
    model, config, best_row = experiment.model, experiment.resolved, history.best
    validation = {key: best_row[name] for name, key in VAL_COLUMNS.items() if name in best_row}
    record = {
        "format_version": FORMAT_VERSION,
        **build_provenance(experiment, trainer, history),
        "net": redact_paths(config["model"]["init_args"]["net"]),
        "parameters": sum(parameter.numel() for parameter in model.net.parameters()),
        "settings": _collect_settings(experiment),
        "checkpoint_epoch": int(best_row["epoch"]),
        "training_seconds": history.rows[-1]["seconds"],
        "compiled": model.compiled,
        "validation": validation or None,
        **build_evaluation_record(experiment, trainer),
    }
    return cast(RunRecord, record)
