"""Locating config files and expanding them into an ordered list of layers.

jsonargparse merges and validates the layers. This module adds what it lacks: lookup by name,
`extends`, `for_recipe`, and keeping the arguments of a class that is replaced by another.
"""

import difflib
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

import yaml

from crackseg.errors import InputError, require

Config = dict[str, Any]

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
# A wheel has the experiments inside the package, and a checkout has them beside it.
EXPERIMENTS_DIRECTORY = (
    _PACKAGE_DIRECTORY
    if (_PACKAGE_DIRECTORY / "experiments").is_dir()
    else _PACKAGE_DIRECTORY.parent
) / "experiments"

_CLASS_KEY = r"data|model|model\.(?:init_args\.)?(?:net|loss|schedule|optimizer)"
_SECTION_KEY = (
    rf"{_CLASS_KEY}|trainer|wandb|data\.(?:init_args\.)?(?:augmentation|five_crops|reading)"
)


class _UniqueKeyLoader(yaml.SafeLoader):
    """Rejects duplicate keys, of which PyYAML silently keeps the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        keys = [key.value for key, _ in node.value]
        for index, (key, _) in enumerate(node.value):
            if key.value in keys[:index]:
                raise yaml.MarkedYAMLError(None, None, f"duplicate key {key.value}", key.start_mark)
        return super().construct_mapping(node, deep)


def read_yaml(path: Path) -> Config:
    """Return the mapping in a YAML file. An empty file is an empty mapping."""
    try:
        with path.open("rb") as file:
            content = yaml.load(file, _UniqueKeyLoader)
    except yaml.YAMLError as error:
        problem = " ".join(str(error).split())
        raise InputError(f"{path} is not valid YAML in UTF-8: {problem}. Correct it.") from error
    require(isinstance(content, dict | None), f"{path} must contain a mapping of `key: value`.")
    return content or {}


def find_config(name: str | Path, directory: Path = Path()) -> Path:
    """Resolve `name` as a file or run directory relative to `directory`, or as a bundled config."""
    path = directory / Path(name).expanduser()
    for candidate in (path, path / "config.yaml"):
        if candidate.is_file():
            return candidate
    bundled = sorted(
        file for file in EXPERIMENTS_DIRECTORY.rglob("*.yaml") if file.parent.name != "studies"
    )
    suffix = f"/{Path(name).as_posix().removesuffix('.yaml')}.yaml"
    for file in bundled:
        if f"/{file.relative_to(EXPERIMENTS_DIRECTORY.parent).as_posix()}".endswith(suffix):
            return file
    similar = difflib.get_close_matches(path.stem, [file.stem for file in bundled])
    raise InputError(
        f"There is no config {path}. Pass a YAML file, or the name of one in "
        f"{EXPERIMENTS_DIRECTORY}, such as {', '.join(similar) or 'quickstart'}."
    )


def list_import_directories(paths: Iterable[Path]) -> list[str]:
    """Return the directories of the user's files among `paths`, whose modules are importable.

    A run's directory is excluded, since it may come from someone else.
    """
    directories = dict.fromkeys(path.resolve().parent for path in paths)
    return [
        str(directory)
        for directory in directories
        if not directory.is_relative_to(EXPERIMENTS_DIRECTORY)
        and not (directory / "split.json").exists()
    ]


def _is_container(key: str) -> bool:
    """Return whether the mapping at the dotted `key` holds options, and is not itself a value."""
    return key in ("", "model.init_args", "data.init_args") or bool(re.fullmatch(_SECTION_KEY, key))


def _expand_sections(value: Any, key: str, path: Path) -> list[Any]:
    """Return the `value` of the dotted `key` in file `path` as nested parts that apply in order.

    Sections that are given as files are read. Each dotted key becomes a part of its own, since
    jsonargparse would let `data.root` and `data` in one mapping overwrite each other.
    """
    is_section = re.fullmatch(_SECTION_KEY, key)
    if is_section and isinstance(value, str) and value.lower().endswith((".yaml", ".yml", ".json")):
        section_path = path.parent / Path(value).expanduser()
        require(section_path.is_file(), f"There is no {section_path}. Correct {key} in {path}.")
        value, path = read_yaml(section_path), section_path
    if isinstance(value, str) and re.fullmatch(_CLASS_KEY, key):
        value = {"class_path": value}
    if is_section:
        require(
            isinstance(value, dict | None),
            f"Expected a mapping for {key} in {path}, got {value!r}.",
        )
    if not (_is_container(key) and isinstance(value, dict)):
        return [value]
    first, later = {}, []
    for name in sorted(value, key=lambda n: (str(n).count("."), not str(n).endswith("class_path"))):
        head, *tail = str(name).split(".")
        child = reduce(lambda inner, outer: {outer: inner}, reversed(tail), value[name])
        if child is None and (not key or name == "init_args"):
            continue  # an empty top-level section, or empty init_args, changes nothing
        parts = _expand_sections(child, f"{key}.{head}".lstrip("."), path)
        if not tail:
            first[head] = parts.pop(0)
        later += [{head: part} for part in parts]
    return [first, *later]


def _follow_extends(
    path: Path, visited: set[Path], descendants: tuple[Path, ...] = ()
) -> Iterator[tuple[Path, Config]]:
    """Yield the ancestors of `path` depth first, then `path` itself, each with its content."""
    if path.resolve() in visited:  # applying a shared base again would undo the first parent
        return
    require(path.resolve() not in descendants, f"{path} extends itself. Remove the cycle.")
    config = read_yaml(path)
    require("config" not in config, f"{path} has the key `config`. Use `extends` instead.")
    parents = config.pop("extends", None) or []
    for parent in parents if isinstance(parents, list) else [parents]:
        parent_path = find_config(str(parent), path.parent)
        yield from _follow_extends(parent_path, visited, (*descendants, path.resolve()))
    visited.add(path.resolve())
    yield path, config


def load_layers(paths: Sequence[Path]) -> Iterator[tuple[Path, Config]]:
    """Yield the partial configs that `paths` define, in the order in which they apply.

    Each file yields its own keys, and then its `for_recipe` section for the current `recipe`.
    """
    recipe = None
    for given_path in paths:
        for path, config in _follow_extends(given_path, set()):
            recipe = config.get("recipe") or recipe
            sections = config.pop("for_recipe", {})
            require(
                isinstance(sections, dict) and all(isinstance(s, dict) for s in sections.values()),
                f"for_recipe in {path} must map recipe names to configs, got {sections!r}.",
            )
            for layer in (config, sections.get(str(recipe), {})):
                yield from ((path, part) for part in _expand_sections(layer, "", path))


def _format_leaves(value: Any, key: str = "") -> Iterator[str]:
    if (
        isinstance(value, dict)
        and (value or not key)
        and _is_container(key.removesuffix(".init_args"))
    ):
        for name, child in value.items():
            yield from _format_leaves(child, f"{key}.{name}".lstrip("."))
    else:
        yield f"--{key}={value if isinstance(value, str) else json.dumps(value, default=str)}"


def format_options(config: Config, path: Path) -> list[str]:
    """Return the command-line options that are equivalent to `config`, a mapping in file `path`."""
    return [
        option for part in _expand_sections(config, "", path) for option in _format_leaves(part)
    ]


def _mark_classes(value: Any, key: str = "") -> Any:
    if not isinstance(value, dict):
        return value
    marked = {name: _mark_classes(v, f"{key}.{name}".lstrip(".")) for name, v in value.items()}
    is_class = "class_path" in value and re.fullmatch(_CLASS_KEY, key)
    return {"prior_init_args": "keep", **marked} if is_class else marked


def format_arguments(layers: Sequence[Config], overrides: Sequence[str] = ()) -> list[str]:
    """Return jsonargparse arguments that apply `layers`, and then the options in `overrides`.

    A class that replaces another inherits the arguments that it accepts, so that `--data=Crack500`
    retains the batch size and crop size.
    """
    class_option = re.compile(rf"^--({_CLASS_KEY})(?:\.class_path)?(?==|$)")
    return [
        *(f"--config={json.dumps(_mark_classes(layer), default=str)}" for layer in layers if layer),
        *(class_option.sub(r"--\1:keep", argument) for argument in overrides),
    ]
