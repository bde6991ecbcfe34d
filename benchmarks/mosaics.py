"""Time and memory of `segment` and `inspect` on rendered orthomosaics, dense and sparse."""

import json
import tempfile
from pathlib import Path

import cv2
import numpy as np
import rasterio
from rasterio.transform import Affine
from rasterio.windows import Window

from benchmarks.timing import time_command

TILE_SIZE_PX = 1024
UTM_TRANSFORM = Affine(0.002, 0, 500_000, 0, -0.002, 5_000_000)
# The side in tiles, and the rows of tiles that hold data. The last one is sparse, and has 2 GP.
LAYOUTS = (2, 2), (5, 5), (44, 1)


def render_tile(size=TILE_SIZE_PX, crack_width=6):
    """Return RGB bands (3, size, size) with one crack, which continues in the tile to the right."""
    rng, x = np.random.default_rng(0), np.arange(size)
    phase = 2 * np.pi * x / size
    center = size * (0.5 + 0.06 * np.sin(phase) + 0.01 * np.sin(7 * phase))
    coverage = np.clip(crack_width / 2 + 0.5 - np.abs(x[:, None] - center), 0, 1)
    texture = cv2.resize(rng.standard_normal((size // 4, size // 4)), (size, size))
    gray = cv2.GaussianBlur((160 + 6 * texture) * (1 - 0.75 * coverage), (0, 0), 0.8)
    return np.stack([gray.astype(np.uint8)] * 3)


def write_mosaic(path, side_tiles, row_count):
    """Write a square mosaic whose first `row_count` rows of tiles hold one crack each."""
    side, tile = side_tiles * TILE_SIZE_PX, render_tile()
    profile = {"count": 3, "dtype": "uint8", "crs": "EPSG:32632", "transform": UTM_TRANSFORM}
    options = {"tiled": True, "sparse_ok": True, "compress": "deflate", "zlevel": 1}
    with rasterio.open(path, "w", "GTiff", side, side, **profile, **options) as dataset:
        for corner in TILE_SIZE_PX * np.argwhere(np.ones((side_tiles, row_count))):
            dataset.write(tile, window=Window(*corner, TILE_SIZE_PX, TILE_SIZE_PX))


def run(options):
    rows = []
    for side_tiles, row_count in LAYOUTS:
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "mosaic.tif")
            write_mosaic(path, side_tiles, row_count)
            megapixels = side_tiles * TILE_SIZE_PX**2 / 1e6
            row = {"MP": side_tiles * megapixels, "MP with data": row_count * megapixels}
            for command in ("segment", "inspect"):
                usage = time_command(command, path, "--out", Path(directory, command))
                row |= {f"{command}, {key}": value for key, value in usage.to_row().items()}
            [record] = json.loads(Path(directory, "inspect/cracks.json").read_text())["photos"]
            rows.append(row | {"cracks found": f"{len(record['cracks'])} of {row_count}"})
    return {"mosaics": rows}
