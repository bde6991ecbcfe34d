"""`lightning test` scores the logits that `Model.segment` returns."""

import shutil

import numpy as np
import pytest
import torch

from benchmarks.rendered import render_gap
from crackseg import Model
from crackseg.inference.backends.pytorch import TorchBackend
from crackseg.inference.model_info import ModelInfo
from crackseg.nets.cracksegnet import CrackSegNet
from crackseg.runs.discovery import find_runs
from crackseg.training.segmenter import Segmenter
from tests.helpers import read_results, run_cli


@pytest.mark.parametrize("pyramid", [False, True])
@pytest.mark.parametrize("shape", [(40, 50), (70, 130)])
def test_logits_agree_on_images_smaller_than_image_size(shape, pyramid):
    torch.manual_seed(0)
    net, (image, _) = CrackSegNet(width=2, image_size=96), render_gap(shape, 20)
    segmenter = Segmenter(net=net, pyramid=pyramid).eval()
    backend = TorchBackend(net, ModelInfo({"class_path": "Net"}, 0.5, {}), "cpu")
    with torch.inference_mode():
        actual = segmenter.predict_logits(image)[0]
    expected = Model(backend, pyramid=pyramid).segment(image).logits
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_record_says_whether_the_pyramid_was_used(tmp_path, finished_run):
    run = shutil.copytree(finished_run, tmp_path / "run")
    assert run_cli("test", "-c", run, "--model.pyramid=true", "--save=pyramid").exit_code == 0
    assert read_results(run)["protocol"]["scored"] == "whole photos at native size"
    assert read_results(run / "tests/pyramid")["protocol"]["pyramid"] is True
    single_scale, multi_scale = find_runs(run)
    assert single_scale.conditions != multi_scale.conditions
