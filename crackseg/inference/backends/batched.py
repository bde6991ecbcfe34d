"""PyTorch with the tiles of several images in one batch, and tiling and blending on the device."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from itertools import batched, product
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from crackseg.errors import require
from crackseg.inference.backends.pytorch import TorchBackend
from crackseg.inference.model_info import ModelInfo
from crackseg.inference.tiling import Logits, compute_tile_axes
from crackseg.io.images import RGBImage
from crackseg.nets.layers import pad_to_multiple

PIXELS_PER_BATCH = 2**22  # 20 images of 544x384, or 4 tiles of 1,024 px


class Tile(NamedTuple):
    pixels: Tensor  # a uint8 view (h, w, 3) of the image
    logits: Tensor  # a view (h, w) of the image's logits, to which the tile is added
    row_weights: Tensor
    column_weights: Tensor


class BatchedBackend(TorchBackend):
    """Copies each image to the device once as uint8, and its blended logits back once.

    Args:
        precision: fp32, or fp16 for autocast. Blending is in fp32.
    """

    def __init__(
        self, net: nn.Module, info: ModelInfo, device: str = "auto", precision: str = "fp32"
    ) -> None:
        super().__init__(net, info, device)
        self.precision, self.name = precision, f"{self.name}, batched"
        self._requests: deque[tuple[RGBImage, Future[Logits]]] = deque()

    def _split_into_tiles(self, image: RGBImage, logits: Tensor) -> Iterator[Tile]:
        pixels = torch.tensor(np.ascontiguousarray(image), device=self.device)
        axes = [
            [(span, torch.tensor(weights, device=self.device)) for span, weights in axis]
            for axis in compute_tile_axes(image.shape[:2], self.image_size)
        ]
        for (rows, row_weights), (columns, column_weights) in product(*axes):
            yield Tile(pixels[rows, columns], logits[rows, columns], row_weights, column_weights)

    def _accumulate_batch(self, tiles: Sequence[Tile]) -> None:
        images = torch.stack([tile.pixels for tile in tiles]).permute(0, 3, 1, 2) / 255
        height, width = images.shape[2:]
        if self.image_size:
            images = pad_to_multiple(images, self.image_size)
        with torch.autocast(self.device, torch.float16, enabled=self.precision == "fp16"):
            outputs = self.compute_logits(images)[:, :height, :width]
        for tile, output in zip(tiles, outputs, strict=True):
            tile.logits.addcmul_(output * tile.row_weights[:, None], tile.column_weights)

    def predict_images(self, images: Sequence[RGBImage]) -> list[Logits]:
        """Return the logits of `predict_tiled` for each image. Their sizes may differ."""
        with self.enter_inference_context():
            results = [torch.zeros(image.shape[:2], device=self.device) for image in images]
            tiles_by_shape = defaultdict(list)
            for image, logits in zip(images, results, strict=True):
                for tile in self._split_into_tiles(image, logits):
                    tiles_by_shape[tile.logits.shape].append(tile)
            for shape, tiles in tiles_by_shape.items():
                tile_pixels = self.image_size**2 if self.image_size else shape.numel()
                for batch in batched(tiles, max(1, PIXELS_PER_BATCH // tile_pixels), strict=False):
                    self._accumulate_batch(batch)
            require(
                self.precision == "fp32" or all(logits.isfinite().all() for logits in results),
                f"{self.info.net_name} returns non-finite logits in fp16. Use batched=fp32.",
            )
            return [logits.cpu().numpy() for logits in results]

    def predict_image(self, image: RGBImage) -> Logits:
        """Return the logits of `image`, batched with those that other threads are waiting for."""
        future = Future[Logits]()
        self._requests.append((image, future))
        with self.lock:
            if not future.done():  # or the previous holder of the lock has served this request
                self._serve_requests()
        return future.result()

    def _serve_requests(self) -> None:
        images, futures = zip(
            *(self._requests.popleft() for _ in range(len(self._requests))), strict=True
        )
        try:
            results = self.predict_images(images)
        except BaseException as error:  # each waiting thread raises it, KeyboardInterrupt included
            for future in futures:
                future.set_exception(error)
        else:
            for future, logits in zip(futures, results, strict=True):
                future.set_result(logits)
