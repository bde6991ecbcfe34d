from .export import ExportResult as ExportResult
from .export import export_model as export_model
from .pipeline import SegmentationSummary as SegmentationSummary
from .pipeline import segment_images as segment_images
from .predictor import Model as Model
from .segmentation import Segmentation as Segmentation
