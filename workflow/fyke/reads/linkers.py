"""Detects linkers, the bases that some oligonucleotides have between their tag and their primer."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from fyke.reads.fastq import read_first_bases
from fyke.samplesheet.cells import MAX_LINKER_LENGTH
from fyke.samplesheet.design import Library, TagPair
from fyke.samplesheet.fastq_preview import compile_regex
from fyke.sequence.alphabet import reverse_complement
from fyke.sequence.primer_overlap import find_components, is_same_site

# Records. The larger sample is read only if tags do not adjoin their primers in the smaller one.
SAMPLE_SIZES = (256, 10_000)
MIN_READ_COUNT, MIN_READ_FRACTION = 10, 0.02  # of the reads with the primer, for a linker length
MIN_IMPROVEMENT = 4  # the factor by which a linker must increase the reads with a known tag
# The fractions of the reads that must have a known tag, unless their linker is one sequence.
MIN_FRACTION_FOR_ONE_LENGTH, MIN_FRACTION_FOR_SEVERAL_LENGTHS = 0.5, 0.8
DIRECTIONS = ("forward", "reverse")


class TaggedPrimer(NamedTuple):
    end: int  # an index into DIRECTIONS
    variants: tuple[str, ...]


class TagMatch(NamedTuple):
    flank: str  # the bases before the primer
    tag: str


def detect_linkers(library: Library) -> tuple[list[TagPair], list[str]]:
    """Return the library's tag pairs with their linker lengths, and a note on each linker."""
    tags_by_primer: dict[TaggedPrimer, set[str]] = defaultdict(set)
    notes, sites = set(), _group_primers(library)
    for pair in library.tag_pairs:
        for primer, tag, length in _list_ends(pair, sites):
            if tag and length is None:
                tags_by_primer[primer].add(tag)
            elif tag and length:
                notes.add(
                    f"The tag file sets the {DIRECTIONS[primer.end]} tags {length} bases apart "
                    "from their primer."
                )
    flanks: dict[TaggedPrimer, Counter[str]] = {primer: Counter() for primer in tags_by_primer}
    for sample_size in SAMPLE_SIZES:
        reads = _read_both_strands(library, sample_size) if flanks else []
        sampled = {primer: _count_flanks(reads, primer) for primer in flanks}
        flanks = {
            p: counts for p, counts in sampled.items() if _needs_linker(counts, tags_by_primer[p])
        }
    lengths = {}
    for primer, counts in flanks.items():
        lengths[primer], description = _choose_lengths(counts, tags_by_primer[primer])
        if description:
            direction = DIRECTIONS[primer.end]
            notes.add(f"The reads have {description} between the {direction} tag and its primer.")

    def resolve_lengths(pair: TagPair) -> TagPair:
        forward, reverse = (
            length or lengths.get(primer, {}).get(tag, 0)
            for primer, tag, length in _list_ends(pair, sites)
        )
        return replace(pair, linker_lengths=(forward, reverse))

    pairs = map(resolve_lengths, library.tag_pairs) if lengths else library.tag_pairs
    return list(pairs), sorted(notes)


def _group_primers(library: Library) -> dict[TaggedPrimer, TaggedPrimer]:
    """Map each primer of `library` to all those that overlap it, which share their linker.

    On its own, an inner primer would take the first bases of an outer one for a linker.
    """
    mixes = {pair.all_primers for pair in library.tag_pairs}
    sites: dict[TaggedPrimer, TaggedPrimer] = {}
    for end, primers in enumerate([{m.forward for m in mixes}, {m.reverse for m in mixes}]):
        for group in find_components(primers, is_same_site):
            site = TaggedPrimer(end, tuple(sorted(set().union(*group))))
            sites |= {TaggedPrimer(end, variants): site for variants in group}
    return sites


def _list_ends(
    pair: TagPair, sites: dict[TaggedPrimer, TaggedPrimer]
) -> list[tuple[TaggedPrimer, str, int | None]]:
    mix = pair.all_primers
    primers = sites[TaggedPrimer(0, mix.forward)], sites[TaggedPrimer(1, mix.reverse)]
    tags = pair.forward_tag, pair.reverse_tag
    return list(zip(primers, tags, pair.linker_lengths, strict=True))


