"""Relates the primer pairs of a sheet: overlapping pairs are a mix, and unrelated ones markers."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress

from fyke.samplesheet.cells import CellError, parse_marker
from fyke.samplesheet.design import PrimerMix, Primers
from fyke.samplesheet.fastq_preview import load_primer_presets
from fyke.samplesheet.rows import Row, join_extra_columns
from fyke.sequence.primer_overlap import align_primers, find_components, is_same_site

NAME_PREFIX_LENGTH = 8  # the bases of each primer that name a marker which has no other name


def infer_markers(rows: list[Row], is_tag_file: bool) -> dict[str, Primers]:
    """Give the rows of a sheet without markers one for each group of unrelated primer pairs.

    Outside an OBITools tag file, this is done only if a sample has several groups, whose rows
    would otherwise count as its replicates.

    Returns
    -------
    dict
        A primer pair of each new marker, by its name. It is empty if no row was changed.
    """
    if any(row.marker or not row.primers or not row.primers.forward[0] for row in rows):
        return {}
    groups = _group_rows(rows, _is_same_marker)
    sample_count = sum(len({row.sample for row in group}) for group in groups)
    if len(groups) < 2 or (not is_tag_file and sample_count == len({row.sample for row in rows})):
        return {}
    pairs = [min(_list_mixes(group)).first_pair for group in groups]
    candidates = [_list_names(group, pair) for group, pair in zip(groups, pairs, strict=True)]
    all_names = [name.casefold() for names in candidates for name in set(names)]
    markers = {}
    for number, (group, pair, names) in enumerate(zip(groups, pairs, candidates, strict=True), 1):
        unique_names = (name for name in names if all_names.count(name.casefold()) == 1)
        marker = next(unique_names, f"{names[-1]}-{number}")
        markers[marker] = pair
        for row in group:
            row.marker = marker
    return markers


def merge_primer_mixes(rows: list[Row]) -> list[Row]:
    """Merge the rows of one lane that differ only in overlapping primers, as they are one PCR."""
    candidates: dict[object, list[Row]] = defaultdict(list)
    for row in rows:
        is_valid = row.primers and row.primers.forward[0] and row.tags
        candidates[(row.sample, row.marker, row.library, row.tags) if is_valid else row.index] += [
            row
        ]
    merged_indices: set[int] = set()
    for same_tags in candidates.values():
        for group in _group_rows(same_tags, _is_same_mix) if len(same_tags) > 1 else ():
            # A row that repeats another stays apart, and is reported as a collision.
            distinct = {row.primers: row for row in reversed(group)}
            first, *others = sorted(distinct.values(), key=lambda row: row.index)
            if others:
                _merge_rows([first, *others])
                merged_indices.update(row.index for row in others)
    return [row for row in rows if row.index not in merged_indices]


def _merge_rows(rows: list[Row]) -> None:
    """Give the first row the primers, the PCR names and the extra columns of all `rows`."""
    mixes = _list_mixes(rows)
    rows[0].pcr = "+".join(sorted({row.pcr for row in rows} - {""}))
    rows[0].others = join_extra_columns(rows)
    rows[0].primers = PrimerMix.from_primers(
        [primer for mix in mixes for primer in mix.forward],
        [primer for mix in mixes for primer in mix.reverse],
    )


def _list_mixes(rows: Iterable[Row]) -> list[PrimerMix]:
    return sorted({row.primers for row in rows if row.primers})


def _group_rows(
    rows: list[Row], is_related: Callable[[PrimerMix, PrimerMix], bool]
) -> list[list[Row]]:
    """Return the connected components of `rows` under a relation of their primers."""
    groups = find_components(_list_mixes(rows), is_related)
    return [[row for row in rows if row.primers in group] for group in sorted(groups, key=min)]


def _is_same_mix(first: PrimerMix, second: PrimerMix) -> bool:
    return is_same_site(first.forward, second.forward) and is_same_site(
        first.reverse, second.reverse
    )


def _is_same_marker(first: PrimerMix, second: PrimerMix) -> bool:
    swapped = PrimerMix(second.reverse, second.forward)
    return _is_same_mix(first, second) or _is_same_mix(first, swapped)


def _list_names(rows: list[Row], pair: Primers) -> list[str]:
    """Return the names of a marker by preference: of known primers, of its experiment, of bases."""
    scores = {
        preset: align_primers(preset.primers.forward, pair.forward)[0]
        + align_primers(preset.primers.reverse, pair.reverse)[0]
        for preset in load_primer_presets()
        if is_same_site([preset.primers.forward], (pair.forward,))
        and is_same_site([preset.primers.reverse], (pair.reverse,))
    }
    names = [max(scores, key=scores.__getitem__).marker] if scores else []
    experiments = {row.others.get("experiment", "") for row in rows}
    if len(experiments) == 1 and "" not in experiments:
        with suppress(CellError):
            names.append(parse_marker(*experiments))
    return [*names, f"{pair.forward[:NAME_PREFIX_LENGTH]}-{pair.reverse[:NAME_PREFIX_LENGTH]}"]
