"""`crackseg study`."""

import re
from collections.abc import Sequence
from typing import Any

import yaml

from crackseg.cli.arguments import create_parser, parse_path
from crackseg.config.catalog import list_budgets, load_studies
from crackseg.errors import InputError, require

SUBMITIT_PREFIX = "--submitit."
EPILOG = """\
Other options, such as --trainer.devices=4, are passed on to every run.
--submitit.KEY=VALUE sets a parameter of submitit's AutoExecutor.

a study file:
  tables:
    - name: losses
      columns: [precision, recall, f1, cl_dice, gflops, val_f1]
      rows:
        - [Dice, sead_deepcrack]
        - [My net, my_experiment.yaml]
        - label: BCE and Dice
          experiment: sead_deepcrack
          overrides: {model.loss: crackseg.training.losses.BCEDiceLoss}

examples:
  crackseg study ablations
  crackseg study comparisons --budget cpu --from_scratch segformer,segcrack
  crackseg study comparisons --seeds 0,1,2 --only sead_deepcrack,unet_deepcrack
  crackseg study my_study.yaml --folds 5 --jobs 4
  crackseg study my_study.yaml --submitit slurm --submitit.slurm_partition=gpu
"""


def parse_names(text: str) -> list[str]:
    return re.findall(r"[^\s,]+", text)


def parse_seeds(text: str) -> list[int]:
    return [int(name) for name in parse_names(text)] or [0]


def _parse_submitit_option(option: str) -> tuple[str, Any]:
    key, _, text = option.removeprefix(SUBMITIT_PREFIX).partition("=")
    require(bool(text), f"Expected {SUBMITIT_PREFIX}KEY=VALUE, got {option}.")
    try:
        # YAML would read a time such as 1:30:00 as an integer in base 60.
        return key, text if re.fullmatch(r"\d+(:\d+)+", text) else yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise InputError(f"The value of {option} is not valid YAML. Quote it.") from error


def study(arguments: Sequence[str]) -> None:
    parser = create_parser(
        "crackseg study",
        "Run a study and print its tables. Finished runs of the same config are skipped.",
        EPILOG,
    )
    add = parser.add_argument
    add("study", help=f"a study file, or one of {', '.join(load_studies())}")
    add(
        "--budget",
        choices=list_budgets(),
        help="full for a study file; otherwise paper with a CUDA GPU, else cpu",
    )
    add("--seeds", type=parse_seeds, default=[0], help="such as 0,1,2 (0)")
    add("--folds", "--data.folds", type=int, metavar="K", help="cross-validate by source image")
    add("--runs", type=parse_path, default="runs", help="output directory (runs)")
    add("--only", default="", metavar="ROWS", help="the labels, nets or experiments to run")
    add(
        "--from_scratch",
        type=parse_names,
        default=[],
        metavar="NETS",
        help="nets to train without their pretrained weights, or all",
    )
    add("--jobs", type=int, metavar="N", help="concurrent runs (1, or all on a cluster)")
    add("--submitit", choices=("slurm", "local"), help="submit one job per run to this executor")
    add("-c", "--config", action="append", default=[], help="a config to apply to every run")
    options, others = parser.parse_known_args(arguments)
    parameters = dict(_parse_submitit_option(o) for o in others if o.startswith(SUBMITIT_PREFIX))
    require(options.submitit or not parameters, f"{SUBMITIT_PREFIX}KEY needs --submitit=slurm.")
    from crackseg.studies import format_markdown, run_study

    result = run_study(
        options.study,
        budget=options.budget,
        seeds=options.seeds,
        runs_directory=options.runs,
        only=[options.only],
        from_scratch=options.from_scratch,
        configs=options.config,
        overrides=[option for option in others if not option.startswith(SUBMITIT_PREFIX)],
        folds=options.folds,
        jobs=options.jobs,
        submitit={"cluster": options.submitit, **parameters} if options.submitit else None,
    )
    print(format_markdown(table for table in result.tables if table.runs), flush=True)
    failed = "".join(f"\n  {directory}" for directory in result.failed_directories)
    require(
        not failed,
        f"{len(result.failed_directories)} of {len(result.directories)} failed, with the errors "
        f"above:{failed}\nFix those and repeat the command.",
    )
