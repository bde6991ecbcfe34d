"""Width errors and interval coverage, on real profiles and on rendered cracks."""

import json
import os
from itertools import product
from pathlib import Path

import cv2
import numpy as np

from benchmarks.rendered import render_band
from crackseg.measure import measure

PROFILES_FILE = "width_profiles.json"
RENDERED_WIDTHS_PX = (3, 4, 6, 12, 30, 110, 400)
# Keyword arguments of `render_band`, and the JPEG quality.
CONDITIONS = {
    "sharp, dark": ({"blur": 0.6, "depth": 0.8}, None),
    "typical": ({"blur": 1.0, "depth": 0.6}, None),
    "typical, JPEG 80": ({"blur": 1.0, "depth": 0.6}, 80),
    "blurred": ({"blur": 1.5, "depth": 0.6}, None),
    "faint": ({"blur": 1.0, "depth": 0.3}, None),
    "linear light": ({"blur": 0.8, "depth": 0.8, "gamma": 2.2}, None),
}


def measure_strip(intensities, mask_width=7, offset=0):
    """Extrude a profile into an image, and return the crack under a mask near its middle."""
    image = np.tile(np.round(intensities).astype(np.uint8)[:, None, None], (1, 64, 3))
    mask, top = np.zeros(image.shape[:2], bool), (len(image) - mask_width) // 2 + offset
    mask[top : top + mask_width] = True
    [crack] = measure(mask, photo=image)
    return crack


def score_cracks(cracks, references):
    """Compare the cracks' mean widths with `references`. Unresolved counts as not covered."""
    rows = [(c.mean_width_px, c.mean_width_low_px, c.mean_width_high_px) for c in cracks]
    widths, lower, upper = np.array(rows, float).T
    errors = np.abs(widths - references)
    scores = {
        "with a width": np.isfinite(widths).mean(),
        "mean error": np.nanmean(errors),
        "max error": np.nanmax(errors),
        "within 0.5 px or 5%": np.mean(errors <= np.maximum(0.5, 0.05 * np.array(references))),
        "coverage": np.mean((lower <= references) & (references <= upper)),
        "median interval": np.nanmedian(upper - lower),
    }
    return {"count": len(cracks)} | {name: round(float(x), 3) for name, x in scores.items()}


def _score_real_profiles(records):
    references = np.array([record["width_px"] for record in records])
    sites = np.array([record["site"] for record in records])
    for mask_width, offset in ((7, 0), (15, 0), (3, 3)):
        cracks = np.array([measure_strip(r["intensities"], mask_width, offset) for r in records])
        subsets = {"all": references > 0}
        if mask_width == 7:
            subsets |= {"under 3 px": references < 3, "from 3 px": references >= 3}
            subsets |= {str(site): sites == site for site in np.unique(sites)}
        for name, rows in subsets.items():
            labels = {"profiles": name, "mask width": mask_width, "mask offset": offset}
            yield labels | score_cracks(cracks[rows], references[rows])


def _score_rendered_cracks():
    rng = np.random.default_rng(2027)
    for (name, (options, quality)), width in product(CONDITIONS.items(), RENDERED_WIDTHS_PX):
        cracks = []
        for _ in range(8 if width < 20 else 2):
            image, distances = render_band(width, rng, **options)
            if quality:
                encoded = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
                image = cv2.imdecode(encoded, cv2.IMREAD_COLOR)
            mask_width, offset = rng.uniform(3, width + 10), rng.uniform(-2, 2)
            cracks.append(measure(np.abs(distances - offset) < mask_width / 2, photo=image)[0])
        yield {"condition": name, "width": width} | score_cracks(cracks, width)


def run(options):
    tables = {"rendered cracks, in pixels": list(_score_rendered_cracks())}
    path = Path(os.environ.get("CRACKSEG_DATA", "data"), PROFILES_FILE)
    if path.exists():
        records = json.loads(path.read_text())
        tables["real profiles, in pixels"] = list(_score_real_profiles(records))
    else:
        print(f"Skipped the real profiles, because {path} does not exist.")
    return tables
