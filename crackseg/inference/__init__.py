"""Segmentation with trained nets, and their export. Names load lazily, which keeps torch out."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
