from itertools import product

import torch
from torch.nn import functional as F

from crackseg.nets.cracksegnet import BINS, CrackSegNet, max_pool_bins


def compute_reference_logits(net, images):
    """The paper's order of operations: upsample each branch, then convolve."""

    def upsample(features):
        return F.interpolate(features, images.shape[2:], mode="bilinear")

    stages = [net.normalize(images)]
    for stage in net.encoder[:-1]:
        stages.append(F.max_pool2d(stage(stages[-1]), 2))
    deepest = net.encoder[-1](stages[-1])
    pooled = (F.adaptive_max_pool2d(net.dilated(deepest), bins) for bins in BINS)
    branches = [
        upsample(level(features)) for level, features in zip(net.pyramid, pooled, strict=True)
    ]
    skips = zip(net.skips, (stages[1], stages[2], deepest), strict=True)
    return net.head(torch.cat(branches + [skip(upsample(features)) for skip, features in skips], 1))


def test_exportable_pooling_equals_adaptive_max_pool2d():
    torch.manual_seed(0)
    for height, bins in product(range(1, 35), BINS):
        features = torch.randn(2, 3, height, 36 - height)
        assert torch.equal(max_pool_bins(features, bins), F.adaptive_max_pool2d(features, bins))


def test_logits_and_gradients_match_the_reference_implementation():
    torch.manual_seed(0)
    net, images = CrackSegNet(width=3).double(), torch.rand(2, 3, 40, 72).double()
    logits, expected = net(images), compute_reference_logits(net, images)
    torch.testing.assert_close(logits, expected)
    gradients = (
        torch.autograd.grad(x.square().sum(), [*net.parameters()]) for x in (logits, expected)
    )
    torch.testing.assert_close(*gradients)
