"""The batched backend against the NumPy tiling. Both run on a GPU if there is one."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from crackseg import Model
from crackseg.data.datamodules.generated import generate_sample
from crackseg.errors import InputError
from crackseg.inference.backends import batched
from crackseg.inference.backends.batched import BatchedBackend
from crackseg.inference.backends.pytorch import TorchBackend
from crackseg.inference.model_info import ModelInfo
from crackseg.inference.predictor import DEFAULT_ONNX_PATH, DEFAULT_WEIGHTS_PATH
from crackseg.inference.tiling import predict_tiled
from tests.helpers import compute_mask_f1

INFO = ModelInfo({"class_path": "Convolution"}, 0.5, {})
SHAPES = st.tuples(st.integers(1, 90), st.integers(1, 90)) | st.just((1100, 9))


def create_net(image_size=None):
    """Return a net whose logits depend on the tiling, and the list of its batch sizes."""
    torch.manual_seed(0)
    net, batch_sizes = nn.Conv2d(3, 1, 5, padding=2), []
    net.image_size = image_size
    net.register_forward_pre_hook(lambda _, inputs: batch_sizes.append(len(inputs[0])))
    return net, batch_sizes


def generate_images(shapes):
    rng = np.random.default_rng(0)
    return [rng.integers(256, size=(*shape, 3), dtype=np.uint8) for shape in shapes]


def assert_matches_numpy_tiling(results, images, image_size=None):
    reference = TorchBackend(create_net(image_size)[0], INFO)
    for logits, image in zip(results, images, strict=True):
        np.testing.assert_allclose(logits, predict_tiled(reference, image, image_size), atol=2e-3)


@given(st.lists(SHAPES, max_size=3), st.sampled_from([None, 24, 64]))
def test_logits_equal_those_of_the_numpy_tiling(shapes, image_size):
    images = generate_images(shapes)
    results = BatchedBackend(create_net(image_size)[0], INFO).predict_images(images)
    assert_matches_numpy_tiling(results, images, image_size)


def test_batches_span_images_up_to_the_pixel_limit(monkeypatch):
    monkeypatch.setattr(batched, "PIXELS_PER_BATCH", 3 * 20 * 30)
    net, batch_sizes = create_net()
    BatchedBackend(net, INFO).predict_images(generate_images([(20, 30), (30, 20)] + [(20, 30)] * 3))
    assert batch_sizes == [3, 1, 1]


def submit_concurrently(backend, images):
    """Return a future per image. The device is busy until all of them are queued."""
    with ThreadPoolExecutor(len(images)) as executor, backend.lock:
        futures = [executor.submit(backend.predict_image, image) for image in images]
        while len(backend._requests) < len(images) and not any(f.done() for f in futures):
            time.sleep(0.01)
    return futures


def test_concurrent_threads_share_a_batch_and_receive_their_own_logits():
    (net, batch_sizes), images = create_net(), generate_images([(20, 30)] * 4)
    futures = submit_concurrently(BatchedBackend(net, INFO), images)
    assert batch_sizes == [4]
    assert_matches_numpy_tiling([future.result() for future in futures], images)


def test_fp16_overflow_is_raised_in_every_thread_of_the_batch():
    net, _ = create_net()
    nn.init.constant_(net.weight, 1e4)
    backend = BatchedBackend(net, INFO, precision="fp16")
    for future in submit_concurrently(backend, generate_images([(20, 30)] * 2)):
        with pytest.raises(InputError, match="Use batched=fp32"):
            future.result()


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_shipped_model_gives_the_same_mask(precision):
    image, model = generate_sample(128, 0)[0][..., ::-1], Model(batched=precision)
    expected = Model(DEFAULT_WEIGHTS_PATH).segment(image).mask
    assert expected.any()
    assert compute_mask_f1(model.segment(image).mask, expected) > 0.99
    assert precision in model.description


@pytest.mark.parametrize(
    ("source", "precision", "message"),
    [(None, "int8", "got 'int8'"), (DEFAULT_ONNX_PATH, "fp16", "needs a run directory")],
)
def test_invalid_option_is_rejected(source, precision, message):
    with pytest.raises(InputError, match=message):
        Model(source, batched=precision)
