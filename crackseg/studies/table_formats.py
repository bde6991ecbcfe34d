"""Tables as Markdown, LaTeX and CSV. User-supplied names are escaped in each format."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import count

from tabulate import LATEX_ESCAPE_RULES, tabulate

from crackseg.io.files import escape_csv_formula
from crackseg.studies.columns import STANDARD_COLUMNS
from crackseg.studies.tables import NOT_RUN, CellText, ResultTable

# pdfLaTeX rejects Greek text, which labels use for hyperparameters.
GREEK_ESCAPES = {
    letter: rf"$\{unicodedata.name(letter).split()[-1].lower().replace('lamda', 'lambda')}$"
    for letter in "αβγδεζηθικλμνξπρστυφχψω"
}
LATEX_ESCAPES = str.maketrans(
    LATEX_ESCAPE_RULES | GREEK_ESCAPES | {"±": r"$\pm$", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
)


def create_identifiers(tables: Iterable[ResultTable]) -> list[str]:
    """Return a unique name for each table, which is valid as a file name and as a LaTeX label."""
    identifiers: list[str] = []
    for table in tables:
        folds = f"-{fold['folds']}fold" if table.runs and (fold := table.runs[0].fold) else ""
        name = f"{table.spec.name}-{table.budget}{folds}".lower()
        stem = re.sub(r"[^a-z0-9_]+", "-", name).strip("-")[:100]
        candidates = (stem + f"-{number}" * (number > 1) for number in count(1))
        identifiers.append(next(name for name in candidates if name not in identifiers))
    return identifiers


def _escape_markdown(text: object) -> str:
    return re.sub(r"([\\`*|<>\[\]&$~]|(?<!\w)_|_(?!\w))", r"\\\1", " ".join(str(text).split()))


def format_markdown(tables: Iterable[ResultTable], heading: str = "##") -> str:
    """Format each table with its caption, under its title at the level of `heading`."""
    sections = []
    for table in tables:
        # Only the label can hold a user's text.
        headings, *rows = (
            [_escape_markdown(label), *map(str, cells)] for label, *cells in table.format_grid()
        )
        grid = tabulate(rows, headings, "github", disable_numparse=True)
        title, caption = _escape_markdown(table.title), _escape_markdown(table.caption)
        sections.append(f"{heading} {title}\n\n{grid}\n\n{caption}\n")
    return "\n".join(sections)


def _escape_latex(text: object) -> str:
    return " ".join(str(text).split()).translate(LATEX_ESCAPES)


def _format_latex_cell(cell: CellText) -> str:
    value = re.sub(r"(?<!\w)-(?=\d)", "$-$", cell.value.translate(LATEX_ESCAPES))
    return (rf"\textbf{{{value}}}" if cell.is_best else value) + cell.suffix.translate(
        LATEX_ESCAPES
    )


def format_latex(tables: Sequence[ResultTable]) -> str:
    sections = ["% Needs \\usepackage{booktabs} and \\usepackage{graphicx}.\n"]
    for identifier, table in zip(create_identifiers(tables), tables, strict=True):
        grid = table.format_grid()
        header, *body = (
            " & ".join([_escape_latex(label), *map(_format_latex_cell, cells)]) + r" \\"
            for label, *cells in grid
        )
        lines = [
            r"\begin{table}[ht]",
            r"\centering",
            rf"\caption{{{_escape_latex(f'{table.title}. {table.caption}')}}}",
            rf"\label{{tab:{identifier}}}",
            r"\smallskip",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{'l' * len(grid[0])}}}",
            *(r"\toprule", header, r"\midrule", *body, r"\bottomrule"),
            r"\end{tabular}}",
            r"\end{table}",
        ]
        sections.append("\n".join(lines) + "\n")
    return "\n".join(sections)


def format_csv(tables: Sequence[ResultTable]) -> str:
    cell_suffixes, difference_suffixes = ("", "_spread", "_paper"), ("_difference", "_low", "_high")
    columns = [*STANDARD_COLUMNS, *(key for table in tables for key in table.spec.columns)]
    headings = ["table", "budget", "net", "seeds"]
    headings += (key + suffix for key in dict.fromkeys(columns) for suffix in cell_suffixes)
    headings += ["method", "experiment", "folds", "reference"]
    headings += (
        key + suffix
        for key in dict.fromkeys(key for table in tables for key in table.differences)
        for suffix in difference_suffixes
    )
    buffer = io.StringIO()
    writer = csv.DictWriter(buffer, headings, lineterminator="\n")
    writer.writeheader()
    for table in tables:
        for row in table.rows:
            texts = {"table": table.spec.name, "budget": table.budget, "net": row.label}
            texts["method"] = table.caption
            numbers: dict[str, float | None] = {}
            if row.runs:
                texts["budget"] = row.runs[0].record["budget"]
                texts["experiment"] = row.runs[0].record["experiment"]
                numbers["folds"] = row.runs[0].conditions.get("folds")
            if table.reference:
                texts["reference"] = table.reference.label
            for key, cell in row.cells.items():
                values = *cell, *table.differences.get(key, {}).get(row, ())
                names = (key + suffix for suffix in cell_suffixes + difference_suffixes)
                numbers |= zip(names, values, strict=False)
            writer.writerow(
                {key: escape_csv_formula(text) for key, text in texts.items()}
                | {key: f"{value:.6g}" for key, value in numbers.items() if value is not None}
                | {"seeds": row.seed_count or NOT_RUN}
            )
    return buffer.getvalue()
