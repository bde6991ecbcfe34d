"""The order in which cracks and images need attention, and which cracks are flagged."""

from typing import NamedTuple

from crackseg.inspection.results import ImageResult, WidthLimit
from crackseg.inspection.review.schema import CrackReview
from crackseg.measure import Crack

CONFIDENCE_EXPONENT = 8
MIN_ASPECT_RATIO = 50  # a wider detection is usually a shadow or a stain
STATUS_WEIGHTS = {"yes": 16, "unknown": 4, "no": 1, None: 1}


class Finding(NamedTuple):
    """A crack of the report, with its review."""

    image: ImageResult
    crack: Crack
    review: CrackReview
    is_flagged: bool  # its measured width or its gauge reading is over the limit
    priority: float

    @property
    def number(self) -> int:
        return self.review.number


def _compute_priority(crack: Crack, is_confirmed: bool) -> float:
    """Return the open area, discounted by doubt. Sums do not depend on how a network is split."""
    width_px = min(crack.max_width_px or crack.mask_width_px, crack.length_px / MIN_ASPECT_RATIO)
    confidence = 1 if is_confirmed or crack.confidence is None else crack.confidence
    mm_per_px = (crack.length_mm or crack.length_px) / crack.length_px
    return width_px * crack.length_px * mm_per_px**2 * confidence**CONFIDENCE_EXPONENT


def rank_findings(image: ImageResult, limit: WidthLimit) -> list[Finding]:
    """Return the cracks of `image` in descending order of priority."""
    findings = []
    for number, crack in image.numbered_cracks.items():
        review = image.get_crack_review(number)
        status = limit.classify_crack(crack, review.gauge_mm)
        priority = STATUS_WEIGHTS[status] * _compute_priority(crack, review.decision == "accepted")
        findings.append(Finding(image, crack, review, status == "yes", priority))
    return sorted(findings, key=lambda finding: -finding.priority)


def rank_images(
    images: list[ImageResult], limit: WidthLimit
) -> list[tuple[ImageResult, list[Finding]]]:
    """Return each image with its ranked findings, in descending order of their total priority."""
    pairs = [(image, rank_findings(image, limit)) for image in images]
    return sorted(pairs, key=lambda pair: -sum(finding.priority for finding in pair[1]))
