import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from crackseg.inference.tiling import predict_tiled


@given(st.integers(1, 150), st.integers(1, 150), st.integers(4, 70), st.booleans())
def test_pixelwise_net_is_independent_of_the_tiling(height, width, tile_size, is_fixed_size):
    image = np.random.default_rng(0).integers(256, size=(height, width, 3), dtype=np.uint8)

    def net(tiles):
        assert not is_fixed_size or tiles.shape[1:] == (tile_size, tile_size, 3)
        return tiles[..., 0].astype(np.float32)

    logits = predict_tiled(net, image, tile_size if is_fixed_size else None, tile_size)
    np.testing.assert_allclose(logits, image[..., 0], rtol=1e-5)


def test_errors_at_tile_edges_are_blended_out():
    def net(tiles):
        logits = np.ones(tiles.shape[:3], np.float32)
        logits[:, 1:-1, 1:-1] = 0
        return logits

    logits = predict_tiled(net, np.zeros((232, 300, 3), np.uint8), 64)
    assert logits[1:-1, 1:-1].max() < 0.02
