"""An SVM and AdaBoost on color and texture features.

scikit-learn fits them. The fitted coefficients are copied into buffers, so these classifiers are
saved, loaded and run like any other net, without pickle.
"""

from abc import ABC, abstractmethod
from typing import Any

import torch
from numpy.typing import NDArray
from sklearn.ensemble import AdaBoostClassifier
from sklearn.kernel_approximation import Nystroem
from sklearn.svm import LinearSVC
from torch import Tensor, nn
from torch.nn import functional as F

from crackseg.nets.base import BaseNet

GRAY_BINS, LBP_BINS = 16, 9
FEATURE_COUNT = 6 + GRAY_BINS + LBP_BINS + 3


def _compute_histogram(values: Tensor, bins: int) -> Tensor:
    """Return the normalized histogram (N, bins) of each sample's values in [0, bins)."""
    flat = values.flatten(1).long()
    counts = flat.new_zeros(len(flat), bins).scatter_add_(1, flat, torch.ones_like(flat))
    return counts / flat.shape[1]


def extract_features(images: Tensor) -> Tensor:
    """Map images (N, 3, H, W) to features (N, FEATURE_COUNT).

    These are color moments, a gray-level histogram, a histogram of local binary patterns (LBP) by
    bit count, and the mean absolute gradient at three scales.
    """
    gray = images.mean(1, keepdim=True)
    center = gray[:, 0, 1:-1, 1:-1]
    neighbors = gray[:, 0].unfold(1, 3, 1).unfold(2, 3, 1)
    bit_counts = (neighbors > center[..., None, None]).sum((3, 4))
    pyramid = [F.avg_pool2d(gray, stride) for stride in (1, 2, 4)]
    gradients = [
        level.diff(dim=2).abs().mean((2, 3)) + level.diff(dim=3).abs().mean((2, 3))
        for level in pyramid
    ]
    gray_histogram = _compute_histogram((gray * GRAY_BINS).clamp(max=GRAY_BINS - 1), GRAY_BINS)
    moments = images.mean((2, 3)), images.std((2, 3))
    return torch.cat(
        [*moments, gray_histogram, _compute_histogram(bit_counts, LBP_BINS), *gradients], 1
    )


class FeatureNet(BaseNet, ABC):
    """Base class that implements `FittableNet`. `shapes` declares the coefficient buffers."""

    mean: Tensor
    std: Tensor
    extract_features = staticmethod(extract_features)

    def __init__(self, **shapes: tuple[int, ...]) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(FEATURE_COUNT))
        self.register_buffer("std", torch.ones(FEATURE_COUNT))
        for name, shape in shapes.items():
            self.register_buffer(name, torch.zeros(shape))
        # Platt scaling without a bias: it calibrates the margin and preserves its sign.
        self.log_scale = nn.Parameter(torch.zeros(()))

    @abstractmethod
    def fit_coefficients(self, features: NDArray[Any], labels: NDArray[Any]) -> dict[str, Any]:
        """Fit to standardized features (N, F), and return each buffer's values by name."""

    @abstractmethod
    def compute_margin(self, features: Tensor) -> Tensor:
        """Return the decision function (N,) of standardized features (N, F)."""

    def fit(self, features: Tensor, labels: Tensor) -> None:
        self.mean.copy_(features.mean(0))
        self.std.copy_(features.std(0).clamp(min=1e-3))
        standardized = ((features - self.mean) / self.std).cpu().numpy()
        for name, values in self.fit_coefficients(standardized, labels.cpu().numpy()).items():
            # A small dataset can yield fewer support points or stumps than the buffer holds.
            self.get_buffer(name).zero_()[: len(values)] = torch.tensor(values)

    def compute_logits(self, features: Tensor) -> Tensor:
        with torch.autocast(features.device.type, enabled=False):
            margin = self.compute_margin((features - self.mean) / self.std)
        return margin[:, None] * self.log_scale.exp()

    def forward(self, images: Tensor) -> Tensor:
        return self.compute_logits(self.extract_features(images))


class SVM(FeatureNet):
    """A support vector machine with a Gaussian kernel, in Nystroem's approximation.

    Args:
        centres: Number of training samples in the Nystroem basis.
    """

    centres: Tensor
    weights: Tensor
    bias: Tensor

    def __init__(self, centres: int = 512) -> None:
        super().__init__(centres=(centres, FEATURE_COUNT), weights=(centres,), bias=(1,))

    def fit_coefficients(self, features: NDArray[Any], labels: NDArray[Any]) -> dict[str, Any]:
        component_count = min(len(self.centres), len(features))
        kernel = Nystroem(gamma=1 / FEATURE_COUNT, n_components=component_count, random_state=0)
        svm = LinearSVC(dual=False).fit(kernel.fit_transform(features), labels)
        weights = svm.coef_[0] @ kernel.normalization_
        return {"centres": kernel.components_, "weights": weights, "bias": svm.intercept_}

    def compute_margin(self, features: Tensor) -> Tensor:
        distances = (features[:, None] - self.centres).square().sum(2)
        return (-distances / FEATURE_COUNT).exp() @ self.weights + self.bias


class Boosting(FeatureNet):
    """AdaBoost on decision stumps.

    Args:
        stumps: Maximum number of decision stumps.
    """

    columns: Tensor
    cuts: Tensor
    votes: Tensor

    def __init__(self, stumps: int = 100) -> None:
        super().__init__(columns=(stumps,), cuts=(stumps,), votes=(stumps, 2))

    def fit_coefficients(self, features: NDArray[Any], labels: NDArray[Any]) -> dict[str, Any]:
        ensemble = AdaBoostClassifier(n_estimators=len(self.cuts), random_state=0)
        trees = [stump.tree_ for stump in ensemble.fit(features, labels).estimators_]
        weights = ensemble.estimator_weights_ / ensemble.estimator_weights_.sum()
        return {
            "columns": [max(0, tree.feature[0]) for tree in trees],
            "cuts": [tree.threshold[0] for tree in trees],
            "votes": [
                [
                    weight * (2 * tree.value[leaf].argmax() - 1)
                    for leaf in (tree.children_left[0], -1)
                ]
                for tree, weight in zip(trees, weights, strict=False)
            ],
        }

    def compute_margin(self, features: Tensor) -> Tensor:
        is_left = features[:, self.columns.long()] <= self.cuts
        return torch.where(is_left, self.votes[:, 0], self.votes[:, 1]).sum(1)
