"""`crackseg marker`."""

from collections.abc import Sequence

from crackseg.cli.arguments import create_parser, parse_path
from crackseg.errors import require
from crackseg.io.files import write_atomically

EPILOG = """\
The page fits A4 and Letter. Print it at 100%, and check its ruler.

examples:
  crackseg marker --out marker.pdf
  crackseg inspect photos/ --out report --marker_mm 40
"""


def marker(arguments: Sequence[str]) -> None:
    parser = create_parser(
        "crackseg marker", "Write a sheet of ArUco markers, which give images their scale.", EPILOG
    )
    parser.add_argument("--out", required=True, type=parse_path, metavar="PDF", help="output file")
    parser.add_argument(
        "--marker_mm", type=float, default=40, metavar="S", help="side of the black square (40)"
    )
    options = parser.parse_args(arguments)
    from crackseg.inspection.marker_sheet import render_marker_sheet

    path = options.out
    require(path.suffix.lower() == ".pdf", f"Expected --out to end in .pdf, got {path}.")
    content = render_marker_sheet(options.marker_mm)
    require(
        not path.exists() or path.read_bytes() == content,
        f"{path} exists with other content, and is kept. Pass another --out.",
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)
    print(f"Wrote {path}. Print it at 100%, and pass --marker_mm {options.marker_mm:g} to inspect.")
