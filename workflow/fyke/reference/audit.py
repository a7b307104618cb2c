"""Audit of a reference: shared barcodes, probable labelling errors and unsequenced species."""

from collections import defaultdict
from collections.abc import Container, Iterator

import numpy as np
import pandas as pd
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cpdist, extractOne

from fyke.reference.barcodes import Reference
from fyke.reference.checklist import make_species_key
from fyke.reference.dereplication import group_records
from fyke.reference.taxonomy import ROOT

MAX_CONFLICT_DISTANCE = 0.01  # edits per base within which two families are in conflict
MIN_FAMILY_MARGIN = 0.05  # further edits per base to a suspect record's own family
SORT_WINDOW = 2  # the following barcodes in sorted order that each barcode is compared with


class Audit:
    def __init__(self, reference: Reference) -> None:
        self._reference, self._names = reference, reference.taxonomy.names
        self._species, self._families = (
            reference.taxonomy.get_ancestors_at_rank(rank)[reference.taxa].tolist()
            for rank in ("species", "family")
        )
        self._records = group_records(reference.sequences)

    def find_shared_barcodes(self, run_sequences: Container[str]) -> pd.DataFrame:
        """List the barcodes of more than one species, with those in `run_sequences` first."""
        rows = []
        for barcode, records in self._records.items():
            if len(species := {self._species[record] for record in records} - {ROOT}) > 1:
                ancestor = self._reference.taxonomy.find_common_ancestor(species)
                ancestor_name = "" if ancestor == ROOT else self._names[ancestor]
                names = ";".join(sorted(self._names[node] for node in species))
                rows.append((ancestor_name, names, barcode in run_sequences, barcode))
        rows.sort(key=lambda row: (not row[2], row))
        return pd.DataFrame(rows, columns=["ancestor", "species", "in_run", "sequence"])

    def find_mislabelled_records(self) -> pd.DataFrame:
        """List the records that nearly equal one of another family, and resemble none of their own.

        A record that is its family's only one is listed only if it conflicts with several others.
        """
        reference, rows = self._reference, []
        conflicts: dict[int, set[tuple[int, int]]] = defaultdict(set)  # edit count, other record
        for first, second, edit_count in self._find_close_pairs():
            for record, other in self._pair_across_families(first, second):
                conflicts[record].add((edit_count, other))
        family_records: dict[int, list[int]] = defaultdict(list)
        for record, family in enumerate(self._families):
            family_records[family].append(record)
        for record, others in conflicts.items():
            barcode, members = reference.sequences[record], family_records[self._families[record]]
            relatives = [reference.sequences[member] for member in members if member != record]
            edit_count, other = min(others, key=lambda pair: (pair[0], self._get_names(pair[1])))
            cutoff = edit_count + round(MIN_FAMILY_MARGIN * len(barcode))
            if extractOne(barcode, relatives, scorer=Levenshtein.distance, score_cutoff=cutoff):
                continue
            if relatives or len(others) > 1:
                names = *self._get_names(record), *self._get_names(other)
                rows.append((reference.ids[record], *names, edit_count))
        columns = ["id", "taxon", "family", "resembles", "of_family", "edits"]
        return pd.DataFrame(sorted(rows), columns=columns)

    def find_unsequenced_species(self, checklist: pd.DataFrame | None) -> pd.DataFrame:
        """List the species of `checklist` that have no barcode, and whether their genus has one."""
        columns = ["region", "family", "species", "genus_has_barcode"]
        if checklist is None:
            return pd.DataFrame(columns=columns)
        taxonomy = self._reference.taxonomy
        sequenced = set(zip(taxonomy.ranks, map(make_species_key, taxonomy.names), strict=True))
        listed = checklist[["region", "family", "genus", "species"]].to_numpy()
        rows = {
            (region, family, species, ("genus", make_species_key(genus)) in sequenced)
            for region, family, genus, species in listed
            if ("species", make_species_key(species)) not in sequenced
        }
        return pd.DataFrame(sorted(rows), columns=columns)

    def _get_names(self, record: int) -> tuple[str, str]:
        """Return the names of a record's taxon and family."""
        return self._names[int(self._reference.taxa[record])], self._names[self._families[record]]

    def _find_close_pairs(self) -> Iterator[tuple[str, str, int]]:
        """Yield pairs of barcodes within `MAX_CONFLICT_DISTANCE`, with their edit distance.

        This is the sorted-neighbourhood method (Hernandez & Stolfo 1995), by prefix and by suffix.
        It can miss a near copy, but never an exact one. The exhaustive `NeighbourIndex` would take
        quadratic time in every report, and 50 times as long on a few thousand barcodes.
        """
        yield from ((bases, bases, 0) for bases, records in self._records.items() if records[1:])
        for ordered in (sorted(self._records), sorted(self._records, key=lambda b: b[::-1])):
            limits = np.array([round(MAX_CONFLICT_DISTANCE * len(barcode)) for barcode in ordered])
            for offset in range(1, min(SORT_WINDOW + 1, len(ordered))):
                pairs = ordered[:-offset], ordered[offset:]
                edits = cpdist(*pairs, scorer=Levenshtein.distance, score_cutoff=int(limits.max()))
                for index in np.flatnonzero(edits <= limits[offset:]).tolist():
                    yield ordered[index], ordered[index + offset], int(edits[index])

    def _pair_across_families(self, first: str, second: str) -> Iterator[tuple[int, int]]:
        """Among two barcodes' records, pair each sole record of a family with other families'."""
        records = {*self._records[first], *self._records[second]}
        records_by_family: dict[int, list[int]] = defaultdict(list)
        for record in records:
            records_by_family[self._families[record]].append(record)
        records -= set(records_by_family.pop(ROOT, ()))
        for record, *relatives in records_by_family.values():
            if not relatives:
                yield from ((record, other) for other in records - {record})
