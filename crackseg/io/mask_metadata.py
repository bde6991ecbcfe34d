"""The provenance of a mask, stored in its file so that it survives copying and renaming."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from PIL.PngImagePlugin import PngImageFile, PngInfo

from crackseg.errors import InputError
from crackseg.io.readers.dispatch import read_geotiff_header
from crackseg.io.readers.pillow import open_with_pillow

CHUNK_KEYWORD = "crackseg"


@dataclass(frozen=True)
class MaskMetadata:
    """The JSON object in the tEXt chunk `CHUNK_KEYWORD` of a PNG, or in a GeoTIFF's description."""

    image_sha256: str  # of the source image file
    mask_sha256: str  # of the pixels as they were written; see `compute_mask_sha256`
    predicted: bool

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    def to_png_info(self) -> PngInfo:
        png_info = PngInfo()
        png_info.add_text(CHUNK_KEYWORD, self.to_json())
        return png_info


def compute_mask_sha256(mask: NDArray[np.bool_]) -> str:
    return compute_banded_mask_sha256([mask])


def compute_banded_mask_sha256(row_bands: Iterable[NDArray[Any]]) -> str:
    """Hash a mask in consecutive bands, of which all but the last have a multiple of 8 rows."""
    digest = hashlib.sha256()
    for band in row_bands:
        digest.update(np.packbits(band).tobytes())
    return digest.hexdigest()


def read_mask_metadata(path: Path) -> MaskMetadata | None:
    """Return None unless `path` is a readable PNG or GeoTIFF file with a valid record."""
    try:
        if header := read_geotiff_header(path):
            fields = json.loads(header.description)
        else:
            with PngImageFile(path) as image:
                # `text` decodes the pixels, to reach chunks that an editor has moved behind them.
                fields = json.loads(image.info.get(CHUNK_KEYWORD) or image.text[CHUNK_KEYWORD])
        return MaskMetadata(fields["image_sha256"], fields["mask_sha256"], fields["predicted"])
    except OSError, SyntaxError, ValueError, KeyError, TypeError:
        return None


def is_unreviewed_prediction(path: Path) -> bool:
    """Return whether `path` is a predicted mask whose pixels have not been edited."""
    metadata = read_mask_metadata(path)
    if metadata is None or not metadata.predicted:
        return False
    try:
        if read_geotiff_header(path):
            from crackseg.io.geotiff import iterate_row_bands

            return compute_banded_mask_sha256(iterate_row_bands(path)) == metadata.mask_sha256
        with path.open("rb") as file:
            image = open_with_pillow(file, ["PNG"])
            if image.has_transparency_data and image.convert("LA").getextrema()[1] != (255, 255):
                return False
            gray_levels = np.asarray(image.convert("L"))
    except InputError, OSError, SyntaxError, ValueError, Image.DecompressionBombError:
        return False
    mask = gray_levels == 255
    is_binary = np.count_nonzero(gray_levels) == np.count_nonzero(mask)
    return is_binary and compute_mask_sha256(mask) == metadata.mask_sha256
