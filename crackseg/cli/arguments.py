"""The argument parser and the argument groups that several commands share."""

import argparse
import pkgutil
import sys
from pathlib import Path
from typing import Any

from crackseg.errors import InputError


def create_parser(command: str, description: str, epilog: str) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(
        prog=command,
        description=description,
        epilog=epilog,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,  # unknown options are forwarded as config overrides
        suggest_on_error=True,
    )


def parse_path(text: str) -> Path:
    if not text:  # an unset shell variable must not select the working directory
        raise argparse.ArgumentTypeError("the path is empty")
    return Path(text).expanduser()


def add_input_arguments(parser: argparse.ArgumentParser) -> None:
    """Add `inputs` and `--out`."""
    parser.add_argument(
        "inputs", nargs="+", type=parse_path, metavar="INPUT", help="images or directories"
    )
    parser.add_argument(
        "--out", required=True, type=parse_path, metavar="DIR", help="output directory"
    )


def add_image_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the input arguments, `--overlays` and `--probabilities`."""
    add_input_arguments(parser)
    parser.add_argument("--overlays", action="store_true", help="also draw cracks on the images")
    parser.add_argument("--probabilities", action="store_true", help="also write probability maps")


def add_net_class_argument(parser: argparse.ArgumentParser) -> None:
    """Add `--net_class`, whose value `import_net_class` resolves."""
    parser.add_argument(
        "--net_class", metavar="MODULE.CLASS", help="the model's net class, if it is not bundled"
    )


def import_net_class(class_path: str | None) -> Any:
    """Import the class that `--net_class` names, searching the working directory too."""
    if not class_path:
        return None
    sys.path.append(str(Path.cwd()))
    try:
        return pkgutil.resolve_name(class_path)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"--net_class={class_path} cannot be imported ({error}). Expected MODULE.CLASS."
        ) from error


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    """Add `--model`, `--threshold`, `--device`, `--batched` and `--net_class`."""
    parser.add_argument(
        "--model", type=parse_path, metavar="PATH", help="run directory, model file or ONNX file"
    )
    parser.add_argument("--threshold", type=float, help="minimum crack probability, 0 to 1")
    parser.add_argument("--device", choices=("auto", "cpu", "cuda"), default="auto")
    parser.add_argument(
        "--batched", choices=("fp32", "fp16"), help="batch tiles on the GPU, in this precision"
    )
    add_net_class_argument(parser)


def add_crack_argument(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--crack", metavar="WHAT", help="bright, dark, or values, #rrggbb colors or class names"
    )


def add_annotation_arguments(parser: argparse.ArgumentParser) -> None:
    """Add one option for each field of `AnnotationOptions`."""
    group = parser.add_argument_group("interpretation of ambiguous labels")
    add_crack_argument(group)
    group.add_argument("--line_width_px", type=float, metavar="N", help="width of polylines")
    group.add_argument("--polygons", choices=("outlines", "lines"), help="what polygons represent")
    group.add_argument(
        "--orientation", choices=("upright", "stored"), help="of labels on EXIF-rotated images"
    )
    group.add_argument(
        "--unlabelled", choices=("crack_free", "skip"), help="how to treat unannotated images"
    )
    group.add_argument(
        "--skip_unusable", action="store_true", help="skip images with invalid labels"
    )
    group.add_argument(
        "--accept_predictions", action="store_true", help="accept unedited crackseg predictions"
    )
    group.add_argument("--label_format", choices=("masks", "labelme", "coco", "yolo"))
    group.add_argument("--encoding", metavar="NAME", help="of annotation files, if not UTF-8")
