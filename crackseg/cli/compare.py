"""`crackseg compare`."""

import logging
from collections.abc import Sequence
from typing import get_args

from crackseg.cli.arguments import create_parser, parse_path
from crackseg.cli.inspect import TERMS, add_inspection_arguments, parse_inspection_arguments
from crackseg.errors import format_count, require

logger = logging.getLogger(__name__)

EPILOG = f"""\
--out also receives the report of AFTER. The options for the scale, --masks and --review describe
AFTER; the scale of BEFORE follows from the registration.

{TERMS}
examples:
  crackseg compare 2026/wall.jpg 2027/wall.jpg --out changes
  crackseg compare 2026/ 2027/ --out changes-2027 --marker_mm 40
  crackseg compare 2027/ 2028/ --out changes-2028 --marker_mm 40 --before_report changes-2027
"""


def compare(arguments: Sequence[str]) -> None:
    parser = create_parser(
        "crackseg compare", "Register two surveys, and report which cracks have grown.", EPILOG
    )
    parser.add_argument("before", type=parse_path, metavar="BEFORE", help="image or directory")
    parser.add_argument("after", type=parse_path, metavar="AFTER", help="likewise, paired by name")
    parser.add_argument(
        "--out", required=True, type=parse_path, metavar="DIR", help="output directory"
    )
    parser.add_argument(
        "--before_report",
        type=parse_path,
        metavar="DIR",
        help="take the cracks of BEFORE and their numbers from this report or comparison",
    )
    add_inspection_arguments(parser)
    options = parse_inspection_arguments(parser, arguments)
    from crackseg.inspection import compare_images
    from crackseg.inspection.comparison.results import Status
    from crackseg.io.image_job import format_failures

    comparison = compare_images(**options)
    images = comparison.images
    for image in images:
        if image.cause and not image.has_failed:
            logger.warning("%s is not compared: %s.", image.name, image.cause)
    counts = ", ".join(
        f"{count} {status.replace('_', ' ')}"
        for status in get_args(Status)
        if (count := comparison.count_cracks(status))
    )
    print(
        f"Compared {sum(not image.cause for image in images)} of "
        f"{format_count(len(images), 'image')}. Cracks: {counts or 'none'}.\n"
        f"Changes: {options['output_directory'] / 'changes.html'}"
    )
    messages = [f"{image.name}: {image.cause}." for image in comparison.failures]
    summary = format_failures(messages, len(images))
    if any(str(image.cause).startswith("not registered") for image in images):
        summary += (
            "\nCheck that each pair shows the same surface, sharply and with a large overlap."
        )
    require(not messages, summary)
