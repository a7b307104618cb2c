"""Times phylo's commands, and compares its assignments with ecotag's on a marine survey.

    python benchmarks/phylo_survey.py DIRECTORY [--cores 2]

A model that is already in DIRECTORY is reused.

Data sets: fish-12s, fish-tree, reef-transects, marine-edna.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from fish_inputs import make_noised_copies
from phylo_accuracy import find_fish_inputs
from timing import CORE_COUNT, FYKE_EXECUTABLE, describe_machine, find_data, measure_command

from fyke.classifiers.model_directory import load_taxonomy
from fyke.core.ranks import MAIN_RANKS
from fyke.ecology.rank_agreement import OUTCOMES, find_agreement_rank
from fyke.report.sections.rank_agreement import draw_rank_agreement

QUERY_COUNT, SAMPLE_SIZE, SUBSTITUTION_RATE = 10_000, 50, 0.05


def time_command(command, *arguments):
    print(f"fyke {command}: {measure_command(FYKE_EXECUTABLE, command, *arguments)}", flush=True)


def read_tsv(path):
    return pd.read_csv(path, sep="\t", dtype=str, keep_default_na=False)


def classify_queries(queries, name, model, core_count):
    query_path, output_path = model.parent / f"{name}.tsv", model.parent / f"{name}.calls.tsv"
    queries.to_csv(query_path, sep="\t", index=False)
    time_command(
        "classify", query_path, "--model", model, "--out", output_path, "--cores", core_count
    )
    return read_tsv(output_path)


def get_lineages(species_names, model):
    """Return a column per main rank, with the ancestor of each of `species_names` at that rank."""
    taxonomy = load_taxonomy(model)
    names = np.array(["", *taxonomy.names[1:]])
    nodes = species_names.map({name: node for node, name in enumerate(names.tolist())})
    return pd.DataFrame(
        {rank: names[taxonomy.get_ancestors_at_rank(rank)[nodes]] for rank in MAIN_RANKS}
    )


def compare_with_ecotag(model, core_count):
    """Print and draw, by region, the lowest rank at which phylo agrees with ecotag."""
    motus, counts, samples = (
        read_tsv(find_data(f"marine-edna/{name}"))
        for name in ("motus.tsv.gz", "counts.tsv.gz", "samples.tsv")
    )
    occurrences = counts[["sample", "motu"]].drop_duplicates().merge(motus)
    occurrences = occurrences.merge(samples, on="sample")
    queries = occurrences[["motu", "sequence", "sample"]].rename(columns={"motu": "id"})
    assignments = classify_queries(queries, "marine", model, core_count)
    ecotag_lineages = occurrences.reindex(columns=MAIN_RANKS, fill_value="")
    phylo_lineages = {
        "best species": get_lineages(assignments["best_species"], model),
        "assigned taxon": assignments,
    }
    for figure_number, (label, lineages) in enumerate(phylo_lineages.items(), 1):
        ranks = find_agreement_rank(lineages, ecotag_lineages)
        rows = pd.DataFrame({"region": occurrences["project"], "agree_at": ranks})
        fractions = pd.crosstab(rows["region"], rows["agree_at"], margins=True, normalize="index")
        print(f"phylo's {label} against ecotag, in {len(rows):,} pairs of a sample and a sequence")
        print(fractions.reindex(columns=OUTCOMES, fill_value=0).round(3).to_string())
        table = rows.value_counts().rename("sequences").reset_index()
        figure = draw_rank_agreement(
            table.assign(method_a="phylo", method_b="ecotag"), figure_number
        )
        (model.parent / f"{figure.name}.svg").write_text(figure.svg, encoding="utf-8")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--cores", type=int, default=CORE_COUNT)
    options = parser.parse_args()
    reference, inputs = find_fish_inputs()
    print(describe_machine())
    model = options.directory / "model"
    if not model.exists():
        time_command(
            *("train", "--method", "phylo", "--reference", reference, "--out", model),
            *("--tree", inputs.tree, "--communities", inputs.communities),
            *("--taxonomy", inputs.taxonomy, "--cores", options.cores),
        )
    compare_with_ecotag(model, options.cores)

    rng = np.random.default_rng(1)
    barcodes = read_tsv(reference)["sequence"].sample(
        2 * QUERY_COUNT, replace=True, random_state=rng
    )
    sequences = make_noised_copies(barcodes.tolist(), SUBSTITUTION_RATE, rng)[:QUERY_COUNT]
    queries = pd.DataFrame(
        {"sequence": sequences, "sample": np.arange(len(sequences)) // SAMPLE_SIZE}
    )
    classify_queries(queries, "distinct", model, options.cores)


if __name__ == "__main__":
    main()
