import timm
import torch
from torch import nn

from crackseg.nets.hairline import ENCODER_NAME, FoldedNorm, Hairline


def test_encoder_in_training_mode_equals_timm_in_eval_mode():
    torch.manual_seed(0)
    reference = timm.create_model(ENCODER_NAME, features_only=True, out_indices=range(4))
    images, encoder = torch.randn(2, 3, 64, 48), Hairline().encoder
    reference(3 * images + 1)  # updates the running statistics
    for target, source in zip(
        encoder.state_dict().values(), reference.state_dict().values(), strict=False
    ):
        target.copy_(source)
    torch.testing.assert_close(
        encoder.train()(images), reference.eval()(images), atol=1e-4, rtol=1e-4
    )


def test_folded_norm_preserves_outputs_and_gradients():
    torch.manual_seed(0)
    conv, norm = nn.Conv2d(3, 4, 3, bias=False), nn.BatchNorm2d(4)
    features = 9 * torch.randn(2, 3, 8, 8)
    norm(conv(features))
    folded = nn.Sequential(FoldedNorm(conv, norm), nn.ReLU6(inplace=True))
    reference = nn.Sequential(conv, norm.eval(), nn.ReLU6())
    assert reference(features).max() == 6
    results = [
        (
            output := net(features),
            *torch.autograd.grad(output.square().mean(), list(net.parameters())),
        )
        for net in (folded, reference)
    ]
    torch.testing.assert_close(*results)


def test_low_confidence_logits_are_suppressed_unless_near_confident_ones():
    logits = torch.full((1, 1, 64, 640), -9.0)
    logits[..., 30:34, :60], logits[..., 30:34, 60:120], logits[..., 30:34, 500:] = 8, 1, 1
    net = Hairline().eval()
    net.head.register_forward_hook(lambda *_: nn.functional.pixel_unshuffle(logits, 2))
    output = net(torch.zeros(1, 3, 64, 640))
    assert torch.equal(output[..., :120], logits[..., :120])
    assert output[..., 500:].max() < 0
    assert torch.equal(net.train()(torch.zeros(1, 3, 64, 640)), logits)
