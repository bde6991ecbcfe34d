"""Plain `nn.Module`s from float RGB in [0, 1] to logits. `protocols` defines their interface.

Names load lazily, so importing one net does not import the dependencies of the others.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
