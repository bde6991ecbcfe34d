from .protocols import FittableNet as FittableNet
from .protocols import Net as Net
from .protocols import PretrainedNet as PretrainedNet
from .protocols import TiledNet as TiledNet
