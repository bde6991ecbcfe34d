"""Inspection of image files: segmentation, measurement and a report directory."""

from crackseg.inspection.comparison.pipeline import compare_images
from crackseg.inspection.options import InspectionOptions
from crackseg.inspection.pipeline import inspect_images
from crackseg.inspection.results import ImageFailure, ImageResult, InspectionReport, WidthLimit

__all__ = [
    "ImageFailure",
    "ImageResult",
    "InspectionOptions",
    "InspectionReport",
    "WidthLimit",
    "compare_images",
    "inspect_images",
]