def _read_both_strands(library: Library, record_count: int) -> list[str]:
    """Paired reads have each primer at a 5' end. Single reads have one on their other strand."""
    reads: list[str] = []
    for lane in library.lanes:
        bases = read_first_bases(lane, -(-record_count // len(library.lanes)))
        reads += bases if lane.r2 else [*bases, *map(reverse_complement, bases)]
    return reads


def _count_flanks(reads: list[str], primer: TaggedPrimer) -> Counter[str]:
    """Count the sequences before the leftmost exact match of any variant of `primer`."""
    patterns = list(map(compile_regex, primer.variants))
    flanks: Counter[str] = Counter()
    for read in reads:
        if starts := [match.start() for pattern in patterns if (match := pattern.search(read))]:
            flanks[read[: min(starts)]] += 1
    return flanks


def _match_tags(flanks: Counter[str], tags: set[str], linker_length: int) -> Counter[TagMatch]:
    tag_lengths = sorted(set(map(len, tags)), reverse=True)
    matches: Counter[TagMatch] = Counter()
    for flank, count in flanks.items():
        end = len(flank) - linker_length
        candidates = (flank[end - length : end] for length in tag_lengths if length <= end)
        if tag := next(filter(tags.__contains__, candidates), ""):
            matches[TagMatch(flank, tag)] = count
    return matches


def _needs_linker(flanks: Counter[str], tags: set[str]) -> bool:
    return _match_tags(flanks, tags, 0).total() <= MIN_FRACTION_FOR_ONE_LENGTH * flanks.total()


def _choose_lengths(flanks: Counter[str], tags: set[str]) -> tuple[dict[str, int], str]:
    """Return the linker length of each tag and a description, or nothing if there is no linker.

    A sheet that lacks some of a library's tags, or has those of another, also matches few reads.
    So a linker needs more evidence than a better match: a constant sequence, or most of the reads.
    """
    matches = [_match_tags(flanks, tags, length) for length in range(MAX_LINKER_LENGTH + 1)]
    tag_counts = [_sum_by_key((m.tag, count) for m, count in each.items()) for each in matches]
    totals = [each.total() for each in matches]
    best = totals.index(max(totals))
    min_count = max(MIN_READ_COUNT, MIN_READ_FRACTION * flanks.total())
    if totals[best] < min_count:
        return {}, ""

    # Heterogeneity spacers have a length for each tag.
    supported = [length for length, total in enumerate(totals) if total >= min_count]
    supported.sort(key=lambda length: -totals[length])
    by_tag = {tag: max(supported, key=lambda length: tag_counts[length][tag]) for tag in tags}
    explained_count = sum(tag_counts[length][tag] for tag, length in by_tag.items())
    if explained_count - totals[best] >= min_count and (
        explained_count >= MIN_FRACTION_FOR_SEVERAL_LENGTHS * flanks.total()
    ):
        return by_tag, f"linkers of {min(by_tag.values())} to {max(by_tag.values())} bases"

    is_better = totals[best] >= MIN_IMPROVEMENT * totals[0]
    if not is_better or len(tag_counts[best]) < min(len(tags), 2):
        return {}, ""
    linkers = _sum_by_key((m.flank[-best:], count) for m, count in matches[best].items())
    linker = max(sorted(linkers), key=linkers.__getitem__)
    if 2 * linkers[linker] > totals[best]:
        return dict.fromkeys(tags, best), f"the linker {linker}"
    if totals[best] >= MIN_FRACTION_FOR_ONE_LENGTH * flanks.total():
        return dict.fromkeys(tags, best), f"{best} variable bases"
    return {}, ""


def _sum_by_key(items: Iterable[tuple[str, int]]) -> Counter[str]:
    totals: Counter[str] = Counter()
    for key, count in items:
        totals[key] += count
    return totals
