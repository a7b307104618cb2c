"""Decides from their sequences whether primers bind one site, and where their 3' ends lie."""

from collections.abc import Callable, Iterable
from functools import cache
from math import log2

from fyke.sequence.alphabet import encode_sequence

# A match scores its information in bits: 2, or less for an ambiguity code. Fewer than 1 in 1,000
# pairs of unrelated primers reach the minimum, which ten matching bases give.
MISMATCH_PENALTY, GAP_PENALTY, MIN_OVERLAP_SCORE = 2, 4, 20


@cache
def align_primers(first: str, second: str) -> tuple[float, int]:
    """Align two primers with free end gaps.

    Returns
    -------
    score, extension
        The best score, and the number of bases by which the 3' end of `second` extends beyond that
        of `first`. It is negative if `first` extends further.
    """
    second_codes = encode_sequence(second)
    row, ends = [0.0] * (len(second) + 1), []
    for i, code in enumerate(encode_sequence(first), 1):
        previous, row = row, [0.0]
        for j, other in enumerate(second_codes):
            information = 2 - log2(max(code.bit_count(), other.bit_count()))
            diagonal = previous[j] + (information if code & other else -MISMATCH_PENALTY)
            row.append(max(diagonal, previous[j + 1] - GAP_PENALTY, row[j] - GAP_PENALTY))
        ends.append((row[-1], i - len(first)))
    ends += [(score, len(second) - j) for j, score in enumerate(row)]
    return max(ends, key=lambda end: (end[0], -abs(end[1])))


def find_extension(first: str, second: str) -> int | None:
    """Return the `extension` of `align_primers`, or None if the primers do not overlap."""
    if first == second:
        return 0
    score, extension = align_primers(first, second)
    return extension if score >= MIN_OVERLAP_SCORE else None


def is_same_site(first: Iterable[str], second: tuple[str, ...]) -> bool:
    """Return whether any primer of `first` overlaps any of `second`."""
    return any(find_extension(one, other) is not None for one in first for other in second)


def find_components[Item](
    items: Iterable[Item], is_related: Callable[[Item, Item], bool]
) -> list[set[Item]]:
    """Return the connected components of a few `items` under a symmetric relation."""
    groups: list[set[Item]] = []
    for item in items:
        related = [group for group in groups if any(is_related(other, item) for other in group)]
        groups = [*(group for group in groups if group not in related), {item}.union(*related)]
    return groups


def measure_3_prime_distances(primers: Iterable[str]) -> dict[str, int] | None:
    """Return the bases between each primer's 3' end and the innermost 3' end among `primers`.

    The result is sorted by that distance. It is None unless overlaps connect all the primers.
    """
    first, *pending = sorted(set(primers))
    positions, queue = {first: 0}, [first]
    for anchor in queue:
        for primer in pending:
            if (
                primer not in positions
                and (extension := find_extension(anchor, primer)) is not None
            ):
                positions[primer] = positions[anchor] + extension
                queue.append(primer)
    if len(positions) <= len(pending):
        return None
    innermost = max(positions.values())
    order = sorted(positions, key=lambda primer: (-positions[primer], primer))
    return {primer: innermost - positions[primer] for primer in order}
