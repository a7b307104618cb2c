"""Finds the samples and libraries that lost a large fraction of their reads before curation."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from statistics import median

MAX_SAMPLE_LOSS = 0.2  # of a sample's reads
MAX_LIBRARY_LOSS = 0.5  # of a tagged library's reads, which include those of unlisted samples
# A sample below either limit has failed, or has too few reads for a fraction to mean much.
MIN_READ_COUNT = 100
MIN_DEPTH_FRACTION = 0.05  # of the median sample's reads


@dataclass(frozen=True)
class ReadLoss:
    name: str  # of a sample or a library
    fraction: float
    fate: str  # the fate of the most lost reads


def find_read_losses(
    fates: Iterable[tuple[str, str, str, int]], pcrs: Iterable[tuple[str, str, str, str]]
) -> tuple[list[ReadLoss], list[ReadLoss]]:
    """Return the losses of samples and those of tagged libraries, each with the largest first.

    Reads that reached no PCR count for a sample only if their library holds no other sample. In a
    library of several markers, each marker bears them in proportion to its demultiplexed reads.

    Parameters
    ----------
    fates
        The library, PCR, fate and read count of each row of a marker's read tracking.
    pcrs
        The library, name, sample and control status of each PCR of the marker.
    """
    samples, blanks, samples_by_library = {}, set(), defaultdict(set)
    for library, pcr, sample, control in pcrs:
        samples[library, pcr] = sample
        samples_by_library[library].add(sample)
        if control == "negative":
            blanks.add(sample)
    by_sample: dict[str, Counter[str]] = defaultdict(Counter)
    by_library: dict[str, Counter[str]] = defaultdict(Counter)
    for library, pcr, fate, read_count in _exclude_other_markers(list(fates)):
        library_samples = samples_by_library[library]
        if len(library_samples) > 1:
            by_library[library][fate] += read_count
        if pcr or len(library_samples) == 1:
            by_sample[samples[library, pcr] if pcr else min(library_samples)][fate] += read_count
    by_sample = {name: counts for name, counts in by_sample.items() if name not in blanks}
    median_depth = median([depth for each in by_sample.values() if (depth := each.total())] or [0])
    min_depth = max(MIN_READ_COUNT, MIN_DEPTH_FRACTION * median_depth)
    return (
        _select_losses(by_sample, MAX_SAMPLE_LOSS, min_depth),
        _select_losses(by_library, MAX_LIBRARY_LOSS, MIN_READ_COUNT),
    )


def _exclude_other_markers(
    fates: list[tuple[str, str, str, int]],
) -> Iterable[tuple[str, str, str, int]]:
    """Yield `fates` without other markers' reads, and without their part of those of no PCR."""
    own_reads, other_reads = Counter[str](), Counter[str]()
    for library, pcr, fate, read_count in fates:
        if pcr or fate == "other_marker":
            (own_reads if pcr else other_reads)[library] += read_count
    for library, pcr, fate, read_count in fates:
        own, other = own_reads[library], other_reads[library]
        if fate != "other_marker":
            yield (
                library,
                pcr,
                fate,
                read_count if pcr or not other else read_count * own // (own + other),
            )


def _select_losses(
    fates_by_name: Mapping[str, Counter[str]], max_loss: float, min_depth: float
) -> list[ReadLoss]:
    losses = []
    for name, fates in fates_by_name.items():
        depth = fates.total()
        if depth >= min_depth and (fraction := (depth - fates["kept"]) / depth) > max_loss:
            main_fate = max(sorted(fates.keys() - {"kept"}), key=fates.__getitem__)
            losses.append(ReadLoss(name, fraction, main_fate))
    return sorted(losses, key=lambda loss: (-loss.fraction, loss.name))
