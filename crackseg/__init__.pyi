from .inference.predictor import Model as Model
from .inference.segmentation import Segmentation as Segmentation

__version__: str
