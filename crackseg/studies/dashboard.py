"""Uploading the studies' runs to wandb, and saving a workspace view for each table."""

import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import wandb
import wandb_workspaces.reports.v2.interface as panels
import wandb_workspaces.workspaces.interface as workspaces
from wandb_workspaces.expr import Metric

from crackseg.config.catalog import find_studies, list_run_names, load_stored_tables
from crackseg.errors import InputError, format_truncated_list, require
from crackseg.runs import Run
from crackseg.studies.grouping import build_all_tables
from crackseg.studies.plots import CURVE_TITLES
from crackseg.studies.report import require_runs
from crackseg.studies.table_formats import format_markdown
from crackseg.studies.tables import ResultTable
from crackseg.system import disable_telemetry


@dataclass(frozen=True)
class Dashboard:
    excluded_runs: list[Run]  # in no study, or not on a public dataset
    uploads: list[Path]  # wandb's run directories
    views: list[tuple[str, str | None]]  # each view's name and URL, which is None in a dry run


def _make_section(name: str, contents: list[Any]) -> workspaces.Section:
    layout = workspaces.SectionLayoutSettings(columns=len(contents), rows=1)
    return workspaces.Section(name=name, panels=contents, layout_settings=layout, is_open=True)


def _make_view(table: ResultTable, entity: str, project: str) -> workspaces.Workspace:
    """A view's charts draw all of its runs, so each table of comparable runs has its own view."""
    sections = [_make_section("Table", [panels.MarkdownPanel(format_markdown([table]))])]
    if not all(run.saved_test for run in table.runs):  # saved tests are not logged to wandb
        logged_keys = {key for run in table.runs for row in run.history for key in row}
        curves = [
            panels.LinePlot(title=title, x="epoch", y=[key])
            for key, title in CURVE_TITLES.items()
            if key in logged_keys
        ]
        pr_curve = panels.LinePlot(title="P-R curve", x="pr_curve/recall", y=["pr_curve/precision"])
        overlays = panels.MediaBrowser(media_keys=["test/predictions"])
        if table.is_validation_only:
            sections.append(_make_section("Curves", curves))
        else:
            sections.append(_make_section("Curves", [*curves, pr_curve]))
            sections.append(_make_section("Predictions", [overlays]))
    id_files = [run.directory.wandb_id for row in table.shared_recipe_rows for run in row.runs]
    run_ids = [file.read_text() for file in id_files if file.exists()]
    return workspaces.Workspace(
        entity=entity,
        project=project,
        name=table.title,
        sections=sections,
        settings=workspaces.WorkspaceSettings(x_axis="epoch", max_runs=50),
        runset_settings=workspaces.RunsetSettings(filters=[Metric("ID").isin(run_ids)]),
    )


def _select_unsynced(directories: Sequence[Path]) -> list[Path]:
    return [directory for directory in directories if not any(directory.glob("*.wandb.synced"))]


def _sync(directories: Sequence[Path], entity: str, project: str) -> None:
    if directories:  # without arguments, `wandb sync` would upload everything in ./wandb
        command = ["wandb", "sync", "--yes", "--include-online"]
        command += [f"--entity={entity}", f"--project={project}"]
        subprocess.call([sys.executable, "-m", *command, *(str(d.resolve()) for d in directories)])
    # Its exit code is 0 even if uploads fail.
    failed = _select_unsynced(directories)
    require(not failed, f"{format_truncated_list(failed)} did not upload. Repeat the command.")


def _log_in(entity: str | None) -> str:
    """Check that wandb is online and has credentials, and return the entity to upload to."""
    mode = wandb.setup().settings.mode
    require(
        mode not in ("offline", "dryrun", "disabled"),
        f"wandb's mode is {mode}, so nothing can be uploaded. Unset WANDB_MODE or run "
        "`wandb online`, or preview the upload with --dry_run.",
    )
    require(
        wandb.login(prompt=False),
        "You are not logged in to wandb. Run `wandb login`, or preview the upload with --dry_run.",
    )
    entity = entity or wandb.Api().default_entity
    if not entity:
        raise InputError("Your wandb account has no default entity. Pass --entity.")
    return entity


@disable_telemetry()
def publish_dashboard(
    runs_directory: Path | str = "runs",
    entity: str | None = None,
    project: str = "crackseg",
    dry_run: bool = False,
) -> Dashboard:
    """Upload the studies' unsynced runs on public datasets, and save a view for each table.

    Args:
        runs_directory: A directory with finished runs at any depth.
        entity: The wandb user or team. By default the account's default entity.
        project: The wandb project.
        dry_run: Return what would be uploaded, without contacting wandb.
    """
    all_runs = require_runs(runs_directory)
    user_specs = load_stored_tables(runs_directory)
    user_names = list_run_names(user_specs)
    runs = [
        run
        for run in all_runs
        if run.is_public
        and ((name := run.record["experiment"]) in user_names or find_studies(name))
    ]
    require(
        bool(runs),
        f"{runs_directory} has no run of a study on a public dataset, and others are not uploaded.",
    )
    excluded_runs = [run for run in all_runs if run not in runs]
    # The label of a user's row without public runs may name a private dataset.
    tables = [
        replace(table, rows=[r for r in table.rows if r.runs])
        if table.spec in user_specs
        else table
        for table in build_all_tables(runs, user_specs)
    ]
    # The upload of an online run, whose name lacks the prefix, may have timed out.
    uploads = _select_unsynced(
        [path for run in runs for path in sorted(run.directory.path.glob("wandb/*run-*"))]
    )
    if dry_run:
        return Dashboard(excluded_runs, uploads, [(table.title, None) for table in tables])
    try:
        entity = _log_in(entity)
        _sync(uploads, entity, project)
        views = [_make_view(table, entity, project) for table in tables]
        return Dashboard(excluded_runs, uploads, [(view.name, view.save().url) for view in views])
    except wandb.Error as error:
        raise InputError(f"wandb failed: {error}\nCheck the network and `wandb login`.") from error
    finally:
        if not wandb.run:  # teardown would finish the caller's run
            wandb.teardown()
