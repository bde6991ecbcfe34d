"""The variation of the crack count and the total length over five versions of an image."""

import cv2
import numpy as np

from benchmarks.segmenting import get_deepcrack_directory
from crackseg import Model
from crackseg.io.images import read_image
from crackseg.measure import measure

IMAGE_STEP = 6  # every sixth test image; the rules were tuned on training images
SHIFT_PX, BRIGHTNESS, BLUR_SIGMA_PX = 13, 0.7, 1.0
MIN_LENGTH_PX = 12  # the default of `inspect`


def generate_versions(image):
    """Yield the image as it is, shifted, rotated by 90 degrees, darker and blurred."""
    yield image
    padding = (SHIFT_PX, 0), (SHIFT_PX, 0), (0, 0)
    yield np.pad(image, padding, "reflect")[:-SHIFT_PX, :-SHIFT_PX]
    yield np.rot90(image)
    yield np.rint(BRIGHTNESS * image).astype(np.uint8)
    yield cv2.GaussianBlur(image, (0, 0), BLUR_SIGMA_PX)


def _measure_version(model, image):
    """Return the count and total length of the mask's components, and those of the cracks."""
    result = model.segment(np.ascontiguousarray(image))
    components = measure(result.mask, min_length_px=MIN_LENGTH_PX)
    cracks = measure(result.mask, None, result.photo, MIN_LENGTH_PX, logits=result.logits)
    return [(len(rows), sum(row.length_px for row in rows)) for rows in (components, cracks)]


def run(options):
    paths = sorted((get_deepcrack_directory() / "test_img").glob("*.jpg"))[::IMAGE_STEP]
    model, rows = Model(device="cpu"), []
    for zoom in (1, 2):
        images = (
            cv2.resize(read_image(path), None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)
            for path in paths
        )
        # Indexed by image, version, method and quantity.
        results = np.array(
            [[_measure_version(model, v) for v in generate_versions(image)] for image in images]
        )
        for method, (counts, lengths) in zip(
            ("connected components", "cracks"), results.transpose(2, 3, 0, 1), strict=True
        ):
            length_ranges = 100 * np.ptp(lengths, axis=1) / lengths.mean(axis=1).clip(1)
            rows.append(
                {
                    "images": f"{len(paths)} at {zoom}x",
                    "rows": method,
                    "mean count": round(counts.mean(), 1),
                    "mean count range": round(np.ptp(counts, axis=1).mean(), 2),
                    "mean length range, %": round(length_ranges.mean(), 1),
                    "median length range, %": round(np.median(length_ranges), 1),
                }
            )
    return {"repeatability": rows}
