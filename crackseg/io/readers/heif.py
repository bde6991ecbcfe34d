"""HEIC decoding, and detection of zeroed data in HEIC and AVIF files (ISO/IEC 23008-12)."""

import io
from collections.abc import Iterator
from typing import cast

import numpy as np
from PIL import Image

from crackseg.io.orientation import compose_heif_orientation
from crackseg.io.raster import Raster

CODED_ITEM_TYPES = (b"hvc1", b"av01")
# Arithmetic coding produces no such run. Metadata and padding do, so only coded items are searched.
ZERO_RUN = bytes(256)


def _iterate_boxes(data: memoryview) -> Iterator[tuple[bytes, memoryview]]:
    """Yield the type and payload of each box."""
    while len(data) >= 8:
        size, header_size = int.from_bytes(data[:4]) or len(data), 8
        if size == 1:
            size, header_size = int.from_bytes(data[8:16]), 16
        yield bytes(data[4:8]), data[header_size:size]
        data = data[max(size, header_size) :]


def _find_coded_item_ids(iinf: memoryview) -> Iterator[int]:
    for _, entry in _iterate_boxes(iinf[8 if iinf[0] else 6 :]):
        id_end = 8 if entry[0] == 3 else 6
        if bytes(entry[id_end + 2 : id_end + 6]) in CODED_ITEM_TYPES:
            yield int.from_bytes(entry[4:id_end])


def _iterate_file_extents(iloc: memoryview) -> Iterator[tuple[int, int, int]]:
    """Yield the item ID, file offset and length of each extent."""
    version, stream = iloc[0], io.BytesIO(iloc[6:])
    offset_size, length_size = divmod(iloc[4], 16)
    base_offset_size, index_size = divmod(iloc[5], 16)
    id_size = 4 if version == 2 else 2

    def read_integer(size: int) -> int:
        return int.from_bytes(stream.read(size))

    for _ in range(read_integer(id_size)):
        item_id = read_integer(id_size)
        construction_method = read_integer(2) % 16 if version else 0
        data_reference, base_offset = read_integer(2), read_integer(base_offset_size)
        for _ in range(read_integer(2)):
            stream.read(index_size if version else 0)
            offset, length = read_integer(offset_size), read_integer(length_size)
            if construction_method == data_reference == 0:
                yield item_id, base_offset + offset, length


def validate_heif(data: bytes) -> None:
    """Raise ValueError if a coded image in `data`, whose header is valid, has a zeroed range."""
    meta = dict(_iterate_boxes(memoryview(data))).get(b"meta", memoryview(b""))
    boxes = dict(_iterate_boxes(meta[4:]))
    if b"iinf" not in boxes or b"iloc" not in boxes:  # a sequence without still images
        return
    item_ids = set(_find_coded_item_ids(boxes[b"iinf"]))
    for item_id, offset, length in _iterate_file_extents(boxes[b"iloc"]):
        if item_id in item_ids and data.find(ZERO_RUN, offset, offset + length) >= 0:
            raise ValueError("part of the image data is overwritten with zeros")


class HeifReader:
    """Reads the primary image with pillow-heif, without registering its Pillow plugin."""

    def __init__(self, data: bytes) -> None:
        from pillow_heif import open_heif

        self._data, self._file = data, open_heif(data, convert_hdr_to_8bit=False)
        self._image = self._file[self._file.primary_index]
        self.pixel_count: int = self._image.size[0] * self._image.size[1]

    def count_frames(self) -> int:
        return len(self._file)

    def read_exif(self) -> Image.Exif:
        exif = Image.Exif()
        exif.load(cast("bytes", self._image.info.get("exif") or b""))
        return exif

    def decode(self) -> tuple[Raster, int]:
        validate_heif(self._data)
        raster = Raster.from_array(np.asarray(self._image))
        if self._image.premultiplied_alpha:
            raster = raster.unpremultiply()
        # libheif applies the container's transformations. The EXIF tag need not agree with them,
        # and pillow-heif has no public accessor for them.
        return raster, compose_heif_orientation(self._image._c_image.transformations)
