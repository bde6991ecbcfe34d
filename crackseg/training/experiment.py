"""The LightningCLI that builds a model, a datamodule and Trainers from layered configs."""

import argparse
import importlib
import pkgutil
import re
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import yaml
from jsonargparse import ArgumentError, Namespace, set_parsing_settings
from jsonargparse.typing import register_type
from lightning import Callback, Trainer
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI

from crackseg import data, training
from crackseg.config.catalog import fill_image_size
from crackseg.config.resolver import (
    EXPERIMENTS_DIRECTORY,
    Config,
    find_config,
    format_arguments,
    load_layers,
)
from crackseg.data import CrackData
from crackseg.errors import InputError, involves_user_code, require
from crackseg.nets.class_paths import normalize_class_path
from crackseg.runs.directory import FORMAT_VERSION, RunDirectory
from crackseg.runs.source_code import compute_source_digests
from crackseg.training.loggers import WandbOptions
from crackseg.training.segmenter import Segmenter
from crackseg.training.task import Task
from crackseg.training.trainers import create_trainer, translate_config_errors

TRAINER_DEFAULTS = {
    "devices": 1,
    "logger": False,
    "enable_checkpointing": False,
    "enable_model_summary": False,
    "num_sanity_val_steps": 0,
    "sync_batchnorm": True,
    "use_distributed_sampler": False,
}
# An int is a batch count and a float is a fraction, so 1 must not be parsed as 1.0. The order in
# Lightning's Optional[Union[int, float]] depends on what the typing module has cached.
BATCH_COUNT_TYPES = {
    **{
        f"limit_{stage}_batches": int | float | None
        for stage in ("train", "val", "test", "predict")
    },
    "val_check_interval": int | float | str | dict[str, int] | None,
}
MAX_ERROR_LINE_LENGTH = 200


class ConfigParser(LightningArgumentParser):
    def format_help(self, *args: Any, **kwargs: Any) -> str:
        """Omit the hundreds of known subclasses of `nn.Module` and of albumentations."""
        subclass_list = r",\s+known\s+subclasses:\s+(torch\.nn|albumentations)\.[\w.,\s]*[\w]"
        return re.sub(
            rf"{subclass_list}(?=\)|,\s+keep\s)", "", super().format_help(*args, **kwargs)
        )

    def reject_nulls(self, config: Namespace) -> None:
        """Raise TypeError for a null in place of a bool or number, such as a blank YAML value."""
        # With this setting during parsing, `--model.loss.smoothing` would miss the default class.
        set_parsing_settings(unset_sentinel=True)
        try:
            self.validate(config)
        finally:
            set_parsing_settings(unset_sentinel=False)

    def add_trainer_arguments(self) -> None:
        self.add_class_arguments(
            Trainer, "trainer", instantiate=False, fail_untyped=False, skip=set(BATCH_COUNT_TYPES)
        )
        group = self.add_argument_group("Batch limits of the Trainer")
        for name, annotation in BATCH_COUNT_TYPES.items():
            help_text = "A number of batches (int), or a fraction of them (float)."
            group.add_argument(f"--trainer.{name}", type=annotation, default=None, help=help_text)
        self.set_defaults({f"trainer.{name}": value for name, value in TRAINER_DEFAULTS.items()})

    def add_run_arguments(self) -> None:
        for name, annotation, default, help_text in (
            ("experiment", str, "unnamed", "The run's name. By default that of the first config."),
            ("budget", str, "custom", "The name of the training budget."),
            ("recipe", str | None, None, "Selects a budget's for_recipe section. YAML only."),
            ("run_dir", str | None, None, "By default runs/BUDGET/EXPERIMENT/seedN."),
            ("format_version", int, FORMAT_VERSION, "The version of a stored config."),
        ):
            self.add_argument(f"--{name}", type=annotation, default=default, help=help_text)
        self.add_argument("--wandb", type=WandbOptions, default=WandbOptions())


def format_config_help() -> str:
    """Return the help of the run, model, data and trainer options."""
    parser = ConfigParser(usage=argparse.SUPPRESS, description="", add_help=False)
    parser.add_argument("--seed_everything", type=int, default=0, help="The random seed.")
    parser.add_run_arguments()
    parser.add_class_arguments(Segmenter, "model")
    parser.add_class_arguments(CrackData, "data")
    parser.add_trainer_arguments()
    return parser.format_help()


def _raise_import_errors(arguments: Sequence[str]) -> None:
    """Import the module of each class path again, since the parser drops their tracebacks."""
    for module in re.findall(r"(?<![\w./-])([A-Za-z_][\w.]*)\.[A-Z]\w*", " ".join(arguments)):
        try:
            importlib.import_module(module)
        except Exception as error:
            if not isinstance(error, ImportError) or involves_user_code(error):
                raise error from None


