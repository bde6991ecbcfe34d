"""Which cracks of two surveys are the same, by the overlap of their registered centerlines."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from crackseg.inspection.review.ownership import NO_CRACK, CenterlineIndex
from crackseg.measure import Crack
from crackseg.measure.geometry import Array

MAX_DISTANCE_PX = 6  # between two centerlines of one crack, plus half of its mask's width
MIN_OVERLAP_PX, MIN_OVERLAP_FRACTION = 40, 0.4  # of the shorter crack; the smaller one applies


class Lineage(NamedTuple):
    """The numbers of the later survey's cracks.

    Attributes:
        numbers: One for each later crack.
        merged_into: Maps an earlier crack to the later one of another number that now holds it.
        split_from: Maps a later crack with a new number to the earlier one that it was part of.
    """

    numbers: list[int]
    merged_into: dict[int, int]
    split_from: dict[int, int]


def compute_tolerance(crack: Crack) -> float:
    return MAX_DISTANCE_PX + crack.mask_width_px / 2


def match_cracks(
    earlier: Mapping[int, Sequence[Array]], cracks: Sequence[Crack], last_number: int
) -> Lineage:
    """Pass each earlier number to the crack that holds most of it. Others follow `last_number`.

    Args:
        earlier: The centerlines of each earlier crack, in the later image's coordinates.
        cracks: The later cracks.
        last_number: The highest number that any earlier survey has used.
    """
    before, after = (
        CenterlineIndex(earlier),
        CenterlineIndex.from_cracks(dict(enumerate(cracks, 1))),
    )
    tolerances = np.array([0, *map(compute_tolerance, cracks)])
    distances, indices = after.tree.query(before.points, distance_upper_bound=tolerances.max())
    ranks = np.append(after.numbers, NO_CRACK)[indices]
    is_near, lengths = distances < tolerances[ranks], Counter(before.numbers.tolist())
    overlaps = Counter(zip(before.numbers[is_near].tolist(), ranks[is_near].tolist(), strict=True))
    successors, predecessors, inherited = dict[int, int](), dict[int, int](), dict[int, int]()
    for (number, rank), overlap in overlaps.most_common():
        shorter = min(lengths[number], cracks[rank - 1].length_px)
        if overlap >= min(MIN_OVERLAP_PX, MIN_OVERLAP_FRACTION * shorter):
            predecessors.setdefault(rank, number)
            if successors.setdefault(number, rank) == rank:
                inherited.setdefault(rank, number)
    unused = count(last_number + 1)
    numbers = [inherited.get(rank) or next(unused) for rank in range(1, len(cracks) + 1)]
    return Lineage(
        numbers,
        {
            number: inherited[rank]
            for number, rank in successors.items()
            if inherited[rank] != number
        },
        {
            numbers[rank - 1]: number
            for rank, number in predecessors.items()
            if rank not in inherited
        },
    )
