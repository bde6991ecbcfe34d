"""`crackseg export`."""

from collections.abc import Sequence

from crackseg.cli.arguments import (
    add_net_class_argument,
    create_parser,
    import_net_class,
    parse_path,
)

EPILOG = """\
examples:
  crackseg export runs/cpu/sead_deepcrack/seed0 --out sead.onnx
  crackseg export my_model --out my_model.onnx --int8 photos/
"""


def export(arguments: Sequence[str]) -> None:
    parser = create_parser(
        "crackseg export",
        "Write a model as one ONNX file, with its normalization and threshold.",
        EPILOG,
    )
    parser.add_argument(
        "model", nargs="?", type=parse_path, help="run directory or model file (the shipped model)"
    )
    parser.add_argument("--out", required=True, type=parse_path, metavar="FILE.onnx")
    parser.add_argument(
        "--int8",
        type=parse_path,
        metavar="DIR",
        help="quantize to 8 bits, calibrated on this directory of typical images with cracks",
    )
    add_net_class_argument(parser)
    options = parser.parse_args(arguments)
    from crackseg.inference.export import export_model

    result = export_model(
        options.model,
        options.out,
        calibration_directory=options.int8,
        net_class=import_net_class(options.net_class),
    )
    agreement = (
        f"It agrees with PyTorch to {result.relative_error:.0e}."
        if result.int8_f1 is None
        else f"In int8 its masks agree with PyTorch's to F1 {result.int8_f1:.3f}."
    )
    print(
        f"Wrote {result.path}: {result.info.net_name} at threshold {result.info.threshold:g}, "
        f"{result.path.stat().st_size / 1e6:.1f} MB. {agreement}"
    )
