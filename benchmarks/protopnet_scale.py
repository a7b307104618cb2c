"""The time and memory of `fyke train` and `fyke classify` with `protopnet`, on fish barcodes.

    python benchmarks/protopnet_scale.py DIRECTORY [--species 1000] [--queries 100000]
                                         [--model MODEL]

With `--model`, nothing is trained. The queries are distinct copies of the model's barcodes with
test noise 1.

Data sets: fish-12s. benchmarks/README.md says where it is published.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from timing import FYKE_EXECUTABLE, describe_machine, find_data, measure_command

from fyke.classifiers.model_directory import load_model
from fyke.classifiers.neural.classes import OutputClasses
from fyke.sequence.batches import to_sequences
from fyke.sequence.noise import TEST_NOISE, add_noise


def write_reference(path: Path, species_count: int, rng: np.random.Generator) -> None:
    rows = pd.read_csv(find_data("fish-12s/teleo.tsv.gz"), sep="\t")
    species = rng.choice(rows["species"].unique(), species_count, replace=False)
    columns = ["order", "family", "genus", "species", "sequence"]
    rows.loc[rows["species"].isin(species), columns].to_csv(path, sep="\t", index=False)


def write_queries(path: Path, model: Path, count: int, rng: np.random.Generator) -> pd.Series:
    """Write the queries, and return the taxa that have the barcode of each."""
    state = load_model(model)[1]
    classes = OutputClasses.from_arrays(state.arrays)
    rows = rng.integers(len(classes.barcodes), size=2 * count)
    sequences = to_sequences(add_noise(classes.barcodes[rows], TEST_NOISE[1], rng))
    taxa = np.array(classes.format_names(state.taxonomy))[classes.barcode_labels[rows]]
    table = pd.DataFrame({"sequence": sequences, "taxa": taxa}).drop_duplicates("sequence")[:count]
    table["sequence"].to_csv(path, sep="\t", index=False)
    return table["taxa"].str.split(";")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--species", type=int, default=1000)
    parser.add_argument("--queries", type=int, default=100_000)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--effort", type=float, default=1)
    parser.add_argument("--cores", type=int, default=2)
    options, rng = parser.parse_args(), np.random.default_rng(0)
    options.directory.mkdir(parents=True, exist_ok=True)
    reference, queries, assignments = (
        options.directory / f"{name}.tsv" for name in ("reference", "queries", "assignments")
    )

    def print_cost(command: str, *arguments) -> None:
        cost = measure_command(FYKE_EXECUTABLE, command, *arguments, "--cores", options.cores)
        print(command, cost, flush=True)

    print(describe_machine())
    model = options.model or options.directory / "model"
    if not options.model:
        write_reference(reference, options.species, rng)
        config = options.directory / "config.yaml"
        config.write_text(f"protopnet:\n  effort: {options.effort}\n")
        inputs = "--reference", reference, "--config", config
        print_cost("train", "--method", "protopnet", *inputs, "--out", model)
    true_taxa = write_queries(queries, model, options.queries, rng)
    print_cost("classify", queries, "--model", model, "--out", assignments)
    best_species = pd.read_csv(assignments, sep="\t")["best_species"]
    accuracy = np.mean([name in taxa for name, taxa in zip(best_species, true_taxa, strict=True)])
    print(f"{len(best_species):,} queries; best_species has the source barcode of {accuracy:.1%}")


if __name__ == "__main__":
    main()
