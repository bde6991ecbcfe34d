"""Reading of an image and its label in the same orientation."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from crackseg.data.annotations.masks import Label, read_label
from crackseg.data.annotations.options import AnnotationOptions
from crackseg.data.annotations.rasterization import Annotation, rasterize_annotation
from crackseg.data.annotations.review_labels import read_training_label
from crackseg.errors import InputError, require
from crackseg.io.images import Mask, RGBImage, Size, get_size, load_image, require_size
from crackseg.io.orientation import apply_orientation


class UnusableLabelError(InputError):
    """An annotation that cannot be parsed or rasterized. `skip_unusable` skips its image."""


@dataclass(frozen=True)
class ImageLabelPair:
    """An image file and its label. Calling it returns the upright image and mask."""

    image_path: Path
    label_path: Path | None  # None for a crack-free image
    options: AnnotationOptions
    annotation: Annotation | None = None  # None for a mask file
    max_foreground_fraction: float = 0.5  # of a gray mask; above it the polarity is ambiguous
    is_review: bool = False  # whether the label has `ReviewLabel` values

    def _read_label(self, upright_size: Size, stored_size: Size) -> Label:
        if not self.label_path:
            return Label(np.zeros(upright_size[::-1], np.bool_))
        if self.is_review:
            return read_training_label(self.label_path)
        if not self.annotation:
            ambiguous_range = self.max_foreground_fraction, 1
            return read_label(self.label_path, self.options.crack_classes, ambiguous_range)
        is_stored = self.options.orientation == "stored"
        size = self.annotation.size or (stored_size if is_stored else upright_size)
        require_size(self.image_path, self.label_path, size, upright_size, stored_size)
        try:
            label = rasterize_annotation(self.annotation, size, self.options)
        except InputError as error:
            raise UnusableLabelError(
                f"{self.label_path}, for {self.image_path.name}: {error}. Correct it."
            ) from error
        # LabelMe displays images upright, except in early versions.
        is_labelme = self.annotation.label_format == "labelme"
        return label._replace(is_upright=is_labelme and not is_stored)

    def read(self) -> tuple[RGBImage, Label]:
        image = load_image(self.image_path)
        upright_size = get_size(image.pixels)
        stored_size = upright_size[::-1] if image.orientation > 4 else upright_size
        label = self._read_label(upright_size, stored_size)
        mask, size = label.mask, get_size(label.mask)
        require_size(self.image_path, self.label_path, size, upright_size, stored_size)
        is_stored = size != upright_size
        has_own_size = not self.annotation or self.annotation.size
        is_size_decisive = upright_size != stored_size and has_own_size
        if image.orientation != 1 and mask.any() and not is_size_decisive:
            require(
                bool(label.is_upright or self.options.orientation),
                f"{self.image_path} has EXIF orientation {image.orientation}, and "
                f"{self.label_path} fits both orientations. Pass --orientation=upright if it was "
                "drawn on the image as displayed, or else --orientation=stored. --sheet shows the "
                "result.",
            )
            is_stored = self.options.orientation == "stored" and not label.is_upright
        if is_stored:
            mask = np.ascontiguousarray(apply_orientation(mask, image.orientation))
        if image.valid_mask is not None:  # inpainted pixels show no crack
            mask = mask & image.valid_mask
        return image.pixels, label._replace(mask=mask)

    def __call__(self) -> tuple[RGBImage, Mask]:
        image, label = self.read()
        return image, label.mask
