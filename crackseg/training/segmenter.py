"""The LightningModule for any segmentation net."""

from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.flop_counter import FlopCounterMode

from crackseg.data.batch import EvaluationBatch, to_uint8_images, unpack_batch
from crackseg.data.transforms.scaling import validate_scales
from crackseg.errors import require
from crackseg.inference.model_file import load_model
from crackseg.inference.predictor import resolve_model_path
from crackseg.inference.pyramid import predict_pyramid
from crackseg.inference.tiling import Logits, predict_tiled
from crackseg.io.files import compute_sha256
from crackseg.io.images import RGBImage
from crackseg.metrics.counts import TOLERANCE_PX
from crackseg.metrics.scores import Scores
from crackseg.metrics.torch_metric import CrackScores
from crackseg.nets.protocols import get_image_size
from crackseg.training import hardware
from crackseg.training.augmented_inference import predict_augmented
from crackseg.training.distributed import gather_batch, gather_objects
from crackseg.training.supervision import compute_distillation_loss, resolve_weak_labels
from crackseg.training.task import Task

FLOP_IMAGE_SIZE = 256  # the papers' crop size


class Segmenter(Task):
    """Trains a segmentation net on crops, and evaluates it on full images by tiled inference.

    With `data.five_crops` it validates on those crops, and tests on both crops and full images.

    Args:
        tolerance_px: The maximum distance between matching pixels in `f1_tolerant`.
        pyramid: Evaluate with multi-scale inference, as `crackseg segment` runs. The papers'
            protocol uses the native scale only.
        teacher: A run directory or model file whose probabilities the net also learns.
        teacher_weight: The weight of the distillation loss. The label loss has the rest, up to 1.
        test_flips: Average the probabilities of each test image and its three flips. Like
            `test_scales`, it applies to `validate` too, but not to validation during training.
        test_scales: Average the probabilities of each test image resized by these factors.
    """

    labels = "pixels"

    def __init__(
        self,
        net: nn.Module,
        *,
        tolerance_px: int = TOLERANCE_PX,
        pyramid: bool = False,
        teacher: str | None = None,
        teacher_weight: float = 0.7,
        test_flips: bool = False,
        test_scales: list[float] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(net=net, **kwargs)
        require(
            0 < teacher_weight <= 1,
            f"Expected 0 < model.teacher_weight <= 1, got {teacher_weight}.",
        )
        self.pyramid, self.teacher, self.teacher_weight = pyramid, teacher, teacher_weight
        self.test_flips = test_flips
        self.test_scales = validate_scales("model.test_scales", test_scales)
        self.metric = CrackScores(self.metric.threshold, tolerance_px)
        self.crop_metric = CrackScores(self.metric.threshold, tolerance_px)

    @cached_property  # is not registered as a submodule, so it stays out of checkpoints
    def teacher_net(self) -> Any:
        """The frozen net of `teacher`, loaded on first use, or None."""
        if not self.teacher:
            return None
        path = resolve_model_path(self.teacher)
        require(
            path.suffix.lower() != ".onnx",
            f"model.teacher={path} is an ONNX file. Pass its run directory or safetensors file.",
        )
        net = load_model(path)[0].requires_grad_(False)
        self.teacher_sha256 = compute_sha256(path)
        return net

    def on_fit_start(self) -> None:
        super().on_fit_start()
        if self.teacher:
            memory_format = hardware.get_memory_format(self.device)
            self.teacher_net.to(self.device, memory_format=memory_format)

    def _compute_label_loss(self, output: Tensor, masks: Tensor) -> Tensor:
        if output.shape[2:] != masks.shape[1:]:  # an auxiliary output of lower resolution
            output = F.interpolate(output, masks.shape[1:], mode="bilinear")
        if masks.dtype == torch.uint8:
            return self.apply_loss(*resolve_weak_labels(output[:, 0], masks))
        return self.apply_loss(output[:, 0], masks)

    def compute_loss(self, images: Tensor, masks: Tensor) -> Tensor:
        images = self.to_float_images(images)
        require(
            images.shape[2:] == masks.shape[1:],
            f"Expected masks of size {tuple(images.shape[2:])}, got {tuple(masks.shape[1:])}.",
        )
        outputs = self.compute_outputs(images)
        loss = self.sum_output_losses([self._compute_label_loss(o, masks) for o in outputs])
        if not self.teacher:
            return loss
        with torch.no_grad():
            probabilities = self.teacher_net(images).float().sigmoid()
        require(
            probabilities.shape == outputs[0].shape,
            f"model.teacher={self.teacher} is a classifier. Pass a segmentation model.",
        )
        gathered = (gather_batch(self.trainer, t[:, 0]) for t in (outputs[0], probabilities))
        return loss.lerp(compute_distillation_loss(*gathered), self.teacher_weight)

    def _predict_tiles(self, tiles: RGBImage) -> Logits:
        logits: Tensor = self(torch.tensor(tiles, device=self.device))
        return logits[:, 0].cpu().numpy()

    def _predict_image(self, image: RGBImage) -> Logits:
        predict = predict_pyramid if self.pyramid else predict_tiled
        return predict(self._predict_tiles, image, get_image_size(self.net))

    def predict_logits(self, image: RGBImage, augment: bool = True) -> Tensor:
        """Return logits (1, H, W) on the CPU for a uint8 image (H, W, 3), as `Model` does.

        With `augment`, `test_flips` and `test_scales` apply.
        """
        flips, scales = (self.test_flips, self.test_scales) if augment else (False, [1.0])
        return torch.from_numpy(predict_augmented(self._predict_image, image, flips, scales))[None]

    def evaluate_batch(self, batch: Any) -> Tensor | None:
        images, masks = unpack_batch(batch)
        windows = batch.windows if isinstance(batch, EvaluationBatch) else None
        augment = not self.is_fitting
        predictions = []
        for index, image in enumerate(to_uint8_images(images)):
            mask = masks[index, None].cpu() >= 0.5
            names = self.get_recorded_names(batch)[index : index + 1]
            for window in windows or ():
                logits = self.predict_logits(image[*window], augment)
                if self.trainer.testing:
                    self.crop_metric.update(logits, mask[:, *window], from_logits=True, names=names)
                else:
                    self.update_metrics(logits, mask[:, *window])
            if windows is None or self.trainer.testing:
                with self.measure_time(image_count=1):
                    logits = self.predict_logits(image, augment)
                predictions.append(self.update_metrics(logits, mask, names))
        return torch.cat(predictions) if predictions else None

    def _count_gflops(self) -> float:
        """Count one forward pass. That of a fixed-size net is scaled to `FLOP_IMAGE_SIZE`."""
        size = get_image_size(self.net) or FLOP_IMAGE_SIZE
        with FlopCounterMode(display=False) as counter:
            self.net(torch.zeros(1, 3, size, size, device=self.device))
        return float(f"{counter.get_total_flops() * (FLOP_IMAGE_SIZE / size) ** 2 / 1e9:.4g}")

    def compute_scores(self) -> Scores:
        scores, crop_scores = self.metric.compute(), self.crop_metric.compute()
        if scores and self.trainer.testing:
            scores = scores | {"gflops": self._count_gflops()}
        return scores | {"crops": crop_scores} if crop_scores else scores

    def on_test_epoch_end(self) -> None:
        super().on_test_epoch_end()
        self.image_counts["crop"] = gather_objects(self.trainer, self.crop_metric.image_counts)

    def predict_step(self, batch: Any) -> Tensor:
        """Return crack probabilities of shape (N, H, W) on the CPU."""
        logits = [self.predict_logits(image) for image in to_uint8_images(unpack_batch(batch)[0])]
        return torch.cat(logits).sigmoid() if logits else torch.empty(0, 1, 1)
