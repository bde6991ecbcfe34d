"""The choice of each image's scale among georeferencing, --scales, markers and --mm_per_px."""

import logging
from pathlib import Path

import cv2
import numpy as np

from crackseg.errors import InputError, format_truncated_list, require
from crackseg.inspection.markers import calibrate_from_markers, detect_markers
from crackseg.inspection.paper import find_paper
from crackseg.inspection.scale_table import read_scales
from crackseg.io.image_job import ImageJob
from crackseg.io.images import Mask, RGBImage, Size, get_size
from crackseg.io.inputs import InputImage
from crackseg.io.intensity import iterate_strips
from crackseg.measure.calibration import MAX_DEPTH_RATIO, Calibration

logger = logging.getLogger(__name__)

MAX_SCALE_CONFLICT = 0.01


def _reaches_horizon(calibration: Calibration, size: Size) -> bool:
    return not calibration.is_measurable(np.array([(0, 0), (1, 0), (0, 1), (1, 1)]) * size).all()


def _find_distant_pixels(calibration: Calibration, size: Size) -> Mask:
    """Return True near and beyond the plane's horizon."""
    width, height = size
    is_distant = np.empty((height, width), bool)
    for rows in iterate_strips(height, width):
        is_distant[rows] = ~calibration.is_measurable(np.mgrid[:width, rows].T)
    return is_distant


class ScaleSources:
    """Validates the sources of the scale for all images of `job`, before any is processed.

    Attributes:
        has_scale: Whether the report is in millimeters. An image without a scale then fails.
    """

    def __init__(
        self,
        job: ImageJob,
        mm_per_px: float | None,
        table_path: Path | None,
        marker_mm: float | None,
    ) -> None:
        self.default = Calibration.from_scale(mm_per_px) if mm_per_px else None
        self.marker_mm = marker_mm
        images = job.readable_images
        ignored = [image.path for image in job.failures] + [file.path for file in job.skipped]
        self.rows = read_scales(table_path, images, ignored) if table_path else {}
        self.georeferenced = {
            image: calibration
            for image in images
            if image.mosaic_size and (calibration := self._read_ground_scale(image))
        }
        for image in images:
            if not image.mosaic_size and image.path.with_suffix(".tfw").is_file():
                logger.warning(
                    "%s is read as a photo, since world files are ignored. Convert it to GeoTIFF "
                    "with gdal_translate -a_srs CRS.",
                    image.path,
                )
        self.has_scale = bool(mm_per_px or table_path or marker_mm or self.georeferenced)
        missing = format_truncated_list(
            [i.relative_path for i in images if i not in self.rows and i not in self.georeferenced]
        )
        if table_path and missing and not marker_mm:
            require(
                bool(mm_per_px),
                f"{table_path} has no scale for {missing}. Add rows, or pass --mm_per_px as the "
                "default.",
            )
            logger.warning(
                "Using mm_per_px=%s for images not in %s: %s.", mm_per_px, table_path, missing
            )

    def _read_ground_scale(self, image: InputImage) -> Calibration | None:
        from crackseg.inspection.ground_scale import calibrate_from_georeference
        from crackseg.io.geotiff import read_georeference

        try:
            calibration = calibrate_from_georeference(read_georeference(image.path))
        except InputError as error:
            logger.warning("%s gives no pixel size: %s", image.path, error)
            return None
        given = self.rows[image].calibration if image in self.rows else self.default
        if given:
            require(
                abs(given.mm_per_px / calibration.mm_per_px - 1) <= MAX_SCALE_CONFLICT,
                f"{'--scales' if image in self.rows else '--mm_per_px'} gives {given.mm_per_px:g} "
                f"mm per pixel, which conflicts with the {calibration.mm_per_px:.4g} of the "
                f"georeferencing of {image.path}. Omit it, and list other images in --scales.",
            )
        return calibration

    def _get_calibration(self, image: InputImage, size: Size) -> Calibration | None:
        """Return the scale that does not come from markers."""
        if image in self.georeferenced:
            return self.georeferenced[image]
        if image not in self.rows:
            require(
                bool(self.default or not self.has_scale),
                f"{image.path} has no scale, but the report is in millimeters. Add it to --scales, "
                "or inspect it separately.",
            )
            return self.default
        calibration, points = self.rows[image]
        require(
            bool(((points >= -1) & (points <= size)).all()),
            f"{image.path} is {size[0]}x{size[1]}, but --scales has points outside it. Give pixel "
            "coordinates in the upright image at its full size.",
        )
        return calibration

    def calibrate_mosaic(self, image: InputImage, size: Size) -> Calibration | None:
        calibration = self._get_calibration(image, size)
        require(
            not (calibration and _reaches_horizon(calibration, size)),
            f"{image.path} is an orthomosaic, but its corners in --scales show a horizon. "
            "Correct them.",
        )
        return calibration

    def calibrate_image(
        self, image: InputImage, pixels: RGBImage
    ) -> tuple[Calibration | None, Mask | None]:
        """Return the scale, and the pixels to exclude: the markers' paper, and the horizon."""
        size, calibration, exclusions = get_size(pixels), None, []
        if self.marker_mm:
            gray = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
            if markers := detect_markers(gray):
                exclusions.append(find_paper(gray, markers, self.marker_mm))
            try:
                if image not in self.rows:
                    calibration = calibrate_from_markers(markers, self.marker_mm, size)
            except InputError as error:
                require(bool(self.default), f"{image.path} {error} Or add it to --scales.")
                logger.warning("%s %s Using --mm_per_px for it.", image.path, error)
        calibration = calibration or self._get_calibration(image, size)
        if calibration and _reaches_horizon(calibration, size):
            exclusions.append(is_distant := _find_distant_pixels(calibration, size))
            logger.warning(
                "%s: %.1f%% of it is near or beyond the horizon (over %s times as far away as its "
                "marker or rectangle), and is not inspected.",
                image.path,
                100 * is_distant.mean(),
                MAX_DEPTH_RATIO,
            )
        return calibration, np.logical_or.reduce(exclusions) if exclusions else None
