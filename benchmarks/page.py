"""Render the docs in benchmarks/pages from the records: `python -m benchmarks.page`."""

import json
from pathlib import Path

import jinja2

DIRECTORY = Path(__file__).resolve().parent
RESULTS_DIRECTORY = DIRECTORY / "results"
STAGES_DIRECTORY = DIRECTORY.parent / "experiments/results/shipped"
DOCS_DIRECTORY = DIRECTORY.parent / "docs"
PAGE_NAMES = sorted(path.stem for path in DIRECTORY.glob("pages/*.md.jinja"))


def format_table(rows):
    """Format dicts as a Markdown table with a column per key. Floats keep 3 significant digits."""

    def format_cell(value):
        if isinstance(value, float):
            return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
        return str(value)

    keys = list(dict.fromkeys(key for row in rows for key in row))
    lines = [[key[0].upper() + key[1:] for key in keys], ["---"] * len(keys)]
    lines += [[format_cell(row.get(key, "")) for key in keys] for row in rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _load_records(directory):
    paths = sorted(directory.glob("*.json"))
    return {path.stem: json.loads(path.read_text("utf-8")) for path in paths}


def render_page(name, results_directory=RESULTS_DIRECTORY):
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(DIRECTORY / "pages"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["table"] = format_table
    environment.filters["index_by"] = lambda rows, key: {row[key]: row for row in rows}
    records, stages = _load_records(results_directory), _load_records(STAGES_DIRECTORY)
    text = environment.get_template(f"{name}.jinja").render(
        records=records, stages=stages, **records
    )
    return f"<!-- `python -m benchmarks.page` renders benchmarks/pages/{name}.jinja. -->\n{text}"


def write_pages():
    for name in PAGE_NAMES:
        (DOCS_DIRECTORY / name).write_text(render_page(name), "utf-8")


if __name__ == "__main__":
    write_pages()
