"""`crackseg finetune`."""

import shlex
from collections.abc import Sequence
from typing import TYPE_CHECKING

from crackseg.cli.arguments import (
    add_annotation_arguments,
    add_net_class_argument,
    create_parser,
    import_net_class,
    parse_path,
)
from crackseg.cli.check import parse_annotation_options
from crackseg.cli.experiment_arguments import prepare_libraries

if TYPE_CHECKING:
    from crackseg.metrics.scores import Scores
    from crackseg.training import FinetuneResult

EXAMPLES = """\
It accepts the options of `lightning fit` too. The same command resumes it.

examples:
  crackseg finetune my_images/ --run_dir my_model
  crackseg finetune export/ --run_dir longer --line_width_px 3 --trainer.max_steps=4000
"""
PRINTED_METRICS = ("precision", "recall", "f1", "f1_per_image", "f1_tolerant")
MIN_RELIABLE_IMAGE_COUNT = 20
MIN_F1_CHANGE = 0.005


def _describe_change(before: Scores, after: Scores) -> str:
    if not after["pixels"]["tp"] + after["pixels"]["fn"]:
        return "The test images have no crack, so they cannot rank the models. Label more."
    change = after["f1"] - before["f1"]
    if abs(change) < MIN_F1_CHANGE:
        return "Fine-tuning made no difference."
    if change < 0:
        return (
            f"The model got WORSE, by {-100 * change:.1f} points of F1. Keep the initial model, "
            "and review the labels with `crackseg check --sheet`."
        )
    is_small = after["images"] < MIN_RELIABLE_IMAGE_COUNT
    caveat = " On so few images, one or two points can be noise." * is_small
    return f"The model got better, by {100 * change:.1f} points of F1.{caveat}"


def _print_result(result: FinetuneResult) -> None:
    from tabulate import tabulate

    before, after = result.before, result.after
    columns = {"before": before, "after": after} if before else {"score": after}
    rows = [[key, *(scores[key] for scores in columns.values())] for key in PRINTED_METRICS]
    print(f"\nOn {after['images']} test images, unused in training and model selection:\n")
    print(tabulate(rows, ["", *columns], floatfmt=".3f"), end="\n\n")
    if before:
        print(_describe_change(before, after))
    print(f"Predictions: {result.run.prediction_grid}")
    if not before or after["f1"] > before["f1"] - MIN_F1_CHANGE:
        model = shlex.quote(str(result.run.path))
        print(f"Use it:      crackseg segment IMAGES --out DIR --model {model}")


def finetune(arguments: Sequence[str]) -> None:
    parser = create_parser("crackseg finetune", "Adapt a model to your labeled images.", EXAMPLES)
    parser.add_argument("root", type=parse_path, metavar="DIR", help="the images and their labels")
    parser.add_argument(
        "--run_dir", required=True, type=parse_path, metavar="OUT", help="output directory"
    )
    start = parser.add_mutually_exclusive_group()
    start.add_argument(
        "--model", type=parse_path, metavar="PATH", help="start from this run or model file"
    )
    start.add_argument(
        "--from_imagenet",
        action="store_true",
        help="start from the ImageNet encoder, without the non-commercial shipped weights",
    )
    add_net_class_argument(parser)
    add_annotation_arguments(parser)
    options, overrides = parser.parse_known_args(arguments)
    prepare_libraries()
    from crackseg import training

    result = training.finetune(
        options.root,
        options.run_dir,
        options.model,
        from_imagenet=options.from_imagenet,
        net_class=import_net_class(options.net_class),
        reading=parse_annotation_options(options),
        overrides=overrides,
    )
    _print_result(result)
