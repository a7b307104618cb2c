"""Fictional fishes, with barcodes that evolve along their taxonomy."""

from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

RANKS = ("order", "family", "genus", "species")
GENERA = {
    "Fabuliformes;Fabulidae;Fabulichthys": "primus secundus tertius",
    "Fabuliformes;Fabulidae;Mythopterus": "aureus argenteus ferreus",
    "Fabuliformes;Somniidae;Somniella": "brevis longa",
    "Fabuliformes;Somniidae;Nugator": "ridens tacens",
    "Fictiformes;Fictidae;Fictocharax": "castor pollux solus",
    "Fictiformes;Fictidae;Inventus": "novus vetus rarus",
    "Fictiformes;Nusquamidae;Nusquamia": "borealis australis",
    "Fictiformes;Nusquamidae;Nemopiscis": "nullus ullus",
    "Imaginiformes;Imaginidae;Imaginops": "major minor medius",
    "Imaginiformes;Imaginidae;Quasibarbus": "verus falsus",
    "Imaginiformes;Exemplidae;Exemplodon": "bonus malus gratus",
    "Imaginiformes;Exemplidae;Simulacris": "lenta velox",
}
SHARED_BARCODE_SPECIES = ("Fictocharax castor", "Fictocharax pollux")
UNREFERENCED = ("Mythopterus ferreus", "Inventus rarus", "Imaginops medius")

BARCODE_LENGTH = 64
SUBSTITUTION_COUNTS = (9, 6, 5, 3)  # on the branch to an order, a family, a genus and a species
BRANCH_MILLION_YEARS = (60, 40, 25, 10)


@dataclass(frozen=True)
class Species:
    lineage: tuple[str, ...]  # a name for each of RANKS
    barcode: str

    @property
    def name(self) -> str:
        return self.lineage[-1]

    @property
    def known_rank(self) -> str:
        """The lowest rank to which the barcode can be assigned with the reference."""
        return "genus" if self.name in SHARED_BARCODE_SPECIES + UNREFERENCED else "species"


def draw_random_sequence(rng: np.random.Generator, length: int) -> str:
    return "".join(rng.choice(list("ACGT"), length))


def simulate_species(rng: np.random.Generator) -> list[Species]:
    barcodes: dict[tuple[str, ...], str] = {(): draw_random_sequence(rng, BARCODE_LENGTH)}
    by_name = {}
    for genus, epithets in GENERA.items():
        higher_taxa = genus.split(";")
        for epithet in epithets.split():
            lineage = (*higher_taxa, f"{higher_taxa[-1]} {epithet}")
            for depth, substitution_count in enumerate(SUBSTITUTION_COUNTS):
                if lineage[: depth + 1] not in barcodes:
                    parent = barcodes[lineage[:depth]]
                    child = _mutate_barcode(rng, parent, substitution_count, depth == 1)
                    barcodes[lineage[: depth + 1]] = child
            by_name[lineage[-1]] = Species(lineage, barcodes[lineage])
    original, copy = (by_name[name] for name in SHARED_BARCODE_SPECIES)
    by_name[copy.name] = replace(copy, barcode=original.barcode)
    return list(by_name.values())


def format_newick(all_species: list[Species], depth: int = 0) -> str:
    """Format the taxonomy as a dated tree. `all_species` must be in taxonomic order."""
    if depth == len(RANKS):
        return all_species[0].name.replace(" ", "_")
    clades = groupby(all_species, lambda species: species.lineage[depth])
    branches = [
        f"{format_newick(list(clade), depth + 1)}:{BRANCH_MILLION_YEARS[depth]}"
        for _, clade in clades
    ]
    return f"({','.join(branches)})" + ("" if depth else ";\n")


def _mutate_barcode(
    rng: np.random.Generator, barcode: str, substitution_count: int, has_deletion: bool
) -> str:
    bases = list(barcode)
    for position in rng.choice(len(bases), substitution_count, replace=False):
        bases[position] = str(rng.choice([base for base in "ACGT" if base != bases[position]]))
    if has_deletion:
        start = rng.integers(len(bases) - 3)
        del bases[start : start + rng.integers(4)]
    return "".join(bases)
