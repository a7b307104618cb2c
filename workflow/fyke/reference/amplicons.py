"""In-silico PCR: extracts the amplicon between primer sites, or by alignment, or at one site."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import median
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fyke.core.compiled import kernel
from fyke.reference.settings import ReferenceSettings
from fyke.reference.strands import orient_by_majority
from fyke.reference.templates import TemplateIndex
from fyke.samplesheet.design import Primers
from fyke.sequence.alphabet import reverse_complement
from fyke.sequence.kmers import concatenate_codes
from fyke.sequence.primer_search import NOT_FOUND, Codes, Pattern, compile_primer, find_primer

MIN_AMPLICON_LENGTH, MAX_AMPLICON_LENGTH = 10, 3000
MIN_CIRCULAR_LENGTH = 10_000  # a longer record may be a circle linearised inside the amplicon
MAX_SITES_PER_RECORD = 64  # a long record has a few by chance
PRIMER_BASES_PER_ERROR = 5  # limits the errors allowed in a short primer
MAX_CONFIDENT_ERRORS = 2  # a site with no more errors is unlikely to be a chance match
MIN_COMMON_SITE_FRACTION = 0.25  # of the records, far more than have a site by chance
MAX_VOTER_COUNT = 100  # the records that are aligned to estimate the support of a site
LENGTH_PENALTY = 20  # a product 10% off the median length counts as two more primer errors


class Extraction(NamedTuple):
    barcode: str
    rejection_reason: str = ""


NO_AMPLICON = Extraction("", "the amplicon was not found in it")


class PrimerSite(NamedTuple):
    start: int
    end: int
    error_count: int


class Strand(NamedTuple):
    """One strand of a record. `reverse_sites` match the reverse primer's reverse complement."""

    sequence: str
    forward_sites: list[PrimerSite]
    reverse_sites: list[PrimerSite]


class PcrProduct(NamedTuple):
    barcode: str
    error_count: int  # of both primers
    is_confident: bool  # neither primer has more than MAX_CONFIDENT_ERRORS


def extract_amplicons(
    records: Sequence[str], primers: Sequence[Primers], settings: ReferenceSettings
) -> list[Extraction]:
    """Trim records to the sequence between the primers.

    Records with both primer sites give the median amplicon length, and are the templates against
    which the other records are aligned.

    Parameters
    ----------
    records
        Distinct, normalised sequences, on either strand.
    primers
        Alternative primer pairs that amplify one marker.
    settings
        `primer_errors` and `coverage` are used.

    Returns
    -------
    list[Extraction]
        For each record, its barcode on the forward strand or the reason to reject it.
    """
    strands = _find_primed_strands(records, primers, settings.primer_errors)
    products = {index: found for index, both in strands.items() if (found := _list_products(both))}
    confident_lengths = [
        min(confident)[1]
        for found in products.values()
        if (confident := [(p.error_count, len(p.barcode)) for p in found if p.is_confident])
    ]
    if not confident_lengths:
        return _trim_at_single_sites(records, strands)
    median_length = median(confident_lengths)
    amplicons = {
        index: barcode
        for index, found in products.items()
        if (barcode := _choose_product(found, median_length))
    }
    if len(amplicons) == len(records):
        return [Extraction(amplicons[index]) for index in range(len(records))]
    templates = TemplateIndex(list(amplicons.values()), primers[0])
    span = median_length + max(len(primers[0].forward), len(primers[0].reverse))
    covering = [
        records[index]
        for index, both in strands.items()
        if index not in amplicons and _covers_other_site(both, span)
    ]
    if not _are_sites_supported(len(amplicons), covering, templates):
        return _trim_at_single_sites(records, strands)
    return [
        Extraction(amplicons[index])
        if index in amplicons
        else _extract_by_alignment(record, templates, median_length, settings.coverage)
        for index, record in enumerate(records)
    ]


def _covers_other_site(strands: list[Strand], span: float) -> bool:
    """Return whether a record extends `span` bases inwards from a confident primer site.

    A record that is too long to be used without the other site has no vote on it.
    """
    return any(
        site.error_count <= MAX_CONFIDENT_ERRORS and span <= length <= MAX_AMPLICON_LENGTH
        for sequence, forward_sites, reverse_sites in strands
        for site, length in [
            *((site, len(sequence) - site.end) for site in forward_sites),
            *((site, site.start) for site in reverse_sites),
        ]
    )


