"""Simulates barcodes along a known tree, with sister species in different regions."""

import itertools
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

SYLLABLES = ["ba", "ce", "di", "fo", "gu", "ha"]
REGIONS = ("east", "west")
# By depth in the tree: order, family, genus, pair of sister species, species.
CHILD_COUNTS = (3, 3, 3, 2, 2)
SUBSTITUTION_COUNTS = (9, 6, 4, 3, 1)
BRANCH_LENGTHS = (60, 30, 15, 10, 3)
BARCODE_LENGTH, SITES_PER_REGION, SPECIES_PER_SITE = 64, 40, 15


@dataclass
class SimulatedPhylogeny:
    """The paths of the input files, and the true values by species name."""

    reference: Path
    tree: Path
    communities: Path
    barcodes: dict = field(default_factory=dict)  # also of the species that the reference omits
    lineages: dict = field(default_factory=dict)
    regions: dict = field(default_factory=dict)
    unbarcoded: list = field(default_factory=list)

    def list_species(self, region):
        return [name for name in self.barcodes if self.regions[name] == region]


def simulate_phylogeny(directory, seed=1):
    rng = np.random.default_rng(seed)
    result = SimulatedPhylogeny(
        directory / "reference.fasta", directory / "tree.nwk", directory / "communities.tsv"
    )

    def simulate_clade(path, barcode):
        """Return the Newick text of the clade that the child indices `path` lead to."""
        depth = len(path)
        if depth == len(CHILD_COUNTS):
            order, family, genus = ("".join(SYLLABLES[i] for i in path[:n]) for n in (1, 2, 3))
            name = f"{genus.capitalize()}s {SYLLABLES[path[3]]}{REGIONS[path[4]]}"
            higher_taxa = [f"{order}formes", f"{family}idae", f"{genus}s"]
            result.lineages[name] = [*map(str.capitalize, higher_taxa), name]
            result.barcodes[name], result.regions[name] = "".join(barcode), REGIONS[path[4]]
            return name.replace(" ", "_")
        branches = []
        for child in range(CHILD_COUNTS[depth]):
            mutated = barcode.copy()
            for position in rng.choice(len(barcode), SUBSTITUTION_COUNTS[depth], replace=False):
                mutated[position] = rng.choice(list("ACGT".replace(barcode[position], "")))
            branches.append(f"{simulate_clade((*path, child), mutated)}:{BRANCH_LENGTHS[depth]}")
        return f"({','.join(branches)})"

    result.tree.write_text(simulate_clade((), rng.choice(list("ACGT"), BARCODE_LENGTH)) + ";\n")
    # Every third pair of sister species has no record, so only the region distinguishes the two.
    result.unbarcoded = [name for index, name in enumerate(result.barcodes) if index // 2 % 3 == 0]
    result.reference.write_text(
        "".join(
            f">r{index} {';'.join(result.lineages[name])}\n{barcode}\n"
            for index, (name, barcode) in enumerate(result.barcodes.items())
            if name not in result.unbarcoded
        )
    )
    rows = [
        f"{region}{site}\t{name}\n"
        for region, site in itertools.product(REGIONS, range(SITES_PER_REGION))
        for name in rng.choice(result.list_species(region), SPECIES_PER_SITE, replace=False)
    ]
    result.communities.write_text("site\tspecies\n" + "".join(rows))
    return result
