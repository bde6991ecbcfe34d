"""Rendering docs/configuration.md from the classes' signatures and docstrings."""

import dataclasses
import importlib
import inspect
import json
import re
import typing
from collections.abc import Iterator
from typing import Any, NamedTuple

import docstring_parser
from lightning import LightningDataModule, LightningModule
from torch import nn

from crackseg.training.loggers import WandbOptions
from tools.publishing import ROOT
from tools.publishing.pages import TEMPLATES

CONFIG_REFERENCE_PATH = ROOT / "docs/configuration.md"
# For each config key, the base class of its values and the modules that provide them.
SECTIONS: dict[str, tuple[type, list[str]]] = {
    "model": (LightningModule, ["crackseg.training.segmenter", "crackseg.training.classifier"]),
    "model.net": (nn.Module, ["crackseg.nets"]),
    "model.loss": (nn.Module, ["crackseg.training.losses"]),
    "model.schedule": (object, ["crackseg.training.schedules"]),
    "data": (LightningDataModule, ["crackseg.data"]),
}


class Argument(NamedTuple):
    name: str
    type: str
    default: str
    description: str


class ClassReference(NamedTuple):
    name: str
    class_path: str | None  # None for abstract classes and for dataclasses
    summary: str
    arguments: list[Argument]
    base_name: str | None  # the class that receives **kwargs


def _format_type(annotation: Any) -> str:
    text = annotation.__name__ if isinstance(annotation, type) else str(annotation)
    return re.sub(r"\b(?:\w+\.)+(?=\w)", "", text)


def _format_default(default: Any) -> str:
    if default is inspect.Parameter.empty:
        return "required"
    try:
        return f"`{json.dumps(default)}`"
    except TypeError:  # an instance, whose class is a generated subclass if it is a lazy_instance
        names = (cls.__name__ for cls in type(default).__mro__)
        return f"`{next(name for name in names if 'Lazy' not in name)}`"


def _get_parameters(cls: type) -> list[inspect.Parameter]:
    return list(inspect.signature(cls.__init__, eval_str=True).parameters.values())[1:]


def _get_base(cls: type) -> type | None:
    """Return the next class of crackseg that has a constructor, if `cls` passes **kwargs on."""
    passes_kwargs = any(p.kind is p.VAR_KEYWORD for p in _get_parameters(cls))
    if passes_kwargs or "__init__" not in vars(cls):
        for base in cls.__mro__[1:]:
            if base.__module__.startswith("crackseg.") and "__init__" in vars(base):
                return base
    return None


def _find_dataclasses(annotation: Any) -> Iterator[type]:
    if isinstance(annotation, type) and dataclasses.is_dataclass(annotation):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from _find_dataclasses(argument)


def _describe_class(cls: type, class_path: str | None) -> ClassReference:
    base = _get_base(cls)
    docstring, base_docstring = (
        docstring_parser.parse(inspect.cleandoc(one.__doc__ or "")) for one in (cls, base or cls)
    )
    documented = [*base_docstring.params, *docstring.params]
    descriptions = {item.arg_name: item.description or "" for item in documented}
    arguments = [
        Argument(
            parameter.name,
            _format_type(parameter.annotation),
            _format_default(parameter.default),
            " ".join(descriptions.get(parameter.name, "").split()),
        )
        for parameter in (_get_parameters(cls) if "__init__" in vars(cls) else ())
        if parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
    ]
    summary = " ".join((docstring.description or "").split())
    return ClassReference(cls.__name__, class_path, summary, arguments, base and base.__name__)


def _collect_classes(base: type, module_names: list[str]) -> dict[type, str | None]:
    """Map each subclass of `base` to its class path. Their shared bases come first."""
    class_paths = {
        cls: f"{module_name}.{name}"
        for module_name in module_names
        for name, cls in inspect.getmembers(importlib.import_module(module_name), inspect.isclass)
        if cls.__module__.startswith(module_name)
        and issubclass(cls, base)
        and not (name.startswith("_") or inspect.isabstract(cls) or typing.is_protocol(cls))
    }
    bases = dict.fromkeys(filter(None, map(_get_base, class_paths)))
    return dict.fromkeys(sorted(bases, key=lambda cls: len(cls.__mro__))) | class_paths


def render_config_reference() -> str:
    sections = {key: _collect_classes(*source) for key, source in SECTIONS.items()}
    annotations = [p.annotation for cls in sections["data"] for p in _get_parameters(cls)]
    groups = [cls for annotation in annotations for cls in _find_dataclasses(annotation)]
    sections["data"] |= dict.fromkeys(groups)
    sections["wandb"] = {WandbOptions: None}
    references = {
        key: [_describe_class(cls, class_path) for cls, class_path in classes.items()]
        for key, classes in sections.items()
    }
    return TEMPLATES.get_template("configuration.md.jinja").render(sections=references)
