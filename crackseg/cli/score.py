"""`crackseg score`."""

import argparse
import json
from collections.abc import Mapping, Sequence
from typing import Any

from crackseg.cli.arguments import add_crack_argument, create_parser, parse_path

EXAMPLES = """\
examples:
  crackseg score predictions/ "$CRACKSEG_DATA/deepcrack/test_lab"
  crackseg score predictions/ labels/ --threshold 0.3 --json
"""


def _format_empty_counts(scores: Mapping[str, Any]) -> str:
    image_count = scores["images"]
    text = (
        f"Empty: {scores['empty_labels']} of {image_count} labels, "
        f"{scores['empty_predictions']} of {image_count} predictions"
    )
    if scores["empty_labels"] == image_count:
        return f"{text}. No label contains a crack, so these scores do not measure detection."
    if scores["empty_labels"] and scores["empty_predictions"]:
        return f"{text}. An image with both empty scores 1 in the means per image."
    return text


def score(arguments: Sequence[str]) -> None:
    parser = create_parser(
        "crackseg score",
        "Score masks or probability maps against the labels of the same names.",
        EXAMPLES,
    )
    parser.argument_default = argparse.SUPPRESS
    parser.add_argument("predictions", type=parse_path, help="directory of images or .npy arrays")
    parser.add_argument(
        "labels", type=parse_path, help="directory of masks, cracks bright on black"
    )
    parser.add_argument("--threshold", type=float, help="minimum crack probability (0.5)")
    parser.add_argument("--tolerance_px", type=int, help="match distance of f1_tolerant (2)")
    add_crack_argument(parser)
    parser.add_argument("--json", action="store_true", help="print JSON, with the P-R curve")
    options = vars(parser.parse_args(arguments))

    # Imported late so that --help is instant.
    from crackseg.metrics import score_directories
    from crackseg.metrics.scores import format_scores

    as_json = options.pop("json", False)
    scores = score_directories(**options)
    if as_json:
        print(json.dumps(scores))
    else:
        print(format_scores(dict(scores), "Images"), _format_empty_counts(scores), sep="\n")
