"""Parsers of the class lists that annotation tools export."""

import csv
import json
from collections.abc import Callable
from functools import cache
from pathlib import Path

import yaml

from crackseg.data.annotations.text import read_text
from crackseg.errors import InputError

# Class names by class index or mask value, which is written as --crack takes it.
ClassTable = dict[str, str]
Parser = Callable[[str], ClassTable]


def _parse_lines(text: str) -> ClassTable:
    names = (line.strip() for line in text.strip().splitlines())
    return {str(index): name for index, name in enumerate(names) if name}


def _parse_ultralytics_yaml(text: str) -> ClassTable:
    content = yaml.safe_load(text)
    if not isinstance(content, dict) or "names" not in content:
        return {}
    names = [content["names"]] if isinstance(content["names"], str) else content["names"]
    pairs = names.items() if isinstance(names, dict) else enumerate(names)
    return {str(index): str(name) for index, name in pairs}


def _parse_labelme_names(text: str) -> ClassTable:
    """Line numbers are mask values only if the background comes first."""
    table = _parse_lines(text)
    return table if "background" in table.get("0", "").casefold() else {}


def _format_color(channels: list[int]) -> str:
    return str(channels[0]) if len(set(channels)) == 1 else f"#{bytes(channels).hex()}"


def _parse_cvat_labelmap(text: str) -> ClassTable:
    rows = (line.split(":") for line in text.splitlines() if not line.startswith("#"))
    return {_format_color([*map(int, row[1].split(","))]): row[0] for row in rows if any(row[1:2])}


def _parse_supervisely_colors(text: str) -> ClassTable:
    return {_format_color(channels): name for name, channels in json.loads(text).items()}


def _parse_roboflow_csv(text: str) -> ClassTable:
    rows = csv.reader(text.splitlines(), skipinitialspace=True)
    return {row[0]: row[1] for row in rows if row[1:] and row[0].isdecimal()}


YOLO_PARSERS: dict[str, Parser] = {
    "*.y*ml": _parse_ultralytics_yaml,
    "classes.txt": _parse_lines,
    "obj.names": _parse_lines,
}
MASK_PARSERS: dict[str, Parser] = {
    "label_names.txt": _parse_labelme_names,
    "class_names.txt": _parse_labelme_names,
    "labelmap.txt": _parse_cvat_labelmap,
    "obj_class_to_machine_color.json": _parse_supervisely_colors,
    "_classes.csv": _parse_roboflow_csv,
}


def create_table_finder(
    root: Path, parsers: dict[str, Parser], encoding: str | None
) -> Callable[[Path], ClassTable]:
    """Return a cached function from a directory to the nearest class table, up to `root`.

    Args:
        root: The dataset directory.
        parsers: A parser for each file name pattern, in order of precedence.
        encoding: The encoding of the files. None means UTF-8.
    """

    @cache
    def find_table(directory: Path) -> ClassTable:
        for pattern, parse in parsers.items():
            for path in sorted(directory.glob(pattern, case_sensitive=False)):
                try:
                    if not path.name.startswith(".") and (
                        table := parse(read_text(path, encoding))
                    ):
                        return table
                except (yaml.YAMLError, csv.Error, ValueError, TypeError, AttributeError) as error:
                    cause = " ".join(str(error).split())
                    raise InputError(
                        f"{path} cannot be read as a class list ({cause}). Correct or remove it."
                    ) from error
        return {} if directory == root else find_table(directory.parent)

    return find_table
