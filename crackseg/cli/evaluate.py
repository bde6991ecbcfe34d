"""`lightning validate` and `lightning test`."""

import sys
from collections.abc import Sequence
from typing import Literal

from crackseg.cli.experiment_arguments import (
    add_json_argument,
    create_experiment_parser,
    load_experiment,
    print_scores,
    reserve_stdout,
)
from crackseg.errors import require

VALIDATE_EXAMPLES = """\
examples:
  lightning validate --config runs/quickstart/quickstart/seed0/config.yaml
  lightning validate --config runs/cpu/sead_deepcrack/seed0/config.yaml --json
"""
TEST_EXAMPLES = """\
examples:
  lightning test --config runs/quickstart/quickstart/seed0/config.yaml
  lightning test --config runs/cpu/sead_deepcrack/seed0/config.yaml --json
  lightning test --config RUN/config.yaml --data=Crack500 --data.brightness=0.5 --save dim_crack500
  lightning test --config RUN/config.yaml --model.test_flips=true --model.test_scales=[0.5,1]
"""


def _run_evaluation(
    stage: Literal["validate", "test"], description: str, examples: str, arguments: Sequence[str]
) -> None:
    ckpt_help = "score this checkpoint instead of the run's model"
    parser = create_experiment_parser(stage, description, examples, ckpt_help)
    add_json_argument(parser)
    parser.set_defaults(save=None)
    if stage == "test":
        parser.add_argument("--save", metavar="NAME", help="save the results in RUN/tests/NAME")
    options, overrides = parser.parse_known_args(arguments)
    require(bool(options.config), "Pass the run to score: --config RUN/config.yaml.")
    with reserve_stdout(options.json):
        experiment = load_experiment(options.config, overrides)
        from crackseg.training import evaluate_run

        result = evaluate_run(experiment, stage, options.ckpt_path, options.save)
    if result.directory:
        print(f"Saved in {result.directory.path}", file=sys.stderr)
    print_scores(experiment, result, stage == "test", options.json)


def validate(arguments: Sequence[str]) -> None:
    _run_evaluation(
        "validate", "Score a run on its validation images.", VALIDATE_EXAMPLES, arguments
    )


def test(arguments: Sequence[str]) -> None:
    description = "Score a run on its test images, or on those of another dataset."
    _run_evaluation("test", description, TEST_EXAMPLES, arguments)
