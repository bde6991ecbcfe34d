"""The identity of cracks across runs: a hash of their numbers, and matching by centerline."""

import hashlib
from collections import Counter
from collections.abc import Sequence, Set
from itertools import count

import numpy as np

from crackseg.inspection.review.ownership import NO_CRACK, CenterlineIndex
from crackseg.inspection.review.records import ImageRecord
from crackseg.measure import Crack

MAX_SHIFT_PX = 5  # of a centerline whose mask was edited
MIN_OVERLAP_FRACTION = 0.5  # of the shorter of two cracks
# A rejected crack that has grown by more than both of these contains a newly traced one.
MAX_REJECTED_GROWTH_PX, MAX_REJECTED_GROWTH_FRACTION = 12, 0.05


def compute_run_sha256(numbers: Sequence[int], cracks: Sequence[Crack]) -> str:
    """Hash which crack has which number. The scale, the limit and the model do not enter."""
    digest = hashlib.sha256()
    for number, crack in sorted(zip(numbers, cracks, strict=True), key=lambda item: item[0]):
        # The offset keeps rounding errors from tipping a coordinate such as 10.5.
        ends = np.floor(np.array([line[[0, -1]] for line in crack.centreline_px]) + 0.37)
        digest.update(np.array([number, crack.area_px2, *np.sort(ends, None)], "<i8").tobytes())
    return digest.hexdigest()


def match_numbers(
    cracks: Sequence[Crack], record: ImageRecord, rejected_numbers: Set[int]
) -> list[int]:
    """Return the number that each crack has in `record`, or else one that was never used."""
    recorded = CenterlineIndex(
        {crack.number: [*map(np.array, crack.centreline_px)] for crack in record.all_cracks}
    )
    current = CenterlineIndex.from_cracks(dict(enumerate(cracks)))
    # The samples are about 1 px apart, so their counts are lengths.
    lengths, recorded_lengths = np.bincount(current.numbers), Counter(recorded.numbers.tolist())
    nearest_numbers = recorded.find_numbers(current.points, MAX_SHIFT_PX)
    overlaps = Counter(zip(current.numbers.tolist(), nearest_numbers.tolist(), strict=True))
    matches: dict[int, int] = {}
    used_numbers = {NO_CRACK}
    for (index, number), overlap in overlaps.most_common():
        max_growth = max(MAX_REJECTED_GROWTH_PX, MAX_REJECTED_GROWTH_FRACTION * overlap)
        if (
            index not in matches
            and number not in used_numbers
            and overlap >= MIN_OVERLAP_FRACTION * min(lengths[index], recorded_lengths[number])
            and (number not in rejected_numbers or lengths[index] - overlap <= max_growth)
        ):
            matches[index] = number
            used_numbers.add(number)
    new_numbers = count(record.last_number + 1)
    return [matches.get(index) or next(new_numbers) for index in range(len(cracks))]
