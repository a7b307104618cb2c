"""The accuracy of `best_species` for each architecture, on the split of Waggoner et al. (2025).

    python benchmarks/network_accuracy.py [--architectures words fluck] [--seeds 0 1 2]

Each seed trains one model, which is scored on all three test files.

Data sets: guiana-teleo. benchmarks/README.md says where it is published.
"""

import argparse
import tempfile
from pathlib import Path
from typing import get_args

import pandas as pd
from Bio.SeqIO.FastaIO import SimpleFastaParser
from timing import describe_machine, find_data, measure_call

import fyke
from fyke.classifiers.neural.settings import Architecture

TEST_FILES = ("test", "test_noise1", "test_noise2")


def read_test_queries() -> pd.DataFrame:
    """Return the `noise_level`, the true `species` and the `sequence` of every test record."""
    rows = []
    for level, name in enumerate(TEST_FILES):
        with find_data(f"guiana-teleo/{name}.fasta").open() as file:
            records = SimpleFastaParser(file)
            rows += [(level, title.rpartition(";")[2], sequence) for title, sequence in records]
    return pd.DataFrame(rows, columns=["noise_level", "species", "sequence"])


def train_and_classify(method: str, queries: pd.DataFrame, **options) -> pd.DataFrame:
    """Add `best_species`, `best_probability` and the training's `cpu_seconds` to `queries`."""
    with tempfile.TemporaryDirectory() as directory:
        reference, output = find_data("guiana-teleo/train.fasta"), Path(directory, "model")
        model, cost = measure_call(fyke.train, method, reference, output, **options)
        table = fyke.classify(queries["sequence"].tolist(), model)
    columns = table[["best_species", "best_probability"]]
    return queries.join(columns).assign(cpu_seconds=cost.cpu_seconds)


def format_accuracies(tables: list[pd.DataFrame]) -> list[str]:
    """Return, for each noise level, the mean and standard deviation over `tables`, in percent."""
    accuracies = pd.DataFrame(
        100 * (table["best_species"] == table["species"]).groupby(table["noise_level"]).mean()
        for table in tables
    )
    return [f"{values.mean():.1f} ± {values.std(ddof=0):.1f}" for _, values in accuracies.items()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--architectures", nargs="+", default=get_args(Architecture))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    queries = read_test_queries()
    print(describe_machine())
    print("architecture", *TEST_FILES, "training_cpu_seconds", sep="\t")
    for architecture in options.architectures:
        settings = {"architecture": architecture}
        tables = [
            train_and_classify(
                "cnn", queries, settings=settings, seed=seed, threads=options.threads
            )
            for seed in options.seeds
        ]
        cpu_seconds = pd.concat(tables)["cpu_seconds"].mean()
        print(architecture, *format_accuracies(tables), f"{cpu_seconds:.0f}", sep="\t", flush=True)


if __name__ == "__main__":
    main()