def _are_sites_supported(product_count: int, covering: list[str], templates: TemplateIndex) -> bool:
    """Return whether at least half of the records that cover both sites have them.

    `product_count` records have both. The `covering` records have one, and reach the other.
    """
    if product_count >= len(covering):
        return True
    sample = sorted(covering)[:: len(covering) // MAX_VOTER_COUNT + 1]
    divergent_count = len(covering) * sum(map(templates.has_divergent_sites, sample)) / len(sample)
    return product_count + divergent_count >= len(covering) - divergent_count


def _extract_by_alignment(
    record: str, templates: TemplateIndex, median_length: float, min_coverage: float
) -> Extraction:
    # An alignment would mistake an indel near the end of a trimmed barcode for an overhang.
    if 0.5 <= len(record) / median_length <= 1.3 and templates.has_known_ends(record):
        return Extraction(record)
    match = templates.find_amplicon(record)
    if match is None:  # a short record may be a trimmed barcode that resembles no template
        return Extraction(record) if len(record) <= 2 * median_length else NO_AMPLICON
    barcode, coverage = match
    is_already_trimmed = len(barcode) == len(record) >= min_coverage * median_length
    if coverage < min_coverage and not is_already_trimmed:
        return Extraction("", f"it covers only {coverage:.0%} of the amplicon")
    return Extraction(barcode)


def _find_primed_strands(
    records: Sequence[str], primers: Sequence[Primers], max_errors: int
) -> dict[int, list[Strand]]:
    """Return the strands that have any primer site, by the index of their record."""
    unrolled = [r + r[:MAX_AMPLICON_LENGTH] if len(r) > MIN_CIRCULAR_LENGTH else r for r in records]
    forward_primers = sorted({pair.forward for pair in primers})
    reverse_primers = sorted({reverse_complement(pair.reverse) for pair in primers})
    strands: dict[int, list[Strand]] = {}
    for sequences in (unrolled, [reverse_complement(sequence) for sequence in unrolled]):
        codes, bounds = concatenate_codes(sequences)
        forward = _find_primer_sites(codes, bounds, forward_primers, max_errors)
        reverse = _find_primer_sites(codes, bounds, reverse_primers, max_errors)
        for index in sorted(forward.keys() | reverse.keys()):
            strand = Strand(sequences[index], forward.get(index, []), reverse.get(index, []))
            strands.setdefault(index, []).append(strand)
    return strands


def _find_primer_sites(
    codes: Codes, bounds: NDArray[np.int64], primers: Iterable[str], max_errors: int
) -> dict[int, list[PrimerSite]]:
    """Return the sites of all `primers` in concatenated records, by the index of their record."""
    sites = defaultdict(list)
    buffer = np.empty((len(bounds) + MAX_SITES_PER_RECORD, 4), np.int64)
    for primer in primers:
        error_limit = min(max_errors, len(primer) // PRIMER_BASES_PER_ERROR)
        cursor, masked_codes, pattern = 0, codes.copy(), compile_primer(primer)
        while cursor < len(bounds) - 1:
            cursor, count = _scan_records(
                masked_codes, bounds, cursor, pattern, error_limit, buffer
            )
            for record, start, end, error_count in buffer[:count].tolist():
                sites[record].append(PrimerSite(start, end, error_count))
    return sites


@kernel
def _scan_records(
    codes: Codes,
    bounds: NDArray[np.int64],
    first_record: int,
    pattern: Pattern,
    max_errors: int,
    buffer: NDArray[np.int64],
) -> tuple[int, int]:
    """Write a row of record, start, end and error count for each site, until `buffer` is full.

    Each site is zeroed in `codes`, so that the next search finds the next best one. Returns the
    next record to scan and the number of rows written.
    """
    count = 0
    for record in range(first_record, len(bounds) - 1):
        if count + MAX_SITES_PER_RECORD > len(buffer):
            return record, count
        sequence = codes[bounds[record] : bounds[record + 1]]
        for _ in range(MAX_SITES_PER_RECORD):
            start, end, error_count = find_primer(sequence, pattern, max_errors)
            if start == NOT_FOUND or end == start:
                break
            buffer[count, 0], buffer[count, 1] = record, start
            buffer[count, 2], buffer[count, 3] = end, error_count
            count += 1
            sequence[start:end] = 0
    return len(bounds) - 1, count


def _list_products(strands: list[Strand]) -> list[PcrProduct]:
    return [
        PcrProduct(
            sequence[forward.end : reverse.start],
            forward.error_count + reverse.error_count,
            max(forward.error_count, reverse.error_count) <= MAX_CONFIDENT_ERRORS,
        )
        for sequence, forward_sites, reverse_sites in strands
        for forward in forward_sites
        for reverse in reverse_sites
        if MIN_AMPLICON_LENGTH <= reverse.start - forward.end <= MAX_AMPLICON_LENGTH
    ]


def _choose_product(products: list[PcrProduct], median_length: float) -> str:
    """Return the barcode of least primer errors plus length penalty, or "" if none is plausible."""
    candidates = []
    for barcode, error_count, is_confident in products:
        deviation = abs(len(barcode) - median_length) / median_length
        if is_confident or deviation <= 0.5:
            candidates.append((error_count + LENGTH_PENALTY * deviation, barcode))
    return min(candidates, default=(0, ""))[1]


def _trim_at_single_sites(
    records: Sequence[str], strands: dict[int, list[Strand]]
) -> list[Extraction]:
    """Handle a reference that lacks records with both sites: it is trimmed at one end or both."""
    forward_trims, reverse_trims = {}, {}
    for index, both in strands.items():
        if trims := [(s.error_count, bases[s.end :]) for bases, sites, _ in both for s in sites]:
            forward_trims[index] = min(trims)
        if trims := [(s.error_count, bases[: s.start]) for bases, _, sites in both for s in sites]:
            reverse_trims[index] = min(trims)
    # A rare site is accepted only where it leaves a barcode of nearly the median length, and only
    # in a record without a common site.
    min_length = 0.8 * median(map(len, records))
    candidates = defaultdict(list)
    for primer_trims in (forward_trims, reverse_trims):
        confident_count = sum(errors <= MAX_CONFIDENT_ERRORS for errors, _ in primer_trims.values())
        is_rare = confident_count < MIN_COMMON_SITE_FRACTION * len(records)
        for index, (errors, barcode) in primer_trims.items():
            if not is_rare or (errors <= MAX_CONFIDENT_ERRORS and len(barcode) >= min_length):
                candidates[index].append((is_rare, errors, barcode))
    trimmed = {index: min(options)[2] for index, options in candidates.items()}
    oriented = orient_by_majority([trimmed.get(i, record) for i, record in enumerate(records)])
    barcodes = (trimmed.get(index, barcode) for index, barcode in enumerate(oriented))
    return [Extraction(b) if len(b) <= MAX_AMPLICON_LENGTH else NO_AMPLICON for b in barcodes]
