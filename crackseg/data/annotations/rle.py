"""Decoding of COCO's run-length encoding."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from crackseg.errors import require
from crackseg.io.images import Size


def _decompress_counts(text: str) -> list[int]:
    """Decode COCO's string form, a signed varint with 5 payload bits per character.

    From the fourth count on, each is stored as the difference from the count two before it.
    """
    counts: list[int] = []
    value = shift = 0
    for character in text:
        code = ord(character) - ord("0")
        require(0 <= code < 64 and shift < 64, "has an invalid RLE string")
        value |= (code & 0x1F) << shift
        shift += 5
        if not code & 0x20:
            value -= 1 << shift if code & 0x10 else 0
            counts.append(value + (counts[-2] if len(counts) > 2 else 0))
            value = shift = 0
    return counts


def decode_rle(rle: dict[str, Any], size: Size) -> NDArray[np.int64]:
    """Return the rows and columns (2, N) of a compressed or uncompressed RLE's foreground.

    Runs may have length zero. pycocotools does not expose the counts, and returns uninitialized
    memory if they sum to less than the pixel count.
    """
    width, height = size
    require(list(rle["size"]) == [height, width], "has another size than the image")
    counts = _decompress_counts(rle["counts"]) if isinstance(rle["counts"], str) else rle["counts"]
    require(
        sum(counts) == width * height and min(counts) >= 0, "has runs that do not fill the image"
    )
    gaps, lengths = np.array(counts[0:-1:2], np.int64), np.array(counts[1::2], np.int64)
    indices = np.repeat(gaps.cumsum(), lengths) + np.arange(lengths.sum())
    return np.array(np.divmod(indices, height)[::-1])
