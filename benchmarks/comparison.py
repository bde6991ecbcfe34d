"""The error rates and the speed of `compare`, on simulated surveys of real images."""

import tempfile
from collections import defaultdict
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from scipy.spatial import KDTree

from benchmarks import survey_pairs
from benchmarks.segmenting import get_deepcrack_directory, make_mosaic
from benchmarks.timing import time_command
from crackseg import Model
from crackseg.inspection import compare_images
from crackseg.io.images import read_image, read_pixel_values

MAX_MARK_DISTANCE_PX = 8
TUNING_IMAGE_COUNT = 100  # of DeepCrack's 237 test images, after a seeded shuffle
CASES = {
    "unchanged": ["none"],
    "extension": survey_pairs.EXTENSION_METHODS,
    "widening": survey_pairs.WIDENING_METHODS,
}


def add_arguments(parser):
    parser.add_argument(
        "--pair_counts",
        type=int,
        nargs=3,
        default=(100, 39, 40),
        metavar="N",
        help="unchanged, extended and widened pairs (default: %(default)s)",
    )


def _generate_pairs(root, case_index, methods, count):
    """Yield each method and its pair. The images are those that no rule was tuned on."""
    rng = np.random.default_rng([1, case_index])
    paths = np.random.default_rng(0).permutation(sorted((root / "test_img").glob("*.jpg")))
    paths = cycle(rng.permutation(paths[TUNING_IMAGE_COUNT:]))
    for method in islice(cycle(methods), count):
        for path in paths:
            label = read_pixel_values(root / "test_lab" / f"{path.stem}.png") > 0
            if pair := survey_pairs.simulate_surveys(read_image(path), label, method, rng):
                yield method, pair
                break


def _compare_pair(model, case, before, after, curve):
    """Return whether the pair is registered, whether a change is reported, and its size."""
    with tempfile.TemporaryDirectory() as directory:
        paths = [Path(directory, name) for name in ("before.png", "after.png", "out")]
        for path, image in zip(paths, (before, after), strict=False):
            Image.fromarray(image).save(path, compress_level=1)
        (image,) = compare_images(*paths, model).images
    if case == "unchanged":
        is_reported = any(change.new_px or change.wider_px for change in image.changes)
        return not image.cause, is_reported, np.nan
    for change in image.changes:
        marks, statuses, size = (
            (change.new_px, ("longer", "new"), change.length_change_px)
            if case == "extension"
            else (change.wider_px, ("wider",), change.width_change_px)
        )
        distance = min((KDTree(curve).query(line)[0].min() for line in marks), default=np.inf)
        if change.status in statuses and distance < MAX_MARK_DISTANCE_PX:
            return True, True, size
    return not image.cause, False, np.nan


def _summarize_outcomes(name, outcomes):
    is_registered, is_reported, sizes = np.array(outcomes, float).T
    return {
        "pairs": name,
        "count": len(outcomes),
        "not registered": int((1 - is_registered).sum()),
        "change reported": int(is_reported.sum()),
        "reported, %": round(100 * is_reported.mean(), 1),
        "median size, px": round(np.nanmedian(sizes), 2) if np.isfinite(sizes).any() else None,
    }


def _time_commands(root):
    """Time both commands on 12 MP of tiled images, seen from two positions."""
    before, rng = make_mosaic(root / "test_img", 3000, 4000), np.random.default_rng(0)
    homography = np.vstack([cv2.getRotationMatrix2D((2000, 1500), 4, 1.1), (1e-5, 0, 1)])
    with tempfile.TemporaryDirectory() as directory:
        after = survey_pairs.simulate_view(before, homography, rng)
        for name, image in (("before.jpg", before), ("after.jpg", after)):
            Image.fromarray(image).save(Path(directory, name), quality=92)
        usages = {
            command: time_command(command, *inputs, "--out", command, cwd=directory)
            for command, *inputs in (
                ("inspect", "after.jpg"),
                ("compare", "before.jpg", "after.jpg"),
            )
        }
    return [
        {"command": command, **usage.to_row()}
        | {"times inspect": round(usage.seconds / usages["inspect"].seconds, 2)}
        for command, usage in usages.items()
    ]


def run(options):
    root, model, rows = get_deepcrack_directory(), Model(device="cpu"), []
    for index, (case, count) in enumerate(zip(CASES, options.pair_counts, strict=True)):
        outcomes = defaultdict(list)
        for method, pair in _generate_pairs(root, index, CASES[case], count):
            outcome = _compare_pair(model, case, *pair)
            for name in {case: None, f"{case}, {method}".removesuffix(", none"): None}:
                outcomes[name].append(outcome)
        rows += [_summarize_outcomes(*item) for item in outcomes.items()]
    return {"detection": rows, "12 MP": _time_commands(root)}
