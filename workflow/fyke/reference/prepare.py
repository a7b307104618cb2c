"""Turns a user's reference database into a `Reference` and a list of rejected records."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from fyke.core.errors import make_input_error
from fyke.reference.barcodes import Reference
from fyke.reference.lineages import read_lookup, resolve_lineages
from fyke.reference.qualified_names import merge_qualified_names
from fyke.reference.records import (
    MAX_BARCODE_LENGTH,
    MIN_BARCODE_LENGTH,
    describe_invalid_bases,
)
from fyke.reference.settings import ReferenceSettings
from fyke.reference.sources import join_sources, read_sources
from fyke.reference.strands import orient_by_majority
from fyke.reference.taxonomy import NO_RANK, Lineage
from fyke.samplesheet.design import Primers

DELETE_UNAMBIGUOUS = str.maketrans("", "", "ACGT")


class Rejection(NamedTuple):
    """One row of rejected_references.tsv."""

    id: str
    name: str
    reason: str
    species_lost: bool  # no other record of its species was kept


def load_reference(
    path: Path | Sequence[Path],
    taxonomy: Path | None = None,
    primers: Sequence[Primers] = (),
    settings: ReferenceSettings | None = None,
) -> tuple[Reference, list[Rejection]]:
    """Read a reference database, resolve its lineages, and trim its records to the amplicon.

    Parameters
    ----------
    path
        FASTA, GenBank, a table or a QIIME 2 artifact. Several files make one reference.
    taxonomy
        A taxdump or table, for records that give only a taxid, an id or part of a lineage.
    primers
        Primer pairs that amplify one marker. Without any, records are only oriented.
    settings
        The tolerances of trimming and filtering; the defaults if None.

    Returns
    -------
    tuple[Reference, list[Rejection]]
        The usable records and the others, both in file order.

    Raises
    ------
    DataError
        If a file cannot be parsed, or none of a file's records is usable.
    """
    pairs = tuple(dict.fromkeys(pair for pair in primers if pair.forward and pair.reverse))
    settings = settings or ReferenceSettings()
    paths = [path] if isinstance(path, Path) else list(dict.fromkeys(path))
    records, source_indices = read_sources(paths)
    lookup = read_lookup(taxonomy) if taxonomy else None
    resolved = list(zip(records, resolve_lineages(records, lookup), strict=True))
    distinct = dict.fromkeys(r.sequence for r, lineage in resolved if isinstance(lineage, tuple))
    barcodes, reasons = _extract_barcodes(list(distinct), pairs, settings)
    ids, sequences, lineages, used_sources = [], [], [], []
    rejected: list[tuple[str, Lineage, str]] = []
    for source, ((record_id, sequence, label), lineage) in zip(
        source_indices, resolved, strict=True
    ):
        if isinstance(lineage, str):
            stated = label.lineage or tuple((NO_RANK, name) for name in label.unranked_names)
            rejected.append((record_id, stated, lineage))
        elif sequence in reasons:
            rejected.append((record_id, lineage, reasons[sequence]))
        else:
            ids.append(record_id)
            sequences.append(barcodes[sequence])
            lineages.append(lineage)
            used_sources.append(source)
    if unusable_sources := set(source_indices) - set(used_sources):
        source = min(unusable_sources)
        causes = [
            lineage if isinstance(lineage, str) else reasons[record.sequence]
            for index, (record, lineage) in zip(source_indices, resolved, strict=True)
            if index == source
        ]
        raise make_input_error(paths[source], *_explain_empty_reference(causes))
    tree, taxa = join_sources(lineages, sequences, used_sources)
    if settings.merge_qualified_names:
        tree, taxa = merge_qualified_names(tree, taxa, sequences)
    species = {name for name, rank in zip(tree.names, tree.ranks, strict=True) if rank == "species"}
    rejections = [
        Rejection(
            record_id,
            lineage[-1][1] if lineage else "",
            reason,
            any(rank == "species" and name not in species for rank, name in lineage),
        )
        for record_id, lineage, reason in rejected
    ]
    sources = tuple(file.name for file in (*paths, taxonomy) if file)
    all_synonyms, names = lookup.list_synonyms() if lookup else {}, set(tree.names)
    synonyms = {old: new for old, new in all_synonyms.items() if new.partition(" ")[0] in names}
    return Reference(ids, sequences, taxa, tree, pairs, sources, synonyms), rejections


def _extract_barcodes(
    sequences: list[str], primers: tuple[Primers, ...], settings: ReferenceSettings
) -> tuple[dict[str, str], dict[str, str]]:
    """Return the barcode of each usable sequence, and the rejection reason of each other one."""
    reasons = {bases: reason for bases in sequences if (reason := describe_invalid_bases(bases))}
    valid = [sequence for sequence in sequences if sequence not in reasons]
    if not valid or not settings.cut:
        results = [(sequence, "") for sequence in valid]
    elif primers:
        from fyke.reference.amplicons import extract_amplicons  # imports numba, which is slow

        results = list(extract_amplicons(valid, primers, settings))
    else:
        results = [(sequence, "") for sequence in orient_by_majority(valid)]
    barcodes = {}
    for sequence, (barcode, reason) in zip(valid, results, strict=True):
        if reason := reason or _describe_unusable_barcode(barcode, settings):
            reasons[sequence] = reason
        else:
            barcodes[sequence] = barcode
    return barcodes, reasons


def _describe_unusable_barcode(barcode: str, settings: ReferenceSettings) -> str:
    if not MIN_BARCODE_LENGTH <= len(barcode) <= MAX_BARCODE_LENGTH:
        return f"its barcode is not {MIN_BARCODE_LENGTH} to {MAX_BARCODE_LENGTH:,} letters long"
    fraction = len(barcode.translate(DELETE_UNAMBIGUOUS)) / len(barcode)
    return f"{fraction:.0%} of its letters are ambiguous" if fraction > settings.ambiguous else ""


def _explain_empty_reference(reasons: list[str]) -> tuple[str, str]:
    """Return the cause and the remedy, given the reason for each rejected record."""
    reason, count = Counter(reasons).most_common(1)[0]
    return (
        f"none of its {len(reasons)} records can be used (for {count}: {reason})",
        "Write headers as '>id Order;Family;Genus;Species' or pass --taxonomy, "
        "and check that the reference is for the run's marker",
    )
