"""`crackseg check`."""

import argparse
import json
import statistics
from collections.abc import Sequence
from dataclasses import fields

from crackseg import data
from crackseg.cli.arguments import add_annotation_arguments, create_parser, parse_path
from crackseg.errors import InputError, format_count, require

EXAMPLES = """\
Reads masks, LabelMe, COCO and YOLO, and exits with status 1 if the dataset is invalid.

examples:
  crackseg check my_photos/ --sheet labels.jpg
  crackseg check export/ --crack crack,hairline --line_width_px 3 --json
"""
FORMAT_NAMES = {"masks": "mask images", "labelme": "LabelMe", "coco": "COCO", "yolo": "YOLO"}


def parse_annotation_options(arguments: argparse.Namespace) -> data.AnnotationOptions:
    """Collect the options of `add_annotation_arguments`."""
    names = (field.name for field in fields(data.AnnotationOptions))
    return data.AnnotationOptions(**{name: getattr(arguments, name) for name in names})


def _format_report(report: data.ValidationReport) -> str:
    summary = report.to_dict()
    splits = ", ".join(f"{count} {split}" for split, count in summary["splits"].items())
    lines = [f"Images:  {len(report.samples)} read" + (f" ({splits})" if splits else "")]
    if report.samples:
        pair, sizes = report.samples[0].pair, list(summary["sizes"])
        classes = ", ".join(
            f"class {name!r} ({format_count(count, 'shape')})"
            for name, count in report.classes.items()
        )
        foreground = "bright pixels" if pair.options.crack is None else pair.options.crack
        median = statistics.median(sample.crack_fraction for sample in report.samples)
        lines += [
            f"Labels:  {FORMAT_NAMES[report.label_format]}; cracks are {classes or foreground}",
            f"Example: {pair.image_path} with {pair.label_path or 'no label'}",
            f"Sizes:   {' to '.join(dict.fromkeys([sizes[0], sizes[-1]]))}",
            f"Cracks:  {summary['crack_fraction']:.2%} of all pixels, {median:.2%} of the median "
            f"image; none in {format_count(summary['crack_free_photos'], 'image')}",
            f"Copies:  {format_count(summary['copies'], 'duplicate image')}",
        ]
    return "\n".join(lines + [f"Note:    {note}" for note in report.notes])


def check(arguments: Sequence[str]) -> None:
    parser = create_parser("crackseg check", "Validate labeled images before training.", EXAMPLES)
    parser.add_argument("root", type=parse_path, metavar="DIR", help="the dataset directory")
    parser.add_argument("--json", action="store_true", help="print JSON, with every error")
    parser.add_argument(
        "--sheet", type=parse_path, metavar="FILE", help="write a contact sheet of the labels"
    )
    add_annotation_arguments(parser)
    options = parser.parse_args(arguments)
    if sheet := options.sheet:
        is_image = sheet.suffix.lower() in (".jpg", ".jpeg", ".png")
        require(is_image, f"Expected --sheet to end in .jpg or .png, got {sheet}.")
        require(not sheet.exists(), f"--sheet={sheet} exists. Delete it, or choose another path.")
    try:
        report = data.validate_dataset(options.root, parse_annotation_options(options))
    except InputError as error:
        if options.json:
            print(json.dumps({"ok": False, "error": str(error)}))
        raise
    print(json.dumps(report.to_dict()) if options.json else _format_report(report), flush=True)
    if sheet and report.samples:
        data.write_contact_sheet(report, sheet)
    report.require_valid()
    if not options.json:
        if sheet:
            print(f"Sheet:   {sheet}")
        if missing_count := report.count_missing_sources():
            print(f"The labels are valid. To train, add {missing_count} or more distinct images.")
        else:
            print("Ready for training.")
