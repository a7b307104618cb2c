"""Writes a reference of MiFish barcodes (170 bases), or queries for one.

    python benchmarks/fish_inputs.py FILE SPECIES [--queries N] [--seed N]

Data sets: fish-12s.

A reference has whole families, drawn at random. Its queries are distinct copies, with 2% errors, of
its barcodes and of other fishes' in equal parts.
"""

import argparse

import numpy as np
import pandas as pd
from timing import find_data

from fyke.sequence.batches import to_batch, to_sequences
from fyke.sequence.noise import Noise, add_noise

RANKS = ["order", "family", "genus", "species"]


def make_noised_copies(sequences: list[str], substitutions: float, rng) -> list[str]:
    """Return a noised copy of each sequence, without duplicates."""
    noised = add_noise(to_batch(sequences), Noise(substitutions), rng)
    return list(dict.fromkeys(to_sequences(noised)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("species", type=int)
    parser.add_argument("--queries", type=int, default=0)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    rows = pd.read_csv(find_data("fish-12s/mifish.tsv.gz"), sep="\t").dropna(subset=RANKS)
    families = rng.permutation(sorted(set(rows["family"])))
    rows = rows.set_index("family").loc[families].reset_index()
    is_in_reference = pd.factorize(rows["species"])[0] < options.species
    table = rows.loc[is_in_reference, [*RANKS, "sequence"]]
    if options.queries:
        barcodes = rows["sequence"].groupby(is_in_reference)
        sampled = barcodes.sample(options.queries, replace=True, random_state=rng).tolist()
        noised = pd.Series(make_noised_copies(sampled, 0.02, rng), name="sequence")
        table = noised.sample(options.queries, random_state=rng)
    table.to_csv(options.file, sep="\t", index=False)


if __name__ == "__main__":
    main()
