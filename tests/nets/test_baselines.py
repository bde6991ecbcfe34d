import pytest
import torch
from lightning import Trainer

from crackseg.nets import DeepCrackNet, SMPNet
from crackseg.training.segmenter import Segmenter
from tests.nets.test_contract import SMALL_DPT_OPTIONS


@pytest.mark.parametrize("image_size", [0, 112])
def test_dpt_on_dinov2_accepts_any_input_size(image_size):
    net = SMPNet("dpt", "tu-vit_small_patch14_dinov2.lvd142m", image_size, SMALL_DPT_OPTIONS).eval()
    for size in ((112, 112), (1, 1), (33, 130)):
        with torch.no_grad():
            assert net(torch.rand(1, 3, *size)).shape == (1, 1, *size)


def test_deepcrack_net_has_the_parameters_of_vgg16s_convolutions():
    with torch.device("meta"):
        assert round(sum(p.numel() for p in DeepCrackNet().parameters()) / 1e6, 1) == 14.7


def test_loss_sums_the_fused_output_and_five_side_outputs():
    torch.manual_seed(0)
    net, images, masks = DeepCrackNet(2), torch.rand(2, 3, 37, 45), torch.rand(2, 37, 45) < 0.1
    outputs = [output[:, 0] for output in net(images)]
    assert len(outputs) == 6
    criterion = torch.nn.BCEWithLogitsLoss()
    module = Segmenter(net, loss=criterion, auxiliary_weight=1.0)
    module.trainer = Trainer(accelerator="cpu", logger=False)
    loss = module.compute_loss(images, masks)
    torch.testing.assert_close(loss, sum(criterion(output, masks.float()) for output in outputs))
