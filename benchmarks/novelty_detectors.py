"""The miss rate of each novelty detector, as in Tables 1 and 2 of Fujisawa and Imai.

    python benchmarks/novelty_detectors.py drosophila|teleo [--seeds 1 2 3 4 5] [--keep DIRECTORY]

`drosophila` uses the paper's three windows of its alignment. `teleo` samples whole families of fish
for each seed, so that a species keeps all its close relatives. blastn, which must be on PATH unless
`--no-blast` is given, searches the same queries.

Data sets: drosophila-coi or fish-12s. benchmarks/README.md says where they are published.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import pandas as pd
from timing import find_data, require_programs

from fyke.classifiers.model import TrainingContext
from fyke.evaluation.datasets import NOVELTY_SUBSTITUTION_RATES, make_novelty_dataset, select_clade
from fyke.evaluation.novelty_metrics import (
    average_scores,
    compute_auroc,
    compute_miss_rate,
    label_conditions,
    score_assignments,
    score_detectors,
)
from fyke.evaluation.outcomes import Trial
from fyke.evaluation.runner import run_trial
from fyke.reference.barcodes import Reference
from fyke.reference.taxonomy import Taxonomy

WINDOWS = {150: (350, 500), 300: (350, 650), 650: (0, None)}
INDEX_COMMAND = "makeblastdb -dbtype nucl -in subjects -logfile log"
SEARCH_COMMAND = "blastn -db subjects -query queries -word_size 20 -dust no -max_target_seqs 10"
HIT_COLUMNS = ["qseqid", "stitle", "pident", "length", "qlen", "slen"]
MIN_COVERAGE = 0.8  # of the shorter sequence, for a BLAST hit to count


def make_reference(table, ranks):
    lineages = [tuple(zip(ranks, names, strict=True)) for names in table[ranks].to_numpy()]
    taxonomy, taxa = Taxonomy.from_lineages(lineages)
    ids = list(map(str, table.index))
    return select_clade(Reference(ids, table["sequence"].tolist(), taxa, taxonomy))


def iterate_references(options, seed):
    """Yield each marker length, and the reference for it."""
    if options.marker == "drosophila":
        table = pd.read_csv(find_data("drosophila-coi/sequences.tsv.gz"), sep="\t")
        for length, window in WINDOWS.items():
            table["sequence"] = table["aligned_sequence"].str.slice(*window).str.replace("-", "")
            yield length, make_reference(table.assign(genus="Drosophila"), ["genus", "species"])
    else:
        ranks = ["order", "family", "genus", "species"]
        table = pd.read_csv(find_data("fish-12s/teleo.tsv.gz"), sep="\t").dropna(subset=ranks)
        sizes = table.groupby("family")["species"].nunique().sample(frac=1, random_state=seed)
        families = sizes.index[sizes.cumsum() - sizes < options.species]
        yield 60, make_reference(table[table["family"].isin(families)], ranks)


def run_blast(dataset, sequences):
    """Return the distance, in percent, and the taxon of each query's hit of highest identity."""
    taxa = dict(zip(dataset.training.sequences, dataset.training.taxa, strict=True))
    distinct = list(dict.fromkeys(sequences))
    with tempfile.TemporaryDirectory() as directory:
        for name, records in (("subjects", taxa), ("queries", distinct)):
            fasta = "".join(f">s{index}\n{sequence}\n" for index, sequence in enumerate(records))
            Path(directory, name).write_text(fasta)
        subprocess.run(INDEX_COMMAND.split(), cwd=directory, check=True)
        output_options = ["-out", "hits", "-outfmt", " ".join(["6", *HIT_COLUMNS])]
        subprocess.run([*SEARCH_COMMAND.split(), *output_options], cwd=directory, check=True)
        hits = pd.read_csv(Path(directory, "hits"), sep="\t", names=HIT_COLUMNS)
    hits = hits[hits["length"] >= MIN_COVERAGE * hits[["qlen", "slen"]].min(axis=1)]
    best = hits.sort_values("pident", ascending=False, kind="stable").drop_duplicates("qseqid")
    best = best.set_index("qseqid").reindex([f"s{distinct.index(query)}" for query in sequences])
    hit_taxa = best["stitle"].map({f"s{index}": taxon for index, taxon in enumerate(taxa.values())})
    return 100 - best["pident"].fillna(0).to_numpy(), hit_taxa.to_numpy()


def score_blast(dataset):
    queries = dataset.describe_queries().assign(sequence=dataset.draw_noisy_queries())
    for level, rows in queries.groupby("noise"):
        distances, hit_taxa = run_blast(dataset, rows["sequence"].tolist())
        known = rows["known"].to_numpy()
        yield {
            "noise": NOVELTY_SUBSTITUTION_RATES[level],
            "accuracy": (hit_taxa == dataset.queries.taxa)[known].mean(),
            "missed": compute_miss_rate(distances, known),
            "auroc": compute_auroc(distances, known),
        }


def load_or_compute(path, compute, *arguments):
    if not path.exists():
        pd.DataFrame(compute(*arguments)).to_parquet(path)
    return pd.read_parquet(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("marker", choices=["drosophila", "teleo"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3, 4, 5])
    parser.add_argument("--species", type=int, default=600, help="the minimum, for teleo")
    parser.add_argument("--architecture", default="words")
    parser.add_argument("--keep", type=Path, help="keeps each trial, so that a rerun resumes")
    parser.add_argument("--no-blast", action="store_true")
    options = parser.parse_args()
    if not options.no_blast:
        require_programs("makeblastdb", "blastn")
    settings, outcomes, hits = {"architecture": options.architecture}, [], []
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = options.keep or Path(temporary_directory)
        directory.mkdir(exist_ok=True)
        for seed in options.seeds:
            for length, reference in iterate_references(options, seed):
                dataset = make_novelty_dataset(reference, False, seed)
                trial = Trial("cnn", "novelty", seed, length=length)
                arguments = trial, dataset, settings, TrainingContext(seed)
                path = directory / f"{options.architecture}-{length}-{seed}"
                outcomes.append(load_or_compute(path, run_trial, *arguments))
                if not options.no_blast:
                    scores = load_or_compute(
                        directory / f"blast-{length}-{seed}", score_blast, dataset
                    )
                    hits.append(scores.assign(length=str(length), seed=seed, detector="blastn"))
    outcomes = label_conditions(pd.concat(outcomes, ignore_index=True))
    scores = pd.concat([score_detectors(outcomes), *hits])
    table = average_scores(scores, ["detector", "noise", "length"])
    for score in table.columns[4:]:
        fractions = table.pivot(index="detector", columns=["noise", "length"], values=score)
        print(f"\n{score}, %", (100 * fractions.sort_index(axis=1)).round(1), sep="\n")
    assignments = average_scores(score_assignments(outcomes), ["noise", "length"])
    assignments = assignments.set_index(["noise", "length"])
    print("\nunder the defaults, %", (100 * assignments.drop(columns="trials")).round(1), sep="\n")


if __name__ == "__main__":
    main()
