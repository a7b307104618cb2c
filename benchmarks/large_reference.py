"""Times ecotag and posterior beside `vsearch --usearch_global`, on COI evolved from real barcodes.

    python benchmarks/large_reference.py DIRECTORY [--references 500000] [--queries 10000]

Half of the queries are noisy copies of references, and half are species that the reference lacks.

Data sets: coi-mock (its reference; benchmarks/README.md says where it is published).
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from timing import FYKE_EXECUTABLE, describe_machine, find_data, measure_command, require_programs

from fyke.reference.prepare import load_reference
from fyke.samplesheet.design import Primers

LERAY_PRIMERS = Primers("GGWACWGGWTGAACWGTWTAYCCYCC", "TANACYTCNGGRTGNCCRAARAAYCA")
LENGTH = 313
BASES = np.frombuffer(b"ACGT", np.uint8)
RECORDS_PER_SPECIES, SPECIES_PER_GENUS, GENERA_PER_FAMILY = 4, 6, 8
CODON_RATES = np.resize([2.2, 0.6, 0.2], LENGTH)  # the amplicon starts at a third codon position
IDENTITY_TOLERANCE = 0.002


def simulate_children(parents, count, divergence, rng):
    """Return `count` mutated copies of random `parents`, and the index of each one's parent."""
    parent_indices = np.sort(rng.integers(len(parents), size=count))
    children = parents[parent_indices]
    for child, rate in zip(children, rng.gamma(3, divergence / 3, count), strict=True):
        is_mutated = rng.random(LENGTH) < rate * CODON_RATES
        shifts = rng.integers(1, 4, is_mutated.sum())
        child[is_mutated] = BASES[(np.searchsorted(BASES, child[is_mutated]) + shifts) % 4]
    return children, parent_indices


def write_inputs(directory, record_count, query_count, seed):
    rng, data = np.random.default_rng(seed), find_data("coi-mock")
    reference, _ = load_reference(
        data / "COInr_reduced.fasta.gz", data / "taxonomy_reduced.tsv", [LERAY_PRIMERS]
    )
    full_length = {barcode for barcode in reference.sequences if len(barcode) == LENGTH}
    unambiguous = sorted(barcode for barcode in full_length if set(barcode) <= set("ACGT"))
    roots = np.array([np.frombuffer(barcode.encode(), np.uint8) for barcode in unambiguous])
    species_count = record_count // RECORDS_PER_SPECIES
    genus_count = species_count // SPECIES_PER_GENUS
    families, _ = simulate_children(roots, genus_count // GENERA_PER_FAMILY, 0.05, rng)
    genera, genus_families = simulate_children(families, genus_count, 0.06, rng)
    species, species_genera = simulate_children(genera, species_count, 0.04, rng)
    records, record_species = simulate_children(species, record_count, 0.005, rng)
    with (directory / "reference.fasta").open("w") as file:
        for index, (record, species_id) in enumerate(zip(records, record_species, strict=True)):
            genus = species_genera[species_id]
            lineage = f"Order;Family{genus_families[genus]};Genus{genus}"
            print(f">r{index} {lineage};Genus{genus} species{species_id}", file=file)
            print(record.tobytes().decode(), file=file)
    seen, _ = simulate_children(records, query_count // 2, 0.005, rng)
    unseen, _ = simulate_children(genera, query_count - len(seen), 0.04, rng)
    with (directory / "queries.fasta").open("w") as file:
        for index, query in enumerate([*seen, *unseen]):
            print(f">q{index}\n{query.tobytes().decode()}", file=file)


def compare_identities(directory, method):
    """Print how often the identity of `method` is above or below that of vsearch's hit."""
    hits = pd.read_csv(directory / "vsearch.tsv", sep="\t", header=None, index_col=0)
    table = pd.read_csv(directory / f"{method}.tsv", sep="\t", index_col="id")
    differences = table["identity"] - hits[1] / 100
    if "exact_search" in table:
        print(f"{method} searched exactly\t{table['exact_search'].mean():.1%}")
    print(f"{method} nearer than vsearch's hit\t{(differences > IDENTITY_TOLERANCE).mean():.1%}")
    print(f"{method} farther\t{(differences < -IDENTITY_TOLERANCE).mean():.1%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--references", type=int, default=500_000)
    parser.add_argument("--queries", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--methods", nargs="+", default=["ecotag", "posterior"])
    options = parser.parse_args()
    require_programs("vsearch")
    options.directory.mkdir(parents=True, exist_ok=True)
    write_inputs(options.directory, options.references, options.queries, options.seed)
    print(describe_machine())

    def time_command(label, program, arguments):
        cost = measure_command(program, *arguments.split(), options.cores, cwd=options.directory)
        print(f"{label}\t{cost}", flush=True)

    for method in options.methods:
        train = f"train --method {method} --reference reference.fasta --out model --cores"
        classify = f"classify queries.fasta --model model --out {method}.tsv --cores"
        time_command(f"train {method}", FYKE_EXECUTABLE, train)
        time_command(f"classify {method}", FYKE_EXECUTABLE, classify)
    search = (
        "--usearch_global queries.fasta --db reference.fasta --id 0.8 --quiet "
        "--userout vsearch.tsv --userfields query+id --threads"
    )
    time_command("vsearch", "vsearch", search)
    for method in options.methods:
        compare_identities(options.directory, method)


if __name__ == "__main__":
    main()
