"""The modules and datamodules in a script, without the command line."""

import csv
import pickle
import re
import sys
from functools import partial
from pathlib import Path

import albumentations as A
import lightning as L
import pytest
import torch
from lightning.pytorch.loggers import CSVLogger
from sklearn.metrics import f1_score
from torch.nn import functional as F
from torch.utils.data import DataLoader, TensorDataset

from crackseg.data import GeneratedCracks
from crackseg.errors import InputError
from crackseg.nets import FanCNN, SEADUNet
from crackseg.training import Classifier, Segmenter
from crackseg.training.losses import DiceLoss
from tests.helpers import ROOT, CustomNet, CustomPretrainedNet, read_weights, run_subprocess
from tests.training.utilities import assert_equal_weights

DATA_OPTIONS = {"train_images": 10, "test_images": 5, "image_size": 48, "crop_size": 32}
QUIET = {"enable_progress_bar": False, "enable_model_summary": False, "accelerator": "cpu"}
create_data = partial(GeneratedCracks, **DATA_OPTIONS, batch_size=4, steps_per_epoch=3)
create_trainer = partial(L.Trainer, **QUIET, logger=False, enable_checkpointing=False)


def create_tensors():
    batches = list(create_data().test_dataloader())
    images, masks = (torch.cat([batch[index] for batch in batches]) for index in (0, 1))
    return images.permute(0, 3, 1, 2) / 255, masks


def test_code_in_the_python_guide_runs():
    namespace = {}
    for block in re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.S):
        exec(block, namespace)
    assert len(namespace["probabilities"]) == 3
    assert namespace["logits"].shape == (8, 1, 64, 64)
    assert Path("run/results.json").exists()


def test_logger_receives_the_metrics_that_test_and_predict_agree_on():
    L.seed_everything(0)
    model, data = Segmenter(CustomNet(), threshold=0.4), create_data()
    trainer = create_trainer(max_epochs=2, logger=CSVLogger("logs", name="", version=""))
    trainer.fit(model, data)
    [validation], [test] = trainer.validate(model, data), trainer.test(model, data)
    predictions = torch.cat(trainer.predict(model, data)) >= 0.4
    expected_f1 = f1_score(create_tensors()[1].ravel(), predictions.ravel())
    assert 0 < test["test/f1"] == pytest.approx(expected_f1)
    assert {"val/f1", "val/miou", "val/ods", "val/recall_per_image"} <= validation.keys()
    columns = next(csv.reader(Path("logs/metrics.csv").read_text().splitlines()))
    assert {"train/loss", "learning_rate", *validation, *test} <= set(columns)


@pytest.mark.parametrize(
    "convert",
    [
        lambda image, mask: (image, mask[None].float()),
        lambda image, mask: {"image": (image * 255).round().byte(), "mask": mask.byte() * 255},
    ],
    ids=["float tuple", "uint8 dict"],
)
def test_users_dataloader_scores_as_the_datamodule(convert):
    L.seed_everything(0)
    loader = DataLoader(list(map(convert, *create_tensors(), strict=True)), batch_size=2)
    model, trainer = Segmenter(CustomNet(), learning_rate=0.05), create_trainer(max_epochs=10)
    [before] = trainer.test(model, loader)
    trainer.fit(model, loader, loader)
    [after] = trainer.test(model, loader)
    assert after["test/loss"] < before["test/loss"] - 0.1
    assert [after] == trainer.test(model, create_data())
    assert trainer.predict(model, loader)[0].shape == (2, 48, 48)


def test_normalized_images_are_refused():
    images, masks = create_tensors()
    with pytest.raises(InputError, match="normalization"):
        create_trainer().test(
            Segmenter(CustomNet()), DataLoader(TensorDataset(images * 4 - 2, masks))
        )


def test_classifier_takes_a_users_labels():
    images, labels = torch.rand(6, 3, 48, 48), torch.arange(6) % 2
    loader = DataLoader(TensorDataset(images, labels), batch_size=3)
    model, trainer = Classifier(FanCNN()), create_trainer(max_steps=2)
    trainer.fit(model, loader)
    predictions = torch.cat(trainer.predict(model, DataLoader(images, batch_size=4))) >= 0.5
    accuracy = (predictions == labels).float().mean().item()
    assert trainer.test(model, loader)[0]["test/accuracy"] == pytest.approx(accuracy)


def test_seed_everything_seeds_the_crops_and_each_epoch_has_new_ones():
    def get_crops(seed):
        L.seed_everything(seed)
        loader = create_data(transforms=[A.GaussNoise(p=1)]).train_dataloader()
        return [image.numpy().tobytes() for _ in range(2) for b in loader for image in b[0]]

    crops = get_crops(1)
    assert crops == get_crops(1)
    assert len({*crops, *get_crops(2)}) == 2 * 2 * 3 * 4


def test_overfit_batches_repeats_the_same_crops():
    inputs, net = [], CustomNet()
    net.register_forward_pre_hook(lambda net, args: inputs.extend(args * net.training))
    create_trainer(max_epochs=2, overfit_batches=1).fit(Segmenter(net), create_data())
    assert len(inputs) == 2
    assert torch.equal(*inputs)


