"""`crackseg segment`."""

import argparse
import time
from collections.abc import Sequence
from typing import Any

from crackseg.cli.arguments import (
    add_image_arguments,
    add_model_arguments,
    create_parser,
    import_net_class,
)
from crackseg.errors import InputError, format_count, format_truncated_list

EPILOG = """\
photos/a/b.jpg gives DIR/masks/a/b.png, and a GeoTIFF gives a georeferenced .tif.
Only unedited files that crackseg wrote are replaced.

examples:
  crackseg segment wall.jpg --out results --overlays
  crackseg segment photos/ more_photos/ --out results --model runs/cpu/sead_deepcrack/seed0
"""


def run_segmentation(options: argparse.Namespace, **model_options: Any) -> None:
    """Call `segment_images`, print its summary, and raise InputError if any image failed.

    Args:
        options: The parsed options of `add_image_arguments`.
        model_options: The arguments of `segment_images` that select and configure the model.
    """
    start_time = time.perf_counter()
    from crackseg.inference.pipeline import segment_images
    from crackseg.io.image_job import format_failures

    summary = segment_images(
        options.inputs,
        options.out,
        overlays=options.overlays,
        probabilities=options.probabilities,
        **model_options,
    )
    fractions = summary.crack_fractions.values()
    image_count = len(fractions) + len(summary.failures)
    print(
        f"Segmented {len(fractions)} of {format_count(image_count, 'image')} "
        f"in {time.perf_counter() - start_time:.1f} s; "
        f"{sum(fraction > 0 for fraction in fractions)} with cracks.\nModel: {summary.model}"
    )
    for kind in sorted({kind for paths in summary.output_paths.values() for kind in paths}):
        print(f"{kind.capitalize()}: {options.out / kind}")
    if summary.failures:
        message = format_failures(summary.failures.values(), image_count)
        if summary.stale_masks:
            message += (
                f"\n  Left from an earlier run: {format_truncated_list(summary.stale_masks)}."
            )
        raise InputError(message)


def segment(arguments: Sequence[str]) -> None:
    parser = create_parser(
        "crackseg segment", "Write a mask for each image: 255 on cracks, 0 elsewhere.", EPILOG
    )
    add_image_arguments(parser)
    add_model_arguments(parser)
    options = parser.parse_intermixed_args(arguments)
    run_segmentation(
        options,
        model=options.model,
        device=options.device,
        threshold=options.threshold,
        net_class=import_net_class(options.net_class),
        batched=options.batched,
    )
