"""Digests of the users' classes that a config names, so that edited code is a changed setting."""

import ast
import inspect
import json
import pkgutil
import re
import sys
from collections.abc import Iterator
from importlib.util import resolve_name
from pathlib import Path
from types import ModuleType

from crackseg.errors import is_user_file
from crackseg.runs.settings import Config, Settings, compute_digest, select_result_settings

SOURCE_PREFIX = "source."  # of a digest's key in `settings`, before the class path
_DEFINITIONS = (ast.ClassDef, ast.FunctionDef)


def _iterate_bindings(node: ast.AST) -> Iterator[tuple[str, ast.AST, ast.AST]]:
    """Yield each name that `node` binds in its scope, with the binding node and its parent."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, _DEFINITIONS):
            yield child.name, child, node
        elif isinstance(child, ast.alias):
            yield (child.asname or child.name).partition(".")[0], child, node
        elif isinstance(child, ast.Assign | ast.AnnAssign | ast.AugAssign):
            for name in ast.walk(child):
                if isinstance(name, ast.Name) and isinstance(name.ctx, ast.Store):
                    yield name.id, child, node
        else:
            yield from _iterate_bindings(child)


def _list_import_targets(
    alias: ast.alias, statement: ast.AST, module: ModuleType, name: str
) -> list[tuple[str, str]]:
    """Return each (module, name) to which an import `statement` of `module` may bind `name`."""
    if not isinstance(statement, ast.ImportFrom):
        return [(alias.name, "*")]
    origin = resolve_name("." * statement.level + (statement.module or ""), module.__package__)
    return [(origin, name if alias.name == "*" else alias.name), (f"{origin}.{alias.name}", "*")]


def _iterate_definitions(
    module: ModuleType | None, name: str, visited: set[tuple[str, str]]
) -> Iterator[str]:
    """Yield the code of `name` ("*" for all) in a user's `module`, and of the names it uses."""
    if not module or not is_user_file(Path(getattr(module, "__file__", None) or "")):
        return
    if (module.__name__, name) in visited or not str(module.__file__).endswith(".py"):
        return
    visited.add((module.__name__, name))
    for bound_name, node, parent in _iterate_bindings(ast.parse(inspect.getsource(module))):
        if name != "*" and bound_name not in (name, "*"):
            continue
        if isinstance(node, ast.alias):
            for origin, imported_name in _list_import_targets(node, parent, module, name):
                yield from _iterate_definitions(sys.modules.get(origin), imported_name, visited)
            continue
        for child in ast.walk(node):
            if isinstance(child, _DEFINITIONS) and ast.get_docstring(child) is not None:
                del child.body[0]
            elif isinstance(child, ast.Name):
                yield from _iterate_definitions(module, child.id, visited)
        yield ast.unparse(node)


def compute_source_digests(config: Config) -> Settings:
    """Return a digest for each class of a resolved `config` that is not part of a library.

    Comments, docstrings, formatting and definitions that the class does not use have no effect.
    """
    digests = {}
    for class_path in re.findall(
        r'class_path": "([\w.]+)"', json.dumps(select_result_settings(config))
    ):
        value = pkgutil.resolve_name(class_path)
        if code := "\n".join(_iterate_definitions(inspect.getmodule(value), value.__name__, set())):
            digests[SOURCE_PREFIX + class_path] = compute_digest(code)
    return digests
