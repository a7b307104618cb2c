"""Scores `posterior` on held-out barcodes of real species.

    python benchmarks/posterior_accuracy.py fish-12s [--seeds 1 2 3 4 5]
    python benchmarks/posterior_accuracy.py guiana-teleo

On fish-12s, a fifth of the species are held out (unseen), and one record of each other species that
has several (seen).

Data sets: fish-12s, guiana-teleo (benchmarks/README.md says where each is published).
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from timing import find_data

import fyke

RANKS = ["order", "family", "genus", "species"]
UNSEEN_MISASSIGNED_FRACTION = 0.12  # the operating point at which seen species are scored
CALIBRATION_BIN_COUNT = 10


def compute_calibration_error(probabilities, is_correct):
    """Return the expected calibration error (Naeini et al. 2015), with bins of equal width."""
    bins = np.minimum(probabilities * CALIBRATION_BIN_COUNT, CALIBRATION_BIN_COUNT - 1).astype(int)
    return np.abs(np.bincount(bins, probabilities - is_correct)).sum() / len(bins)


def split_records(records, seed, every_record):
    """Return the reference and the queries. `is_seen` marks a query of a referenced species."""
    rng = np.random.default_rng(seed)
    records = records.sample(frac=1, random_state=rng)
    species = np.sort(records["species"].unique())
    is_unseen = records["species"].isin(rng.choice(species, len(species) // 5, replace=False))
    is_first = ~records.duplicated("species")
    is_seen = ~is_unseen & is_first & records.duplicated("species", keep=False)
    queries = records[is_seen | (is_unseen & (is_first | every_record))].assign(is_seen=is_seen)
    return records[~is_unseen & ~is_seen], queries.reset_index(drop=True)


def score_split(reference, queries, directory):
    reference.to_csv(directory / "reference.tsv", sep="\t", index=False)
    model = fyke.train("posterior", directory / "reference.tsv", directory / "model")
    table = fyke.classify(queries["sequence"].tolist(), model)
    table["species_probability"] = probabilities = table["best_probability"]
    is_seen = queries["is_seen"]
    is_correct = {rank: table[f"best_{rank}"] == queries[rank] for rank in RANKS}
    threshold = probabilities[~is_seen].quantile(
        1 - UNSEEN_MISASSIGNED_FRACTION, interpolation="higher"
    )
    has_species = probabilities > threshold
    species_sets = reference.groupby("sequence")["species"].agg(set)
    exact_species = queries["sequence"].map(species_sets[species_sets.map(len) == 1].map(min))
    is_assigned = table["rank"] != ""
    taxon_is_correct = (table["taxon"].to_numpy()[:, None] == queries[RANKS].to_numpy()).any(axis=1)
    return {
        "unseen misassigned": has_species[~is_seen].mean(),
        "seen identified": (has_species & is_correct["species"])[is_seen].mean(),
        "exact matching: unseen misassigned": exact_species[~is_seen].notna().mean(),
        "exact matching: seen identified": (exact_species == queries["species"])[is_seen].mean(),
        **{
            f"calibration error: {rank}": compute_calibration_error(
                table[f"{rank}_probability"], is_correct[rank]
            )
            for rank in RANKS
        },
        "calibration error: confidence": compute_calibration_error(
            table["confidence"][is_assigned], taxon_is_correct[is_assigned]
        ),
        **{
            f"accuracy minus confidence: {rank}": (taxon_is_correct - table["confidence"])[
                table["rank"] == rank
            ].mean()
            for rank in RANKS
        },
    }


def score_fish_12s(directory, options):
    records = pd.read_csv(find_data(f"fish-12s/{options.marker}.tsv.gz"), sep="\t")
    records = records[records["in_full_tree"] >= options.in_tree][[*RANKS, "sequence"]].dropna()
    splits = (split_records(records, seed, options.every_record) for seed in options.seeds)
    return pd.DataFrame([score_split(*split, directory) for split in splits]).mean()


def score_guiana_teleo(directory):
    model = fyke.train("posterior", find_data("guiana-teleo/train.fasta"), directory / "model")
    accuracies = {}
    for name in ("test", "test_noise1", "test_noise2"):
        path = find_data(f"guiana-teleo/{name}.fasta")
        lines = path.read_text().splitlines()
        expected = [line.rpartition(";")[2] for line in lines if line.startswith(">")]
        accuracies[name] = (fyke.classify(path, model)["best_species"] == expected).mean()
    return pd.Series(accuracies)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", choices=["fish-12s", "guiana-teleo"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3, 4, 5])
    parser.add_argument("--marker", choices=["teleo", "mifish"], default="teleo")
    parser.add_argument("--every-record", action="store_true", help="of an unseen species")
    parser.add_argument("--in-tree", action="store_true", help="only species of the fish tree")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        if options.data == "fish-12s":
            scores = score_fish_12s(Path(directory), options)
        else:
            scores = score_guiana_teleo(Path(directory))
    print(scores.round(3).to_string())


if __name__ == "__main__":
    main()
