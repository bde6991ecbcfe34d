import pytest
import torch

from crackseg.nets.fusion import DilatedBlock, FusionNet, TokensToMap


def make_tiny_net(**options):
    return FusionNet(encoder_name="vit_tiny_patch16_224", image_size=64, width=2, **options).eval()


@pytest.mark.parametrize("side", [2, 4, 8])
def test_each_token_affects_only_its_own_patch(side):
    unfold, tokens = TokensToMap(6, 3, side), torch.rand(1, 4, 5, 6)
    for row in range(4):
        for column in range(5):
            perturbed = tokens.clone()
            perturbed[0, row, column] += 1
            expected = torch.zeros(4 * side, 5 * side, dtype=torch.bool)
            expected[row * side : (row + 1) * side, column * side : (column + 1) * side] = True
            changed = (unfold(perturbed) - unfold(tokens)).abs().amax((0, 1)) > 1e-5
            assert torch.equal(changed, expected)


def test_logits_are_spatially_aligned_with_the_image():
    torch.manual_seed(0)
    net = make_tiny_net(dilated_block=False)
    for block in net.encoder.blocks:  # without attention, tokens do not mix
        torch.nn.init.zeros_(block.attn.proj.weight)
    images = torch.rand(1, 3, 64, 64)
    perturbed = images.clone()
    perturbed[..., :16, 48:] = 0
    with torch.no_grad():
        change = torch.nn.functional.avg_pool2d((net(perturbed) - net(images)).abs(), 16)[0, 0]
    assert divmod(change.argmax().item(), 4) == (0, 3)
    assert change[3, 0] < change[0, 3] / 100


def test_token_grids_equal_the_block_outputs():
    net, block_outputs = make_tiny_net(), []
    images = torch.rand(2, 3, 64, 64)
    tokens = net.encode(images)
    for layer in (*(net.encoder.blocks[index] for index in (2, 5, 8)), net.encoder.norm):
        layer.register_forward_hook(lambda _, __, output: block_outputs.append(output[:, 1:]))
    net.encoder.forward_features(images)
    torch.testing.assert_close([grid.flatten(1, 2) for grid in tokens], block_outputs)


def test_dilated_block_has_a_receptive_field_of_15_tokens():
    torch.manual_seed(0)
    features = torch.rand(1, 16, 21, 21, requires_grad=True)
    DilatedBlock(16).eval()(features)[0, :, 10, 10].sum().backward()
    assert features.grad.abs().sum((0, 1, 2)).nonzero().flatten().tolist() == list(range(3, 18))


@pytest.mark.parametrize(
    ("option", "key_prefix"), [("dilated_block", "dilated"), ("feature_fusion", "unfold")]
)
def test_a_disabled_block_is_not_built(option, key_prefix):
    for is_enabled in (True, False):
        assert (
            any(
                name.startswith(key_prefix)
                for name in make_tiny_net(**{option: is_enabled}).state_dict()
            )
            == is_enabled
        )
