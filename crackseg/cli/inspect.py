"""`crackseg inspect`."""

import argparse
from collections.abc import Sequence
from typing import Any

from crackseg.cli.arguments import (
    add_crack_argument,
    add_input_arguments,
    add_model_arguments,
    create_parser,
    import_net_class,
    parse_path,
)
from crackseg.errors import format_count, require

TERMS = """\
The shipped weights, which are used unless --model names others, are for non-commercial research
and education only. The MIT licence of the code does not cover them. `crackseg finetune
--from_imagenet` trains a model that does not derive from them. See docs/model_card.md#terms.
"""
EPILOG = f"""\
{TERMS}
examples:
  crackseg inspect photos/ --out report --mm_per_px 0.1 --limit_mm 0.4
  crackseg inspect photos/ --out report --scales scales.csv
  crackseg inspect photos/ --out report --marker_mm 40
  crackseg inspect orthomosaic.tif --out report --min_length_mm 100
  crackseg inspect photos/ --out report --mm_per_px 0.1 --review review.json
  crackseg inspect photos/ --out report --mm_per_px 0.1 --masks report/labelme
"""


def add_inspection_arguments(parser: argparse.ArgumentParser) -> None:
    """Add one option for each field of `InspectionOptions`."""
    parser.add_argument("--mm_per_px", type=float, metavar="X", help="millimeters per pixel")
    parser.add_argument(
        "--scales", type=parse_path, metavar="CSV", help="each photo's mm_per_px, points or corners"
    )
    parser.add_argument(
        "--marker_mm", type=float, metavar="S", help="take the scale from a marker of this side"
    )
    parser.add_argument("--limit_mm", type=float, metavar="W", help="flag cracks wider than this")
    parser.add_argument("--limit_px", type=float, metavar="W", help="the same, without a scale")
    parser.add_argument(
        "--min_length_px", type=float, default=12, metavar="L", help="omit shorter cracks (12)"
    )
    parser.add_argument(
        "--min_length_mm", type=float, default=0, metavar="L", help="the same, with a scale (0)"
    )
    parser.add_argument(
        "--review", type=parse_path, metavar="JSON", help="apply the decisions of a review.json"
    )
    parser.add_argument(
        "--masks",
        type=parse_path,
        metavar="PATH",
        help="measure this directory of masks or LabelMe files, or COCO file, and run no model",
    )
    parser.add_argument(
        "--accept_edited_photos",
        action="store_true",
        help="use --masks and --review even if their images have since been retouched or tagged",
    )
    parser.add_argument(
        "--segment_missing", action="store_true", help="predict the masks that --masks lacks"
    )
    add_crack_argument(parser)
    parser.add_argument(
        "--line_width_px", type=float, default=5, metavar="N", help="of lines in annotations (5)"
    )
    parser.add_argument("--metadata", action="store_true", help="report camera, time and GPS")
    parser.add_argument("--title", metavar="TEXT", help="the report's title")
    parser.add_argument("--site", metavar="TEXT", help="the structure or location")
    parser.add_argument("--inspector", metavar="NAME", help="who inspected it")
    add_model_arguments(parser)


def parse_inspection_arguments(
    parser: argparse.ArgumentParser, arguments: Sequence[str]
) -> dict[str, Any]:
    """Return keyword arguments, with `--out` as `output_directory` and `net_class` imported."""
    options = vars(parser.parse_intermixed_args(arguments))
    options["output_directory"] = options.pop("out")
    return options | {"net_class": import_net_class(options["net_class"])}


def inspect(arguments: Sequence[str]) -> None:
    parser = create_parser(
        "crackseg inspect", "Segment and measure the cracks in images, and write a report.", EPILOG
    )
    add_input_arguments(parser)
    add_inspection_arguments(parser)
    options = parse_inspection_arguments(parser, arguments)
    from crackseg.inspection import inspect_images
    from crackseg.io.image_job import format_failures

    report = inspect_images(**options)
    cracks, image_count = report.cracks, len(report.images) + len(report.failures)
    summary = (
        f"Inspected {len(report.images)} of {format_count(image_count, 'image')}: "
        f"{format_count(len(cracks), 'crack')}, "
        f"{sum(not crack.max_width_px for crack in cracks)} of unresolved width"
    )
    if report.limit.value is not None:
        summary += f"; {report.count_cracks('yes')} over the limit"
        summary += f" and {report.count_cracks('unknown')} unknown"
    if any(image.review for image in report.images):
        rejected_count = sum(len(image.rejected_cracks) for image in report.images)
        excluded_count = sum(len(image.excluded_cracks) for image in report.images)
        summary += f"; not counting {rejected_count} rejected and {excluded_count} excluded"
    if report.skipped:
        summary += f"; {format_count(len(report.skipped), 'other file')} not inspected"
    print(f"{summary}.\nReport: {options['output_directory'] / 'report.html'}")
    messages = [failure.message for failure in report.failures]
    require(not messages, format_failures(messages, image_count))
