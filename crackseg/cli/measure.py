"""`crackseg measure`."""

import json
from collections.abc import Sequence

from crackseg.cli.arguments import add_crack_argument, create_parser, parse_path

EPILOG = """\
These are the widths of the mask. `crackseg inspect` measures widths on the image.

examples:
  crackseg measure results/masks/wall.png
  crackseg measure wall_mask.png --mm_per_px 0.2 --json
"""
MAX_ROW_COUNT = 30


def measure(arguments: Sequence[str]) -> None:
    parser = create_parser("crackseg measure", "Measure each crack in a mask.", EPILOG)
    parser.add_argument("mask", type=parse_path, metavar="MASK", help="bright cracks on black")
    parser.add_argument("--mm_per_px", type=float, metavar="X", help="millimeters per pixel")
    parser.add_argument("--json", action="store_true", help="print JSON, including centerlines")
    add_crack_argument(parser)
    options = parser.parse_args(arguments)
    from tabulate import tabulate

    from crackseg.measure.cracks import measure as measure_mask
    from crackseg.measure.cracks import read_crack_mask

    cracks = measure_mask(read_crack_mask(options.mask, options.crack), options.mm_per_px)
    records = [crack.to_dict(include_centerline=options.json) for crack in cracks]
    if options.json:
        print(json.dumps({"mm_per_px": options.mm_per_px, "cracks": records}))
        return
    unit, width_format = ("mm", ".2f") if options.mm_per_px else ("px", ".1f")
    total_length = sum(record[f"length_{unit}"] for record in records)
    print(f"Cracks: {len(cracks)}, total length {total_length:,.1f} {unit}")
    keys = [f"{key}_{unit}" for key in ("length", "mean_width", "p95_width", "max_width")]
    keys += [f"area_{unit}2", "direction_deg", "branch_count"]
    rows = [[number, *map(record.get, keys)] for number, record in enumerate(records, 1)]
    if rows:
        formats = ("", ".1f", *[width_format] * 3, ".1f", ".0f", "")
        print(tabulate(rows[:MAX_ROW_COUNT], ["", *keys], floatfmt=formats))
    if len(rows) > MAX_ROW_COUNT:
        print(f"--json also lists the {len(rows) - MAX_ROW_COUNT} shorter cracks.")
