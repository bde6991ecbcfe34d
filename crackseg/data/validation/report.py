"""The result of validating a dataset."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from crackseg.data.validation.labels import LabeledImage, compute_crack_fraction
from crackseg.errors import format_truncated_list, require

ERROR_HEADINGS = {
    "orphans": "Unmatched images and labels",
    "size_mismatches": "Size mismatches",
    "unusable_labels": "Unusable labels",
    "unreadable": "Unreadable or ambiguous files",
    "duplicates": "Images in several splits",
    "content": "Label content",
}


@dataclass
class ValidationReport:
    """The result of `validate_dataset`.

    Attributes:
        root: The dataset directory.
        label_format: "masks", "labelme", "coco" or "yolo".
        classes: The shape count of each class that counts as crack. Empty for masks.
        samples: The images that were read, sorted by path.
        errors: The messages of each category. Any error makes the dataset invalid.
        notes: Skipped files and other findings that do not prevent training.
    """

    root: Path
    label_format: str
    classes: dict[str, int] = field(default_factory=dict)
    samples: list[LabeledImage] = field(default_factory=list)
    errors: dict[str, list[str]] = field(default_factory=lambda: {k: [] for k in ERROR_HEADINGS})
    notes: list[str] = field(default_factory=list)

    @property
    def is_valid(self) -> bool:
        return not any(self.errors.values())

    @property
    def splits(self) -> dict[str, list[LabeledImage]]:
        """The samples by split, "train" by default. Without any, "val" or "test" is renamed."""
        splits: dict[str, list[LabeledImage]] = {}
        for sample in self.samples:
            splits.setdefault(sample.split or "train", []).append(sample)
        if "train" not in splits:
            splits["train"] = splits.pop("val" if "val" in splits else "test", [])
        return splits

    def count_missing_sources(self, held_out: tuple[str, ...] = ("val", "test")) -> int:
        """Return how many more distinct training images the absent `held_out` splits need."""
        splits = self.splits
        required_count = 1 + sum(split not in splits for split in held_out)
        return max(0, required_count - len({sample.source for sample in splits["train"]}))

    def require_valid(self) -> None:
        """Raise InputError with the first errors of each category, if there are any."""
        sections = [
            f"{ERROR_HEADINGS[category]} ({len(errors)}):\n  "
            + format_truncated_list(errors, "\n  ", max_items=10)
            for category, errors in self.errors.items()
            if errors
        ]
        require(self.is_valid, "\n".join([f"{self.root} failed validation.", *sections]))

    def to_dict(self) -> dict[str, Any]:
        """Return the output of `crackseg check --json`."""
        samples = sorted(self.samples, key=lambda sample: sample.pixel_count)
        return {
            "ok": self.is_valid,
            "label_format": self.label_format,
            "classes": self.classes,
            "photos": len(samples),
            "splits": dict(Counter(sample.split or "unsplit" for sample in self.samples)),
            "crack_free_photos": sum(not sample.crack_pixel_count for sample in samples),
            "copies": len(samples) - len({sample.source for sample in samples}),
            "sizes": dict(Counter("{}x{}".format(*sample.dimensions) for sample in samples)),
            "crack_fraction": compute_crack_fraction(samples),
            **self.errors,
            "notes": self.notes,
        }
