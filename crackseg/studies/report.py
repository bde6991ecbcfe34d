"""The report on a directory of runs: tables in three formats, plots and a self-contained page."""

import base64
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from crackseg.config.catalog import load_stored_tables
from crackseg.errors import require
from crackseg.io.files import write_atomically
from crackseg.runs import Run, find_runs
from crackseg.studies.grouping import build_all_tables
from crackseg.studies.plots import render_plots
from crackseg.studies.table_formats import (
    create_identifiers,
    format_csv,
    format_latex,
    format_markdown,
)
from crackseg.studies.tables import ResultTable


@dataclass(frozen=True)
class Report:
    runs: list[Run]
    tables: list[ResultTable]
    files: list[Path]


def _encode_data_url(content: bytes, suffix: str) -> str:
    subtype = "jpeg" if suffix == ".jpg" else "png"
    return f"data:image/{subtype};base64,{base64.b64encode(content).decode()}"


def _read_data_url(path: Path) -> str:
    return _encode_data_url(path.read_bytes(), path.suffix) if path.exists() else ""


def _iterate_examples(table: ResultTable) -> Iterator[list[str]]:
    """Yield the data URLs of each example's image, its label and each row's first prediction."""
    directories = [row.runs[0].directory for row in table.rows if row.runs]
    for index in count():
        image, label, _ = directories[0].get_example_paths(index)
        if not image.exists():
            return
        urls = [_read_data_url(image), _read_data_url(label)]
        for directory in directories:
            _, own_label, prediction = directory.get_example_paths(index)
            # A row that was tested on other images has no prediction for this one.
            urls.append(_read_data_url(prediction) if _read_data_url(own_label) == urls[1] else "")
        yield urls


def _render_page(tables: dict[str, ResultTable], plots: dict[str, dict[str, bytes]]) -> str:
    environment = Environment(
        loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined
    )
    return environment.get_template("report.html").render(
        tables=tables,
        plots=plots,
        encode_data_url=_encode_data_url,
        iterate_examples=_iterate_examples,
    )


def require_runs(runs_directory: Path | str) -> list[Run]:
    """Return `find_runs(runs_directory)`, and raise InputError if it is empty."""
    runs = find_runs(runs_directory)
    require(
        bool(runs),
        f"There is no finished run in {runs_directory}. Run a study, such as `make ablations`.",
    )
    return runs


def write_report(
    runs_directory: Path | str = "runs", output_directory: Path | str | None = None
) -> Report:
    """Write tables.md, tables.tex, tables.csv, report.html and plots/, for the tables with runs.

    Args:
        runs_directory: A directory with finished runs at any depth.
        output_directory: By default `report` in `runs_directory`.
    """
    runs = require_runs(runs_directory)
    directory = Path(output_directory or Path(runs_directory, "report"))
    require(
        not (directory / "cracks.json").exists(),
        f"{directory} holds an inspection report, whose report.html is kept. Pass another --out.",
    )
    tables = build_all_tables(runs, load_stored_tables(runs_directory))
    named_tables = dict(zip(create_identifiers(tables), tables, strict=True))
    plots = {identifier: render_plots(table) for identifier, table in named_tables.items()}
    texts = {
        directory / "tables.md": format_markdown(tables),
        directory / "tables.tex": format_latex(tables),
        directory / "tables.csv": format_csv(tables),
        directory / "report.html": _render_page(named_tables, plots),
    }
    contents = {path: text.encode() for path, text in texts.items()}
    for identifier, files in plots.items():
        contents |= {directory / "plots" / f"{identifier}-{n}": data for n, data in files.items()}
    (directory / "plots").mkdir(parents=True, exist_ok=True)
    for path, content in contents.items():
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(content)
    return Report(runs, tables, list(contents))