def test_pretrained_and_start_from_apply_unless_a_checkpoint_is_restored(finished_run, monkeypatch):
    model = Segmenter(CustomPretrainedNet(), pretrained=True, pretrained_rate=0)
    (trainer := create_trainer(max_epochs=1)).fit(model, create_data())
    assert (model.net.encoder.weight == 0.25).all()
    trainer.save_checkpoint("a.ckpt")
    monkeypatch.setenv("TEST_HUB_IS_DOWN", "1")
    model = Segmenter(CustomPretrainedNet(), pretrained=True, pretrained_rate=0)
    create_trainer(max_epochs=2).fit(model, create_data(), ckpt_path="a.ckpt")

    model = Segmenter(SEADUNet(width=4, crop_size=32), start_from=finished_run)
    create_trainer().test(model, create_data())
    assert_equal_weights(model.net.state_dict(), read_weights(finished_run))


def test_load_from_checkpoint_rebuilds_a_bundled_net(finished_run):
    model = Segmenter(SEADUNet(3, skips=(1, 2)), threshold=0.3, loss=DiceLoss(2))
    (trainer := create_trainer(max_steps=1)).fit(model, create_data())
    trainer.save_checkpoint("a.ckpt")
    loaded, images = Segmenter.load_from_checkpoint("a.ckpt").eval(), torch.rand(2, 3, 40, 56)
    assert loaded.metric.threshold == 0.3
    torch.testing.assert_close(loaded(images), model.net.eval()(images))
    loaded = Segmenter.load_from_checkpoint(finished_run / "checkpoints/best.ckpt")
    assert_equal_weights(loaded.net.state_dict(), read_weights(finished_run))


class FixedNetSegmenter(Segmenter):
    def __init__(self, channels=4):
        super().__init__(CustomNet(channels), learning_rate=0.1)


def test_subclass_with_its_own_arguments_is_loaded_and_pickled():
    (trainer := create_trainer(max_steps=1)).fit(model := FixedNetSegmenter(2), create_data())
    trainer.save_checkpoint("a.ckpt")
    loaded = pickle.loads(pickle.dumps(FixedNetSegmenter.load_from_checkpoint("a.ckpt")))
    assert_equal_weights(loaded.state_dict(), model.state_dict())


def test_load_from_checkpoint_imports_no_foreign_class(monkeypatch):
    (trainer := create_trainer(max_steps=1)).fit(model := Segmenter(CustomNet()), create_data())
    trainer.save_checkpoint("a.ckpt")
    checkpoint = torch.load("a.ckpt")
    checkpoint["hyper_parameters"]["net"]["class_path"] = "foreign_nets.Net"
    torch.save(checkpoint, "a.ckpt")
    Path("foreign_nets.py").write_text("from tests.helpers import CustomNet as Net")
    monkeypatch.syspath_prepend(Path.cwd())
    with pytest.raises(InputError, match=r"foreign_nets\.Net.*net="):
        Segmenter.load_from_checkpoint("a.ckpt")
    assert "foreign_nets" not in sys.modules
    loaded = Segmenter.load_from_checkpoint("a.ckpt", net=CustomNet())
    assert_equal_weights(loaded.state_dict(), model.state_dict())


class DeeplySupervisedNet(CustomNet):
    def __init__(self):
        super().__init__()
        self.auxiliary = torch.nn.Conv2d(3, 1, 2, stride=2)

    def forward(self, images):
        logits = super().forward(images)
        return (logits, self.auxiliary(images)) if self.training else logits


def test_auxiliary_outputs_are_upsampled_and_weighted():
    net, (images, masks) = DeeplySupervisedNet(), create_tensors()
    main, auxiliary = net(images)
    outputs = main, F.interpolate(auxiliary, scale_factor=2, mode="bilinear")
    losses = [DiceLoss()(output[:, 0], masks.float()).item() for output in outputs]
    initial_weight = net.auxiliary.weight.clone()
    loader, trainer = DataLoader(TensorDataset(images, masks), 5), create_trainer(max_steps=1)
    trainer.fit(Segmenter(net, auxiliary_weight=0.25), loader, loader)
    assert trainer.callback_metrics["train/loss"] == pytest.approx(losses[0] + 0.25 * losses[1])
    assert not torch.equal(net.auxiliary.weight, initial_weight)


def fit_and_save(device_count):
    L.seed_everything(0)
    model, data = Segmenter(DeeplySupervisedNet(), learning_rate=0.01), create_data()
    trainer = L.Trainer(**QUIET, max_epochs=2, devices=device_count)
    trainer.fit(model, data)
    [metrics] = trainer.test(model, data)
    if trainer.is_global_zero:
        torch.save([model.state_dict(), metrics, model.scores["images"]], f"{device_count}.pt")


def test_default_ddp_equals_one_process():
    Path("script.py").write_text(f"from {__name__} import fit_and_save\nfit_and_save(2)")
    result = run_subprocess("script.py", program=[sys.executable])
    assert result.exit_code == 0, result.stderr
    fit_and_save(1)
    torch.testing.assert_close(torch.load("2.pt"), torch.load("1.pt"), atol=1e-3, rtol=0)
