"""What the commands that run an experiment share."""

import argparse
import atexit
import gc
import json
import logging
import os
import sys
import warnings
from collections.abc import Sequence
from contextlib import AbstractContextManager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

from crackseg.cli.arguments import create_parser, parse_path

if TYPE_CHECKING:
    from crackseg.training import Evaluation, Experiment

OVERRIDES_HELP = """\
Any key of the config is an option too, such as --seed_everything=1, --data.batch_size=4 or
--trainer.accelerator=cpu. `lightning fit --help` lists them, --print_config prints the result,
and --data.help=DeepCrack or --model.net.help=CLASS_PATH describes one class.
"""
# The library warnings that do not apply to these commands, by the start of their message.
INAPPLICABLE_WARNINGS = (
    r"The '\w+' does not have many workers",  # on a CPU, the net needs every core
    r"The number of training batches \(\d+\) is smaller",  # each epoch is logged too
    r"You're resuming from a checkpoint that ended before the epoch",  # the datamodule resumes
    r"Total length of `(DataLoader|list|CombinedLoader)` across ranks is zero",  # val_fraction=0
    r"SWA is currently only supported every epoch",  # it replaces the per-step schedule
    r"\s*Dump of a value that does not round-trip: a tuple",  # albumentations accepts lists too
    r"`isinstance\(treespec, LeafSpec\)` is deprecated",  # Lightning's own use of torch
)


def create_experiment_parser(
    command: str, description: str, examples: str, ckpt_help: str
) -> argparse.ArgumentParser:
    """Return a parser with `--config` and `--ckpt_path`. Unknown options are config overrides."""
    parser = create_parser(f"lightning {command}", description, f"{OVERRIDES_HELP}\n{examples}")
    parser.add_argument(
        "-c",
        "--config",
        action="append",
        default=[],
        help="a YAML file, a run, or a bundled experiment or budget; later ones override",
    )
    parser.add_argument("--ckpt_path", type=parse_path, metavar="FILE", help=ckpt_help)
    return parser


def add_json_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print only the scores, as JSON")


def reserve_stdout(for_json: bool) -> AbstractContextManager[object]:
    """With `for_json`, send to stderr what callbacks and users' classes print."""
    return redirect_stdout(sys.stderr if for_json else sys.stdout)


def print_scores(experiment: Experiment, result: Evaluation, is_test: bool, as_json: bool) -> None:
    from crackseg.metrics.scores import format_scores

    unit = "crops" if experiment.datamodule.five_crops else "images"
    subject = f"{'Test images' if is_test else f'Validation {unit}'} ({result.dataset})"
    print(json.dumps(result.scores) if as_json else format_scores(result.scores, subject))


def prepare_libraries() -> None:
    """Import Lightning, hide its banners, and make the working directory importable."""
    sys.path.append(str(Path.cwd()))
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    if "lightning" not in sys.modules:
        # The imports create a million permanent objects, which the collector would scan repeatedly.
        gc.disable()
        import crackseg.training.experiment  # noqa: F401

        gc.freeze()
        gc.enable()
        atexit.register(gc.unfreeze)  # Triton reports frozen objects as leaks
    for name in ("lightning", "lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    logging.getLogger("timm").setLevel(logging.ERROR)  # it warns about the unused classifier head
    for message in INAPPLICABLE_WARNINGS:
        warnings.filterwarnings("ignore", message)


def load_experiment(configs: Sequence[str], overrides: Sequence[str]) -> Experiment:
    from crackseg.config.resolver import find_config, list_import_directories

    paths = list(map(find_config, configs))
    prepare_libraries()
    sys.path += list_import_directories(paths)
    from crackseg.training import Experiment

    return Experiment(configs, overrides)
