"""The files that report.html loads for one image."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import product

import numpy as np
import simplejpeg

from crackseg.inference.writers import MAX_JPEG_SIDE_PX
from crackseg.inspection.page.close_ups import (
    IMAGE_QUOTA,
    RegionReader,
    render_close_up,
    select_close_ups,
)
from crackseg.inspection.page.document import quote_url
from crackseg.inspection.page.findings import rank_findings
from crackseg.inspection.page.previews import LONG_SIDE_PX, render_preview, resize_long_side
from crackseg.inspection.page.viewer_data import get_page_directory, render_image_script
from crackseg.inspection.results import ImageResult, WidthLimit
from crackseg.inspection.tracing import EXCLUDED_COLOR, TracedImage
from crackseg.io.image_job import ImageJob
from crackseg.io.images import RGBImage, get_size
from crackseg.io.inputs import InputImage

MAX_UNTILED_SIDE_PX = 16384  # the largest texture of most GPUs
OVERVIEW_SIDE_PX = 2 * LONG_SIDE_PX
TILE_SIZE_PX, TILE_MARGIN_PX = 1024, 256
FULL_SIZE_QUALITY, PREVIEW_QUALITY = 92, 85
LABEL_QUOTA = 60, 12  # of a preview, as for `select_close_ups`


def encode_page_jpeg(pixels: RGBImage, quality: int) -> bytes:
    """The file has no metadata, since reports are shared."""
    jpeg: bytes = simplejpeg.encode_jpeg(np.ascontiguousarray(pixels), quality, "RGB", "420")
    return jpeg


@contextmanager
def _open_region_reader(
    job: ImageJob, image: InputImage, traced: TracedImage
) -> Iterator[RegionReader]:
    if get_size(traced.background) == traced.size:
        yield traced.background.__getitem__
        return
    from crackseg.io.geotiff import open_mosaic  # keeps GDAL out of the start-up time

    with open_mosaic(image.path, job.outputs) as mosaic:
        yield partial(mosaic.read_rgb, fill_color=EXCLUDED_COLOR)


def _select_tiles(result: ImageResult) -> list[tuple[int, int, int, int]]:
    """Return the left, top, width and height of each tile near a crack, in row-major order."""
    cracks = [*result.cracks, *result.rejected_cracks.values(), *result.excluded_cracks.values()]
    corners: set[tuple[int, int]] = set()
    offsets = np.array([*product((-TILE_MARGIN_PX, TILE_MARGIN_PX), repeat=2)])
    for segment in (segment for crack in cracks for segment in crack.segments):
        points = np.vstack([segment.centreline_px, segment.profile.points_px])[:, None] + offsets
        indices = points.reshape(-1, 2).clip(0, np.subtract(result.size, 1)) // TILE_SIZE_PX
        corners.update(map(tuple, (TILE_SIZE_PX * indices[:, ::-1]).astype(int).tolist()))
    width, height = result.size
    return [
        (left, top, min(TILE_SIZE_PX, width - left), min(TILE_SIZE_PX, height - top))
        for top, left in sorted(corners)
    ]


def write_image_files(
    job: ImageJob, image: InputImage, traced: TracedImage, result: ImageResult, limit: WidthLimit
) -> None:
    """Stage the preview, the full-size image or its tiles, the close-ups and the record."""
    directory, findings = get_page_directory(result), rank_findings(result, limit)

    def write_page_file(name: str, content: bytes) -> None:
        job.outputs.write(f"{directory}/{name}", content, image.fingerprints)

    labeled = select_close_ups(findings, LABEL_QUOTA)
    preview = render_preview(traced, result, limit, labeled)
    job.write(image, "previews", encode_page_jpeg(preview, PREVIEW_QUALITY))
    if not image.mosaic_size and max(result.size) <= MAX_JPEG_SIDE_PX:
        job.write(image, "full_size", encode_page_jpeg(traced.background, FULL_SIZE_QUALITY))
    url, tiles = quote_url(job.get_output_name(image, "full_size")), None
    if image.mosaic_size or max(result.size) > MAX_UNTILED_SIDE_PX:
        overview = resize_long_side(traced.background, min(OVERVIEW_SIDE_PX, max(result.size)))
        write_page_file("overview.jpg", encode_page_jpeg(overview, FULL_SIZE_QUALITY))
        url = f"{directory}/overview.jpg"
        tiles = _select_tiles(result) if max(result.size) > OVERVIEW_SIDE_PX else None
    if findings or tiles:
        with _open_region_reader(job, image, traced) as read_region:
            for finding in select_close_ups(findings, IMAGE_QUOTA):
                jpeg = encode_page_jpeg(render_close_up(finding, read_region), PREVIEW_QUALITY)
                write_page_file(f"crack_{finding.number}.jpg", jpeg)
            for left, top, width, height in tiles or []:
                pixels = read_region((slice(top, top + height), slice(left, left + width)))
                write_page_file(f"tile_{left}_{top}.jpg", encode_page_jpeg(pixels, PREVIEW_QUALITY))
    sources = {"url": url, "tiles": tiles}
    write_page_file("record.js", render_image_script(traced, result, findings, limit, sources))
