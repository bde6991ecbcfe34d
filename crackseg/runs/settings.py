"""Flat views of a resolved config, restricted to the settings that can change a run's result.

A setting counts unless it is listed here, so new options and users' subclasses are covered.
"""

import hashlib
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from crackseg.io.files import compute_sha256

type Config = dict[str, Any]
type Settings = dict[str, Any]  # by dotted key, as on the command line: "trainer.max_steps"

DIGEST_LENGTH = 16
# These select where and how a run executes. They may change when it resumes.
EXECUTION_KEYS = """
    wandb run_dir ckpt_path model.compiled data.root data.url data.workers data.cache_directory
    trainer.accelerator trainer.devices trainer.num_nodes trainer.strategy trainer.logger
    trainer.log_every_n_steps trainer.profiler trainer.default_root_dir trainer.detect_anomaly
    trainer.num_sanity_val_steps trainer.use_distributed_sampler trainer.enable_checkpointing
    trainer.enable_progress_bar trainer.enable_model_summary trainer.enable_autolog_hparams
""".split()  # noqa: SIM905
READ_ONLY_CALLBACKS = """
    DeviceStatsMonitor LearningRateMonitor ModelCheckpoint ModelSummary OnExceptionCheckpoint
    RichModelSummary RichProgressBar ThroughputMonitor TQDMProgressBar
""".split()  # noqa: SIM905
# Other fields of the record hold these, or their effect.
RECORD_FIELD_KEYS = """
    format_version experiment budget recipe seed_everything
    model.net model.loss model.learning_rate model.schedule model.weight_decay model.pretrained
    model.pretrained_rate model.threshold model.keep model.pyramid model.start_from model.teacher
    model.teacher_weight data.name data.git_blob data.crop_size data.augmentation data.five_crops
    data.val_fraction data.test_fraction data.split_seed data.brightness data.sources data.exclude
    data.wide_gap_fraction data.folds data.fold data.fold_split model.test_flips model.test_scales
""".split()  # noqa: SIM905
# The defaults of release 0.1.0 other than null. Its records have no `settings`.
LEGACY_DEFAULTS: Settings = {
    "trainer.fast_dev_run": False,
    "trainer.max_steps": -1,
    "trainer.overfit_batches": 0,
    "trainer.check_val_every_n_epoch": 1,
    "trainer.accumulate_grad_batches": 1,
    "trainer.inference_mode": True,
    "trainer.barebones": False,
    "trainer.sync_batchnorm": True,
    "trainer.reload_dataloaders_every_n_epochs": 0,
    "model.tolerance_px": 2,
    "model.memory": 30_000,
    "data.batch_size": 8,
    "data.train_images": 160,
    "data.test_images": 24,
    "data.image_size": 160,
    "data.deepcrack_repeats": 7,
    "data.sound_photos": 600,
    "data.reading.skip_unusable": False,
    "data.reading.accept_predictions": False,
}


def flatten_config(config: Mapping[str, Any], prefix: str = "") -> Settings:
    """Return the leaves of `config` by dotted key, without the `init_args` levels."""
    settings: Settings = {}
    for key, value in config.items():
        if isinstance(value, dict):
            settings |= flatten_config(value, prefix if key == "init_args" else f"{prefix}{key}.")
        else:
            settings[f"{prefix}{key}"] = value
    return settings


def _drop_keys(settings: Settings, keys: Iterable[str]) -> Settings:
    prefixes = tuple(f"{key}." for key in keys)
    return {key: value for key, value in settings.items() if not f"{key}.".startswith(prefixes)}


def _shorten_class_path(class_path: str) -> str:
    """Reduce a class of crackseg or Lightning to its name, since it has several import paths."""
    return re.sub(r"^(crackseg|lightning)\..*\b(?=\w+$)", "", class_path)


def _is_read_only(callback: Any) -> bool:
    class_path = callback.get("class_path", "") if isinstance(callback, dict) else callback
    return _shorten_class_path(str(class_path)) in READ_ONLY_CALLBACKS


def select_result_settings(config: Config) -> Settings:
    """Return the settings of `config` that can change the weights or the scores."""
    settings = _drop_keys(flatten_config(config), [*EXECUTION_KEYS, "trainer.callbacks"])
    callbacks = (config.get("trainer") or {}).get("callbacks") or []
    callbacks = callbacks if isinstance(callbacks, list) else [callbacks]
    callbacks = [callback for callback in callbacks if not _is_read_only(callback)]
    return settings | ({"trainer.callbacks": callbacks} if callbacks else {})


def is_path(text: str) -> bool:
    """Return whether `text` has a path separator and is not the name of a metric."""
    return bool(re.search(r"[/\\]", text)) and not re.fullmatch(r"(train|val|test)/\w+", text)


def redact_paths(value: Any) -> Any:
    """Replace each path in nested dicts and lists with a placeholder."""
    if isinstance(value, dict):
        return {key: redact_paths(item) for key, item in value.items()}
    if isinstance(value, list):
        return [redact_paths(item) for item in value]
    return "(a path)" if isinstance(value, str) and is_path(value) else value


def compute_digest(text: str) -> str:
    return f"sha256:{hashlib.sha256(os.fsencode(text)).hexdigest()[:DIGEST_LENGTH]}"


def _anonymize(value: Any, key: str, is_private: bool) -> Any:
    """Replace paths, and all strings if `is_private`, with digests that still compare equal."""
    if isinstance(value, dict):
        return {name: _anonymize(item, name, is_private) for name, item in value.items()}
    if isinstance(value, list):
        return [_anonymize(item, key, is_private) for item in value]
    if not isinstance(value, str):
        return value
    if key.endswith("class_path"):
        return _shorten_class_path(value)
    if Path(value).is_file():
        return f"sha256:{compute_sha256(Path(value))[:DIGEST_LENGTH]}"
    return compute_digest(value) if is_private or is_path(value) else value


def extract_record_settings(non_default_config: Config, is_public: bool) -> Settings:
    """Return the `settings` of a run's record.

    Args:
        non_default_config: The resolved config without the values that equal their default.
            Omitting those keeps records comparable when a release adds an option.
        is_public: Whether the dataset is public. If not, its strings are replaced with digests.
    """
    all_settings = select_result_settings(non_default_config)
    settings = _drop_keys(all_settings, RECORD_FIELD_KEYS)
    # The record's own fields have a placeholder for a path, which would make all paths equal.
    for key, value in all_settings.items():
        if key.startswith(("model.net.", "model.loss.")) and redact_paths(value) != value:
            settings[key] = value
    return {
        key: _anonymize(value, key, is_private=key.startswith("data.") and not is_public)
        for key, value in sorted(settings.items())
    }


def extract_legacy_settings(config: Config, is_public: bool) -> Settings:
    """Return the `settings` of a record that lacks them, from its run's resolved config."""
    return {
        key: value
        for key, value in extract_record_settings(config, is_public).items()
        if value != LEGACY_DEFAULTS.get(key)
    }
