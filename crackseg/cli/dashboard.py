"""`crackseg dashboard`."""

import os
from collections.abc import Sequence

from crackseg.cli.arguments import create_parser, parse_path

EPILOG = """\
examples:
  crackseg dashboard
  crackseg dashboard runs/cpu --entity my-team --dry_run
"""


def dashboard(arguments: Sequence[str]) -> None:
    parser = create_parser(
        "crackseg dashboard",
        "Upload the studies' runs on public datasets to wandb, and save a workspace there.",
        EPILOG,
    )
    parser.add_argument(
        "runs", nargs="?", default="runs", type=parse_path, help="searched recursively (runs)"
    )
    parser.add_argument("--entity", help="wandb user or team (your default entity)")
    parser.add_argument(
        "--project", default=os.environ.get("WANDB_PROJECT", "crackseg"), help="(%(default)s)"
    )
    parser.add_argument("--dry_run", action="store_true", help="only list what would be uploaded")
    options = parser.parse_args(arguments)
    from crackseg.studies import publish_dashboard

    dashboard = publish_dashboard(options.runs, options.entity, options.project, options.dry_run)
    for run in dashboard.excluded_runs:
        reason = "is in no study" if run.is_public else "is not on a public dataset"
        print(f"Excluded: {run.directory.path} {reason}.")
    for directory in dashboard.uploads:
        print(f"{'To upload' if options.dry_run else 'Uploaded'}: {directory.parents[1]}")
    for name, url in dashboard.views:
        print(f"{name}: {url}" if url else f"View to save: {name}")
