"""Small simulated references."""

import random

FORWARD, REVERSE = "ACACCGCCCGTCACTCT", "CTTCCGGTACACTTACCATG"


def draw_sequence(length, seed):
    return "".join(random.Random(seed).choices("ACGT", k=length))


def mutate_sequence(sequence, substitution_count, seed=0):
    """Substitute bases. The positions depend only on `seed` and the length."""
    rng, bases = random.Random(seed), list(sequence)
    for position in rng.sample(range(len(bases)), substitution_count):
        bases[position] = rng.choice("ACGT".replace(bases[position], ""))
    return "".join(bases)


def derive_haplotype(sequence, substitution_count, seed=0):
    """Substitute bases, at positions that differ from one `sequence` to another."""
    return mutate_sequence(sequence, substitution_count, f"{sequence}{seed}")


def simulate_barcodes(length=64):
    """Map 12 species of 6 genera and 2 families to barcodes. Sisters differ by 10%."""
    barcodes = {}
    for family in ("Albidae", "Brunidae"):
        for genus in (f"{family[:-4]}{suffix}" for suffix in ("a", "ella", "opsis")):
            ancestor = mutate_sequence(draw_sequence(length, family), length // 6, genus)
            for epithet, substitution_count in (("una", 0), ("duo", length // 10)):
                lineage = f"Piscia;{family};{genus};{genus} {epithet}"
                barcodes[lineage] = mutate_sequence(ancestor, substitution_count)
    return barcodes


def simulate_order(family_count, genera_per_family=2):
    """Map the lineages of related families, with 3 species per genus, to barcodes of 170 bases."""
    root, barcodes = draw_sequence(170, 1), {}
    for family in range(family_count):
        family_ancestor = derive_haplotype(root, 20, family)
        for genus in range(genera_per_family):
            genus_ancestor = derive_haplotype(family_ancestor, 9, genus)
            genus_name = f"Gen{family}x{genus}"
            for species, epithet in enumerate(("spa", "spb", "spc")):
                lineage = f"Piscia;Fam{family}idae;{genus_name};{genus_name} {epithet}"
                barcodes[lineage] = derive_haplotype(genus_ancestor, 4, species)
    return barcodes


def get_species_name(lineage):
    return lineage.rpartition(";")[2]


def write_reference(path, records):
    """Write pairs of a lineage and a sequence as FASTA."""
    entries = (f">r{i} {lineage}\n{sequence}\n" for i, (lineage, sequence) in enumerate(records))
    path.write_text("".join(entries))
    return path
