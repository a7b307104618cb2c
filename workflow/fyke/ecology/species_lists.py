"""Compares the methods' lists of taxa with each other and with the checklist, by region.

A source is a method or the checklist. Taxa are compared by the keys of `make_species_key`.
"""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fyke.core.sparse import iterate_rows, sum_columns_by_group
from fyke.reference.checklist import make_name_key, make_species_key
from fyke.results.run_results import RunResults

CHECKLIST = "checklist"
RANKS = ("species", "genus", "family")
ALL_REGIONS = ""  # the value of `region` for the whole survey


@dataclass(frozen=True)
class TaxonSets:
    """The taxa of one rank in one region, by source."""

    region: str
    rank: str
    by_source: dict[str, set[str]]

    def get_sources_by_taxon(self) -> dict[str, tuple[str, ...]]:
        return {
            taxon: tuple(source for source, taxa in self.by_source.items() if taxon in taxa)
            for taxon in sorted(set().union(*self.by_source.values()))
        }


class SpeciesLists:
    """The taxa of every source, in the field samples of every region.

    Attributes
    ----------
    taxon_sets
        One for each region and each of RANKS. The first holds the species of ALL_REGIONS.
    unlisted_regions
        The regions that the checklist does not cover, in which only methods are compared.
    """

    def __init__(self, run: RunResults, checklist: pd.DataFrame | None) -> None:
        tables = {method.name: method.taxa for method in run.methods}
        tables |= {} if checklist is None else {CHECKLIST: checklist}
        self._spellings: dict[str, str] = {"": ""}
        self._families: dict[str, str] = {}
        for table in tables.values():
            self._index_names(table)
        self._inferred = {
            make_species_key(name)
            for method in run.methods
            for name in method.taxa["species"][method.taxa["inferred"]]
        }
        pcr_regions, regions = pd.factorize(run.pcrs["region"].where(run.is_field_pcr))
        named_regions = [region for region in regions.tolist() if region]
        listed = {} if checklist is None else _find_checklist_rows(checklist, regions.tolist())
        self.unlisted_regions = [name for name in named_regions if listed and name not in listed]
        # By region and source, the rows of that source's table.
        rows: dict[str, dict[str, np.ndarray]] = {key: {} for key in [ALL_REGIONS, *named_regions]}
        for method in run.methods:
            counts = sum_columns_by_group(method.pcr_counts, pcr_regions, len(regions))
            for region, (taxa, _) in zip(regions, iterate_rows(counts.T), strict=True):
                rows[region][method.name] = taxa
            rows[ALL_REGIONS][method.name] = np.flatnonzero(counts.sum(axis=1))
        for region, checklist_rows in listed.items():
            rows[region][CHECKLIST] = checklist_rows
        keys = {source: self._make_keys(table) for source, table in tables.items()}
        self.taxon_sets = [
            TaxonSets(
                region,
                rank,
                {source: set(keys[source][rank][taxa]) - {""} for source, taxa in sources.items()},
            )
            for region, sources in rows.items()
            for rank in RANKS
        ]
        self.species_sets = [sets for sets in self.taxon_sets if sets.rank == "species"]

    def _index_names(self, table: pd.DataFrame) -> None:
        """Record each key's first spelling, and the families that checklists and OBITools4 omit."""
        for names in zip(*(table[rank].tolist() for rank in RANKS), strict=True):
            species, genus, family = keys = [make_species_key(name) for name in names]
            for key, name in zip(keys, names, strict=True):
                self._spellings.setdefault(key, name)
            for member in filter(None, (species, genus) if family else ()):
                self._families.setdefault(member, family)
            if genus in self._families:
                self._families.setdefault(species or genus, self._families[genus])

    def _make_keys(self, table: pd.DataFrame) -> dict[str, np.ndarray]:
        keys = {rank: [make_species_key(name) for name in table[rank].tolist()] for rank in RANKS}
        keys["family"] = [
            family or self._families.get(genus, "")
            for genus, family in zip(keys["genus"], keys["family"], strict=True)
        ]
        return {rank: np.array(names, object) for rank, names in keys.items()}

    def _get_family(self, species: str) -> str:
        family = self._families.get(species) or self._families.get(species.partition(" ")[0], "")
        return self._spellings[family]

    def find_new_records(self, method: str) -> dict[str, list[str]]:
        """Map the key of each species that `method` detects off the checklist to those regions."""
        regions: dict[str, list[str]] = {}
        for sets in self.species_sets:
            if CHECKLIST in sets.by_source:
                for species in sorted(sets.by_source[method] - sets.by_source[CHECKLIST]):
                    regions.setdefault(species, []).extend(filter(None, [sets.region]))
        return regions

    def compare_with_checklist(self) -> pd.DataFrame:
        """Build checklist.tsv: false presences and absences, by region, rank and method."""
        rows = [
            (sets.region, sets.rank, method, len(found), len(listed), len(found & listed))
            for sets in self.taxon_sets
            if (listed := sets.by_source.get(CHECKLIST))
            for method, found in sets.by_source.items()
            if method != CHECKLIST
        ]
        table = pd.DataFrame(rows, columns=["region", "rank", "method", "found", "listed", "both"])
        return table.assign(
            false_presences=table["found"] - table["both"],
            false_absences=table["listed"] - table["both"],
        )

    def tabulate_overlap(self) -> pd.DataFrame:
        """Build overlap.tsv: the number of taxa exclusive to each combination of sources."""
        rows = [
            (sets.region, sets.rank, "+".join(sources), count)
            for sets in self.taxon_sets
            for sources, count in Counter(sets.get_sources_by_taxon().values()).most_common()
        ]
        return pd.DataFrame(rows, columns=["region", "rank", "sources", "taxa"])

    def tabulate_species(self) -> pd.DataFrame:
        """Build species.tsv: the species of each region, with their sources."""
        rows = [
            (
                sets.region,
                self._get_family(species),
                self._spellings[species],
                "+".join(sources),
                species in self._inferred and sources != (CHECKLIST,),
            )
            for sets in self.species_sets
            for species, sources in sets.get_sources_by_taxon().items()
        ]
        return pd.DataFrame(rows, columns=["region", "family", "species", "sources", "inferred"])

    def tabulate_single_source(self) -> pd.DataFrame:
        """Build single_source.tsv: the number of species exclusive to one source, by family."""
        counts = Counter(
            (sets.region, self._get_family(species), sources[0])
            for sets in self.species_sets
            if len(sets.by_source) > 1
            for species, sources in sets.get_sources_by_taxon().items()
            if len(sources) == 1
        )
        rows = [(*key, count) for key, count in sorted(counts.items())]
        return pd.DataFrame(rows, columns=["region", "family", "source", "species"])


def _find_checklist_rows(checklist: pd.DataFrame, regions: list[str]) -> dict[str, np.ndarray]:
    """Return the rows that apply to each region that the checklist covers, and to ALL_REGIONS."""
    row_regions = np.array([make_name_key(region) for region in checklist["region"].tolist()])
    is_global = row_regions == ""
    masks = {name: is_global | (row_regions == make_name_key(name)) for name in regions if name}
    covers_all = len(masks) == len(regions) and all(mask.any() for mask in masks.values())
    # If the checklist covers every sampled region, the rows of other regions do not apply.
    sampled = list(masks.values()) if masks and covers_all else [np.ones_like(is_global)]
    masks[ALL_REGIONS] = np.any(sampled, axis=0)
    return {region: np.flatnonzero(mask) for region, mask in masks.items() if mask.any()}