class Experiment(LightningCLI):
    """A parsed config, with its model and datamodule instantiated.

    Args:
        configs: Files, run directories, names of bundled configs, or dicts, applied in order.
        overrides: Options such as `--data.batch_size=4`, applied after all configs.

    Attributes:
        resolved: The complete config as plain data, without `run_dir`.
        run_directory: The run directory.
        source_digests: Those of the user's classes, for the record's `settings`.
    """

    model: Task
    datamodule: CrackData

    def __init__(
        self, configs: Sequence[str | Path | Config], overrides: Sequence[str] = ()
    ) -> None:
        self.paths = [find_config(config) for config in configs if not isinstance(config, dict)]
        require(
            not self.paths
            or self.paths[0].resolve().parent != (EXPERIMENTS_DIRECTORY / "budgets").resolve(),
            "A budget must follow an experiment, as in --config sead_deepcrack --config cpu.",
        )
        self.layers: list[Config] = [{"experiment": path.stem} for path in self.paths[:1]]
        for path, layer in load_layers(self.paths):
            require(
                layer.get("format_version", 1) in range(1, FORMAT_VERSION + 1),
                f"{path} was written by a newer crackseg. Upgrade to open it.",
            )
            self.layers.append(layer)
        for path in self.paths:  # a run's config refers to its directory, even after a move
            if (run := RunDirectory(path.parent)).config == path and run.split.exists():
                self.layers.append({"run_dir": str(run.path)})
        self.layers += [config for config in configs if isinstance(config, dict)]
        for package in (data, training):  # jsonargparse finds only imported classes by short name
            for name in package.__all__:
                getattr(package, name)
        # So that a default such as StochasticWeightAveraging's can be stored and read back.
        register_type(torch.device)
        super().__init__(
            save_config_callback=None,
            seed_everything_default=0,
            parser_class=ConfigParser,
            parser_kwargs={"exit_on_error": False, "prog": "lightning fit"},
            args=list(overrides),
            run=False,
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,  # it imports any class that a checkpoint names
        )

    def add_core_arguments_to_parser(self, parser: Any) -> None:
        parser.add_trainer_arguments()
        parser.add_lightning_class_args(Task, "model", subclass_mode=True)
        parser.add_lightning_class_args(CrackData, "data", subclass_mode=True)
        parser.add_run_arguments()

    def _parse(self, arguments: list[str], source: object, defaults: bool = True) -> Namespace:
        try:
            config: Namespace = self.parser.parse_args(
                arguments, Namespace(config=[]), defaults=defaults
            )
            self.parser.reject_nulls(config)  # type: ignore[attr-defined]
        except (ArgumentError, TypeError) as error:
            _raise_import_errors(arguments)
            lines = (
                textwrap.wrap(line, MAX_ERROR_LINE_LENGTH, max_lines=1)
                for line in str(error).split("\n")
            )
            message = "\n".join(wrapped for line in lines for wrapped in line)
            if "No module named" in message:
                message += "\nFor a module of your own, add its directory to PYTHONPATH."
            raise InputError(
                f"{message}\nCorrect it in {source}. `lightning fit --help` lists the options."
            ) from error
        return config

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        arguments = format_arguments(self.layers, args)
        source = " or ".join([*(path.name for path in self.paths), "the options"])
        config = self.config = self._parse(arguments, source)
        require(
            type(config.seed_everything) is int and 0 <= config.seed_everything < 2**32,
            f"Expected an integer 0 <= seed_everything < 2**32, got {config.seed_everything}.",
        )
        for key in ("data.init_args.augmentation", "data.init_args.reading"):
            require(
                config.get(key, ...) is not None,
                f"Expected a mapping for {key.replace('init_args.', '')}, got null.",
            )
        recipes = [layer["recipe"] for layer in self.layers if "recipe" in layer]
        require(
            recipes[-1:] in ([], [config.recipe]),
            f"--recipe={config.recipe} cannot select a budget's section. Set it in a YAML file.",
        )
        model = config.model.init_args
        if net := model.net.get("init_args"):
            vars(net).update(fill_image_size(vars(net), config.data.init_args.crop_size))
        if optimizer := model.get("optimizer.init_args"):
            # An explicit argument of the optimizer wins, and its defaults yield to the model's.
            explicit = self._parse(arguments, source, defaults=False).model.init_args.optimizer
            for name, alias in (("learning_rate", "lr"), ("weight_decay", "weight_decay")):
                if alias in optimizer:
                    model[name] = optimizer[alias] = explicit.get(f"init_args.{alias}", model[name])

    def _dump(self, config: Namespace) -> Config:
        """Return `config` as plain data, with the class paths in their stored form."""
        dump: Config = yaml.safe_load(self.parser.dump(config, skip_unset=False))
        model, net = dump["model"], dump["model"]["init_args"]["net"]
        net["class_path"] = normalize_class_path(net["class_path"])
        if model["class_path"].rpartition(".")[0] == __package__:
            model_class = pkgutil.resolve_name(model["class_path"])
            model["class_path"] = f"{model_class.__module__}.{model_class.__name__}"
        return dump

    def instantiate_classes(self) -> None:
        with translate_config_errors():
            self.config_init = self.parser.instantiate(self.config)
        self.model, self.datamodule = self.config_init.model, self.config_init.data
        require(
            self.model.labels == self.datamodule.labels,
            f"{type(self.model).__name__} needs labeled {self.model.labels}, but "
            f"{type(self.datamodule).__name__} labels {self.datamodule.labels}. Change one.",
        )
        self.wandb: WandbOptions = self.config_init.wandb
        self.resolved = self._dump(self.config)
        self.source_digests = compute_source_digests(self.resolved)
        self.model.net_config = self.resolved["model"]["init_args"]["net"]
        self.datamodule.seed = seed = self.config.seed_everything
        default_path = Path("runs", self.config.budget, self.config.experiment, f"seed{seed}")
        self.run_directory = RunDirectory(
            Path(self.resolved.pop("run_dir") or default_path).expanduser()
        )

    def fill_defaults(self, stored: Config) -> Config:
        """Return a stored config with the defaults of the options that it lacks."""
        return self._dump(self._parse(format_arguments([stored]), self.run_directory.config))

    def load_data(self, stage: str) -> None:
        """Download and validate the data of `stage`, so that errors precede any output."""
        self.datamodule.prepare_data()
        self.datamodule.setup(stage)

    def create_trainer(self, *callbacks: Callback, **overrides: Any) -> Trainer:
        """Create the configured Trainer, with extra `callbacks` and overriding arguments."""
        options = {**self.config_init.trainer, **overrides}
        options["default_root_dir"] = options["default_root_dir"] or self.run_directory.path
        return create_trainer(options, callbacks)
