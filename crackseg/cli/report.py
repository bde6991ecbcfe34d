"""`crackseg report`."""

from collections.abc import Sequence

from crackseg.cli.arguments import create_parser, parse_path

EPILOG = """\
examples:
  crackseg report
  crackseg report runs/cpu --out paper/tables
"""


def report(arguments: Sequence[str]) -> None:
    parser = create_parser(
        "crackseg report", "Build tables, plots and a web page from run directories.", EPILOG
    )
    parser.add_argument(
        "runs", nargs="?", default="runs", type=parse_path, help="searched recursively (runs)"
    )
    parser.add_argument("--out", type=parse_path, help="output directory (RUNS/report)")
    options = parser.parse_args(arguments)
    from crackseg.studies import write_report

    report = write_report(options.runs, options.out)
    print(f"Runs and tests: {len(report.runs)}. Tables with results: {len(report.tables)}.")
    print(*report.files, sep="\n")
