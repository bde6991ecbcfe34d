"""JPEG decoding that detects corrupt data.

libjpeg conceals corrupt data and emits a warning, which Pillow discards. simplejpeg raises the
first warning as an error, but some warnings are harmless and would hide a later one.
"""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import simplejpeg
from numpy.typing import NDArray

# Some encoders leave a few bytes after a scan. More means that the decoder lost synchronization.
MAX_EXTRANEOUS_BYTES = 16
# Scan data may end in repeated bytes, so this many are kept when padding is removed.
KEPT_PADDING_BYTES = 4
ZERO_RUN = bytes(64)

DHT, SOI, EOI, SOS = b"\xff\xc4", b"\xff\xd8", b"\xff\xd9", b"\xff\xda"
END_OF_BLOCK = 0
SEGMENT_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")
SEQUENTIAL_FRAME_MARKER = re.compile(rb"\xff[\xc0\xc1\xc9]")
METADATA_MARKER = re.compile(rb"\xff[\xe0-\xef\xfe]")
RESTART_MARKER = re.compile(rb"(\xff[\xd0-\xd7])")
EXTRANEOUS_BYTES_WARNING = re.compile(r"(\d+) extraneous bytes")
CORRUPTION_WARNING = re.compile(r"Corrupt JPEG data|Premature end|Inconsistent progression")


class Segment(NamedTuple):
    header: bytes  # marker, length and parameters
    scan_data: bytes = b""


def _split_segments(data: bytes) -> list[Segment]:
    """Return the segments of the first image, without the causes of harmless header warnings.

    These are metadata, bytes between segments, unused scan parameters and a missing EOI marker.
    """
    segments, position, is_sequential = [Segment(SOI)], 2, False
    match = SEGMENT_MARKER.search(data, position)
    while match and match[0] != EOI:
        position = match.end() + int.from_bytes(data[match.end() : match.end() + 2])
        header = data[match.start() : position]
        match = SEGMENT_MARKER.search(data, position)
        is_sequential |= bool(SEQUENTIAL_FRAME_MARKER.match(header))
        if header.startswith(SOS):
            header = header[:-3] + b"\x00\x3f\x00" if is_sequential else header
            segments.append(Segment(header, data[position : match.start() if match else None]))
        elif not METADATA_MARKER.match(header):
            segments.append(Segment(header))
    # Without EOI, a progressive file may lack whole scans.
    return [*segments, Segment(EOI)] if match or is_sequential else segments


def _iterate_first_ac_symbols(segments: list[Segment]) -> Iterator[int]:
    """Yield the symbol whose code is all zero bits, for each AC Huffman table."""
    for header, _ in segments:
        tables = header[4:] if header.startswith(DHT) else b""
        while len(tables) > 17:  # class and index, 16 code counts, symbols
            if tables[0] >> 4:
                yield tables[17]
            tables = tables[17 + sum(tables[1:17]) :]


def _validate_zero_runs(segments: list[Segment]) -> None:
    """Raise ValueError for zeroed bytes, which libjpeg often decodes without a warning.

    An intact sequential scan has long zero runs only if they encode uniform blocks.
    """
    if (
        any(SEQUENTIAL_FRAME_MARKER.match(header) for header, _ in segments)
        and any(symbol != END_OF_BLOCK for symbol in _iterate_first_ac_symbols(segments))
        and any(
            ZERO_RUN in interval.rstrip(b"\x00\xff")
            for _, scan_data in segments
            if ZERO_RUN in scan_data
            for interval in RESTART_MARKER.split(scan_data)
        )
    ):
        raise ValueError("part of the JPEG data is overwritten with zeros")


def _remove_padding(data: bytes) -> bytes:
    return data[: len(data.rstrip(data[-1:])) + KEPT_PADDING_BYTES]


def _has_consecutive_restart_markers(scan_data: bytes) -> bool:
    indices = [marker[1] for marker in RESTART_MARKER.findall(scan_data)]
    return all((following - index) % 8 == 1 for index, following in pairwise(indices))


def _find_first_warning(segments: list[Segment]) -> str:
    data = b"".join(header + scan_data for header, scan_data in segments)
    try:
        is_cmyk = simplejpeg.decode_jpeg_header(data)[2] in ("CMYK", "YCCK")
        # The smallest output size skips most of the inverse DCT.
        simplejpeg.decode_jpeg(data, "CMYK" if is_cmyk else "GRAY", min_height=1, min_width=1)
    except ValueError as error:
        return str(error)
    return ""


def validate_jpeg(data: bytes) -> None:
    """Raise ValueError if the scan data of the first image in `data` is corrupt or incomplete."""
    segments = _split_segments(data)
    _validate_zero_runs(segments)
    warning = _find_first_warning(segments)
    if warning.endswith("extraneous bytes before marker 0xd9"):
        segments[-2] = Segment(segments[-2].header, _remove_padding(segments[-2].scan_data))
        warning = _find_first_warning(segments)
    elif EXTRANEOUS_BYTES_WARNING.search(warning):
        segments = [
            Segment(header, b"".join(map(_remove_padding, RESTART_MARKER.split(scan_data))))
            for header, scan_data in segments
        ]
        warning = _find_first_warning(segments)
    match = EXTRANEOUS_BYTES_WARNING.search(warning)
    is_harmless = (
        match is not None
        and int(match[1]) <= MAX_EXTRANEOUS_BYTES
        and all(_has_consecutive_restart_markers(scan_data) for _, scan_data in segments)
    )
    if CORRUPTION_WARNING.search(warning) and not is_harmless:
        raise ValueError(warning)


def decode_regular_jpeg(data: bytes, is_gray: bool) -> NDArray[np.uint8] | None:
    """Return the pixels, or None if libjpeg warns about `data` and `validate_jpeg` must decide."""
    try:
        pixels: NDArray[np.uint8] = simplejpeg.decode_jpeg(data, "GRAY" if is_gray else "RGB")
    except ValueError:
        return None
    if ZERO_RUN in data:
        _validate_zero_runs(_split_segments(data))
    return pixels
