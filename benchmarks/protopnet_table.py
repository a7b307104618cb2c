"""The accuracy of `protopnet` and of k-mer baselines, for Table 2 of Waggoner et al. (2025).

    python benchmarks/protopnet_table.py [--models default paper baselines] [--seeds 3]
                                         [--train-noise 0 1 2]

Each seed trains one model, which is scored on all three test files. `--train-noise 0 1 2` gives
the whole table. If the data set has the paper's table as paper_table2.tsv, its accuracies follow
in parentheses.

Data sets: guiana-teleo. benchmarks/README.md says where it is published.
"""

import argparse
from collections import defaultdict

import numpy as np
import pandas as pd
from network_accuracy import TEST_FILES, format_accuracies, read_test_queries, train_and_classify
from timing import describe_machine, find_data

from fyke.evaluation.baselines import classify_with_baselines
from fyke.reference.prepare import load_reference
from fyke.sequence.noise import TRAINING_NOISE

PAPER = {"recipe": "paper", "prototypes": 3, "channels": 512, "stride": 2, "l1_weight": 0}
# The settings, the default training noise, and the column of the paper's table.
MODELS = {
    "default": ({}, 2, "protopnet_0.7"),
    "three": ({"prototypes": 3}, 2, "protopnet_0.7"),
    "paper": (PAPER, 1, "protopnet_0.7"),
    "paper-latent-1": (PAPER | {"latent_weight": 1}, 1, "protopnet_1"),
    "baselines": (None, 0, "best_baseline"),
}


def run_baselines(queries: pd.DataFrame, noise: int, seed: int, kmer_length: int):
    """Yield the name of each baseline, and `queries` with its `best_species`."""
    reference, _ = load_reference(find_data("guiana-teleo/train.fasta"))
    sequences, names = queries["sequence"].tolist(), np.array(reference.taxonomy.names)
    for name, nodes in classify_with_baselines(
        reference, sequences, kmer_length, TRAINING_NOISE[noise], seed
    ):
        yield f"{kmer_length}-mer {name}", queries.assign(best_species=names[nodes])


def print_row(name: str, noise: int, tables: list[pd.DataFrame], paper_column: str) -> None:
    cells, paper_path = format_accuracies(tables), find_data("guiana-teleo") / "paper_table2.tsv"
    if paper_path.exists():
        paper = pd.read_csv(paper_path, sep="\t")
        paper = paper[(paper["metric"] == "accuracy") & (paper["train_noise"] == noise)]
        published = paper.set_index("test_noise")[paper_column]
        cells = [f"{cell} ({published[level]})" for level, cell in enumerate(cells)]
    if "cpu_seconds" in (table := pd.concat(tables)):
        probabilities = 100 * table.groupby("noise_level")["best_probability"].mean()
        cells.append("/".join(f"{probability:.1f}" for probability in probabilities))
        cells.append(f"{table['cpu_seconds'].mean():.0f}")
    print(name, noise, *cells, sep="\t", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=["default", "paper"])
    parser.add_argument("--train-noise", nargs="+", type=int, choices=range(3))
    parser.add_argument("--kmer-length", type=int, default=8, help="of the baselines")
    parser.add_argument("--seeds", type=int, default=3, help="the number of seeds")
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    queries = read_test_queries()
    print(describe_machine())
    print("model", "train_noise", *TEST_FILES, "mean_probability", "cpu_seconds", sep="\t")
    for model in options.models:
        settings, default_noise, paper_column = MODELS[model]
        for noise in options.train_noise or [default_noise]:
            tables = defaultdict(list)
            for seed in range(options.seeds):
                if settings is None:
                    for name, table in run_baselines(queries, noise, seed, options.kmer_length):
                        tables[name].append(table)
                else:
                    training = {"settings": settings | {"noise": noise}, "threads": options.threads}
                    tables[model].append(
                        train_and_classify("protopnet", queries, seed=seed, **training)
                    )
            for name, seed_tables in tables.items():
                print_row(name, noise, seed_tables, paper_column)


if __name__ == "__main__":
    main()
