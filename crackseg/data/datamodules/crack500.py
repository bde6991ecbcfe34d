"""Crack500: pavement images cropped into 1,896 training, 348 validation and 1,124 test images.

Yang et al., IEEE Transactions on Intelligent Transportation Systems, 2019, and Zhang et al.,
ICIP 2016. The authors state no licence, and ask to be cited.
"""

from pathlib import Path

from crackseg.data.annotations.options import AnnotationOptions
from crackseg.data.annotations.pairs import ImageLabelPair
from crackseg.data.annotations.predictions import require_reviewed_masks
from crackseg.data.datamodules.base import Splits
from crackseg.data.datamodules.published import PublishedData
from crackseg.data.samples import Sample
from crackseg.errors import InputError, require

SPLITS = ("train", "val", "test")
ENTRIES = [entry for split in SPLITS for entry in (f"{split}.txt", f"{split}crop")]
# The published masks fit the upright images. A crop of a wide crack may be mostly foreground.
PUBLISHED_OPTIONS = AnnotationOptions(orientation="upright")
PUBLISHED_MAX_FOREGROUND_FRACTION = 0.9
DOWNLOAD_HINT = (
    "Get CRACK500 through https://github.com/fyangneil/pavement-crack-detection and unpack it "
    "there, or set CRACKSEG_DATA to a directory that contains crack500/."
)


def _read_listing(listing: Path) -> list[list[str]]:
    try:
        lines = listing.read_text("utf-8-sig").replace("\\", "/").splitlines()
    except UnicodeDecodeError as error:
        raise InputError(f"{listing} is not UTF-8 text. Save it as UTF-8.") from error
    pairs = [line.split() for line in lines if line.strip()]
    require(
        bool(pairs) and all(len(pair) == 2 and "".join(pair).isprintable() for pair in pairs),
        f"{listing} must be UTF-8 text with an image and its mask on each line. Correct it.",
    )
    require(len(dict(pairs)) == len(pairs), f"{listing} lists an image twice. Remove one line.")
    return pairs


def _get_source(image_name: str) -> str:
    """Return the name of the parent image, without the crop's position in it."""
    return Path(image_name).stem.rsplit("_", 2)[0]


class Crack500(PublishedData):
    """Crack500 in its official split, which has validation images of its own."""

    name = "Crack500"
    fingerprint = "85b4d1e2a1a25d09a27c04f1ca455cd18a913c0e993c009390dff5d5d55d5902"

    def parts(self) -> Splits:
        self.require_entries(ENTRIES, DOWNLOAD_HINT)
        listings = {split: _read_listing(self.root / f"{split}.txt") for split in SPLITS}
        # Parent images are named by capture time. Mirrors agree on those names, but not on bytes.
        self.verify_fingerprint(
            {f"{split} {_get_source(image)}" for split in SPLITS for image, _ in listings[split]}
        )
        require_reviewed_masks(
            [self.root / mask for split in SPLITS for _, mask in listings[split]]
        )
        return {split: [self._create_sample(*pair) for pair in listings[split]] for split in SPLITS}

    def _create_sample(self, image_name: str, mask_name: str) -> Sample:
        paths = self.root / image_name, self.root / mask_name
        pair = (
            ImageLabelPair(*paths, PUBLISHED_OPTIONS, None, PUBLISHED_MAX_FOREGROUND_FRACTION)
            if self.is_public
            else ImageLabelPair(*paths, AnnotationOptions())
        )
        # The name keeps its directory, as file names repeat across splits.
        return Sample(image_name.rpartition(".")[0], _get_source(image_name), pair)
