"""Base class of the bundled nets."""

import inspect
from typing import Any, Self

from torch import nn


class BaseNet(nn.Module):
    """A module that records its constructor arguments, so that a checkpoint can rebuild it.

    Attributes:
        init_args: The arguments that were passed, by name, with `**kwargs` flattened.
    """

    init_args: dict[str, Any]

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        net = super().__new__(cls)
        # bind_partial, because copy and pickle call __new__ without arguments.
        positional = inspect.signature(cls).bind_partial(*args).arguments
        net.init_args = positional | kwargs
        return net
