"""Channel and spatial attention blocks."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from crackseg.nets.layers import resize_like

CELLS_PER_WINDOW = 3  # per side


def reduce_mean(features: Tensor, dims: tuple[int, ...]) -> Tensor:
    """Average over `dims` in fp32. Unlike Tensor.mean, backward allocates no full-size tensor."""
    return features.sum(dims, dtype=torch.float32) / math.prod([features.shape[d] for d in dims])


def _pool_cells(pool: Callable[..., Tensor], features: Tensor, cell_size: int) -> Tensor:
    """Pool one axis at a time: CUDA runs one thread per output, and 2D cells leave too few."""
    return pool(pool(features, (cell_size, 1), ceil_mode=True), (1, cell_size), ceil_mode=True)


class ChannelGate(nn.Module, ABC):
    """Base class of blocks that scale each channel by a function of pooled statistics.

    Statistics of a full image are distributed differently from those of a training crop, so on
    larger inputs they are pooled over a sliding window (Chu, Chen, Chen and Lu, "Improving Image
    Restoration by Revisiting Global Information Aggregation", ECCV 2022).

    Args:
        window: Side of the sliding window in feature pixels. 0 always pools globally.
    """

    def __init__(self, window: int) -> None:
        super().__init__()
        self.window = window

    def pool_mean(self, features: Tensor, cell_size: int) -> Tensor:
        """Return window means (N, rows, columns, C). `cell_size=0` pools globally."""
        if not cell_size:
            return reduce_mean(features, (2, 3))[:, None, None]
        cells = _pool_cells(F.avg_pool2d, features, cell_size)
        return F.avg_pool2d(cells, CELLS_PER_WINDOW, 1, 1, count_include_pad=False).permute(
            0, 2, 3, 1
        )

    def pool_max(self, features: Tensor, cell_size: int) -> Tensor:
        """Return window maxima (N, rows, columns, C). `cell_size=0` pools globally."""
        # Global max_pool2d is faster than amax only on a CPU, and ONNX needs a fixed kernel size.
        if not cell_size and (features.is_cuda or torch.compiler.is_compiling()):
            return features.amax((2, 3))[:, None, None]
        if not cell_size:
            return F.max_pool2d(features, features.shape[2:]).permute(0, 2, 3, 1)
        cells = _pool_cells(F.max_pool2d, features, cell_size)
        return F.max_pool2d(cells, CELLS_PER_WINDOW, 1, 1).permute(0, 2, 3, 1)

    @abstractmethod
    def compute_gates(self, features: Tensor, cell_size: int) -> Tensor:
        """Return the channel scales (N, rows, columns, C)."""

    def _compute_global_gates(self, features: Tensor) -> Tensor:
        return self.compute_gates(features, 0).permute(0, 3, 1, 2)

    def _compute_local_gates(self, features: Tensor) -> Tensor:
        gates = self.compute_gates(features, math.ceil(self.window / CELLS_PER_WINDOW))
        return resize_like(gates.permute(0, 3, 1, 2), features)

    def forward(self, features: Tensor) -> Tensor:
        size = features.shape[2:]
        if self.window and not self.training and torch.compiler.is_exporting():
            # The exported graph has a dynamic input size, so it needs both branches.
            condition = torch.scalar_tensor(torch.sym_max(*size) > self.window, dtype=torch.bool)
            gates = torch.where(
                condition, self._compute_local_gates(features), self._compute_global_gates(features)
            )
        elif self.window and max(size) > self.window:
            gates = self._compute_local_gates(features)
        else:
            gates = self._compute_global_gates(features)
        return features * gates


class ChannelAttention(ChannelGate):
    """SEAD-U-Net's gate: ReLU(BN(W a)), where a holds the channel means (equations 1 to 3)."""

    def __init__(self, channels: int, window: int = 0) -> None:
        super().__init__(window)
        self.linear = nn.Linear(channels, channels, bias=False)
        self.norm = nn.BatchNorm1d(channels)
        # Initialize the gates near 1. With BatchNorm's defaults, ReLU would zero half of them.
        nn.init.constant_(self.norm.weight, 0.1)
        nn.init.ones_(self.norm.bias)

    def compute_gates(self, features: Tensor, cell_size: int) -> Tensor:
        means, norm = self.pool_mean(features, cell_size), self.norm
        projected = self.linear(means.flatten(0, 2))
        if self.training and len(projected) == 1 and not isinstance(norm, nn.SyncBatchNorm):
            # Batch statistics are undefined for one sample, so use the running statistics.
            gates = F.batch_norm(
                projected, norm.running_mean, norm.running_var, norm.weight, norm.bias
            )
        else:
            gates = norm(projected)
        return gates.relu().view_as(means)


class SqueezeExcitation(ChannelGate):
    """Hu, Shen and Sun, CVPR 2018. With `use_max_pool`, CBAM's channel attention."""

    def __init__(self, channels: int, window: int = 0, use_max_pool: bool = False) -> None:
        super().__init__(window)
        hidden_channels, self.use_max_pool = max(4, channels // 16), use_max_pool
        self.bottleneck = nn.Sequential(
            nn.Linear(channels, hidden_channels), nn.ReLU(), nn.Linear(hidden_channels, channels)
        )

    def compute_gates(self, features: Tensor, cell_size: int) -> Tensor:
        logits: Tensor = self.bottleneck(self.pool_mean(features, cell_size))
        if self.use_max_pool:
            logits = logits + self.bottleneck(self.pool_max(features, cell_size))
        return logits.sigmoid()


class SpatialAttention(nn.Module):
    """Scale each pixel by a gate computed from the mean and maximum over its channels.

    Equations 4 to 7 of SEAD-U-Net, and CBAM's spatial attention (Woo et al., ECCV 2018).
    """

    def __init__(self) -> None:
        super().__init__()
        self.conv = nn.Conv2d(2, 1, 7, padding=3, bias=False)

    def forward(self, features: Tensor) -> Tensor:
        # Reducing the last axis keeps the gradients channels-last, like the features.
        pixels = features.permute(0, 2, 3, 1)
        pooled = torch.stack([reduce_mean(pixels, (3,)), pixels.max(3).values], 1)
        return features * torch.sigmoid(self.conv(pooled))
