"""`lightning fit`."""

from collections.abc import Sequence

from crackseg.cli.experiment_arguments import (
    add_json_argument,
    create_experiment_parser,
    load_experiment,
    prepare_libraries,
    print_scores,
    reserve_stdout,
)
from crackseg.errors import require

EXAMPLES = """\
examples:
  lightning fit --config quickstart
  lightning fit --config experiments/sead_deepcrack.yaml
  lightning fit --config sead_deepcrack --config cpu --seed_everything=1
  lightning fit --config sead_deepcrack --model.net.spatial_attention=false --run_dir runs/no_sa
  lightning fit --config quickstart --model.optimizer=SGD --model.optimizer.momentum=0.9
  lightning fit --config quickstart --model.learning_rate=0.02 --run_dir trial --skip_test --json
"""


def fit(arguments: Sequence[str]) -> None:
    parser = create_experiment_parser(
        "fit",
        "Train an experiment, then test it. The same command resumes it.",
        EXAMPLES,
        ckpt_help="resume from this checkpoint instead of the run's latest",
    )
    add_json_argument(parser)
    parser.add_argument(
        "--skip_test",
        action="store_true",
        help="score the validation split, and leave the test to a later call without this option",
    )
    parser.usage = "%(prog)s --config EXPERIMENT [--config BUDGET] [--run_dir DIR] [OPTIONS]"
    if {"-h", "--help"} & set(arguments):
        prepare_libraries()
        from crackseg.training.experiment import format_config_help

        print(parser.format_help(), format_config_help(), sep="\n", end="")
        return
    options, overrides = parser.parse_known_args(arguments)
    require(bool(options.config or overrides), "Pass an experiment, as in --config quickstart.")
    with reserve_stdout(options.json):
        experiment = load_experiment(options.config, overrides)
        from crackseg.training import fit_and_test, fit_and_validate

        run_fit = fit_and_validate if options.skip_test else fit_and_test
        result = run_fit(experiment, options.ckpt_path)
    print_scores(experiment, result, not options.skip_test, options.json)
    if (run := result.directory) and not (options.json or options.skip_test):
        print(f"Scores:      {run.results}\nPredictions: {run.prediction_grid}")
