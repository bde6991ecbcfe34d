"""Benchmark crackseg against its alternatives. Run it on an idle machine."""

import argparse
import importlib
import json
import platform

import torch
from tabulate import tabulate

import crackseg
from benchmarks import page
from crackseg.errors import InputError
from crackseg.training import hardware

# Each is a module with `run(options) -> {title: rows}` and optionally `add_arguments(parser)`.
DEFAULT_PARTS = ["training", "optimizations", "networks", "segmenting", "measuring", "commands"]
DEFAULT_PARTS += ["widths", "markers", "mosaics"]
OTHER_PARTS = ["accuracy", "generalization", "scale_invariance", "race", "finetuning", "gpu"]
OTHER_PARTS += ["budgets", "batched_inference", "repeatability", "comparison"]


def main(argv=None):
    parts = {
        name: importlib.import_module(f"benchmarks.{name}") for name in DEFAULT_PARTS + OTHER_PARTS
    }
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument(
        "--parts", nargs="+", choices=parts, default=DEFAULT_PARTS, help="default: %(default)s"
    )
    parser.add_argument(
        "--save", action="store_true", help="write benchmarks/results/PART.json and the docs"
    )
    for name, module in parts.items():
        if hasattr(module, "add_arguments"):
            module.add_arguments(parser.add_argument_group(name, module.__doc__))
    options = parser.parse_args(argv)
    environment = hardware.describe_hardware(torch.device("cpu")) | {
        "python": platform.python_version(),
        "torch": torch.__version__,
        "crackseg": crackseg.__version__,
    }
    print(", ".join(f"{key}: {value}" for key, value in environment.items()))
    for name in options.parts:
        tables = parts[name].run(options)
        for title, rows in tables.items():
            print(f"\n{title}\n\n{tabulate(rows, 'keys', 'github', floatfmt='.4g')}", flush=True)
        if options.save:
            record = json.dumps({"hardware": environment, **tables}, indent=1)
            (page.RESULTS_DIRECTORY / f"{name}.json").write_text(record + "\n")
    if options.save:
        page.write_pages()


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        raise SystemExit(f"error: {error}") from None
