"""Scores phylo on reef fishes whose barcodes are held out, at sites that are held out too.

    python benchmarks/phylo_accuracy.py [--seeds 1 2 3 4 5] [--models alignment embedding rule]

`rule` is a baseline without training. Seeds from 101 up are reserved for tuning.

Data sets: fish-12s, fish-tree, reef-transects.
"""

import argparse
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
from timing import CORE_COUNT, describe_machine, find_data, measure_call

from fyke.classifiers.auxiliary import AuxiliaryData
from fyke.classifiers.model import AuxiliaryInputs, TrainingContext
from fyke.classifiers.phylo.classifier import CommunityPhyloClassifier
from fyke.classifiers.phylo.embedding.tree_embedding import BranchSampler
from fyke.classifiers.phylo.index_builder import build_species_index
from fyke.classifiers.phylo.settings import PhyloSettings
from fyke.classifiers.phylo.species_index import CandidateProbabilities
from fyke.evaluation.metrics import summarise_zero_shot
from fyke.evaluation.outcomes import Trial
from fyke.evaluation.runner import classify_queries, run_trial
from fyke.evaluation.zero_shot import make_zero_shot_dataset
from fyke.reference.prepare import load_reference

# The parameters of the baseline.
NEIGHBOUR_COUNT, SIMILAR_SITE_COUNT, CANDIDATE_COUNT = 20, 30, 600
EDIT_COST_SCALE, TREE_DISTANCE_SCALE = 1.5, 20.0  # the second in millions of years
PSEUDO_FREQUENCY = 1e-4


def find_fish_inputs():
    """Return the path of the teleo reference, and the auxiliary inputs for it."""
    return find_data("fish-12s/teleo.tsv.gz"), AuxiliaryInputs(
        find_data("fish-tree/actinopt_full_1.nwk.gz"),
        find_data("reef-transects/occurrences.tsv.gz"),
        find_data("fish-tree/taxonomy.tsv.gz"),
    )


class KernelBaseline:
    """A kernel in the tree around the nearest barcodes, times the frequency at similar sites.

    Its arrays over the leaves are in depth-first order, in which each clade is a range.
    """

    configure_backend = nullcontext

    def __init__(self, index):
        self.index, self.clades = index, BranchSampler(index.tree, index.tips)
        self.entry_tips = index.tips[np.searchsorted(index.taxa, index.dereplicated.taxon_ids)]
        order = self.clades.leaf_order
        self.taxa, self.is_surveyed = index.taxa[order], index.site_counts[order] > 0
        depths = index.tree.depths[index.tips[order]]
        self.depth_factors = np.exp(-depths / TREE_DISTANCE_SCALE) * index.is_species[order]
        self.presence = np.zeros((len(index.sites), len(index.taxonomy)), bool)
        for site, leaves in enumerate(index.sites):
            self.presence[site, index.taxa[leaves]] = True
        self.inverse_site_norms = np.diff(index.site_offsets) ** -0.5

    def predict_candidates(self, sequences, edit_costs):
        taxa, probabilities = [], []
        for costs in edit_costs[:, self.index.dereplicated.barcode_indices].astype(float):
            nearest = np.argpartition(costs, NEIGHBOUR_COUNT)[:NEIGHBOUR_COUNT]
            weights = np.exp((costs.min() - costs[nearest]) / EDIT_COST_SCALE)
            scores = sum(map(self._compute_kernel, self.entry_tips[nearest], weights, strict=True))
            scores *= self.depth_factors
            priorities = scores * (1 + self.is_surveyed / PSEUDO_FREQUENCY)
            candidates = np.argpartition(-priorities, CANDIDATE_COUNT)[:CANDIDATE_COUNT]
            taxa.append(self.taxa[candidates])
            probabilities.append(scores[candidates] / scores.sum())
        return CandidateProbabilities(np.array(taxa), np.array(probabilities))

    def _compute_kernel(self, tip, weight):
        """Return weight * exp(-distance / scale) from `tip` to each leaf, over `depth_factors`."""
        tree, starts, sizes = self.index.tree, self.clades.clade_starts, self.clades.clade_sizes
        values, node = np.empty(len(self.taxa)), tip
        start = end = starts[tip]  # the range of `values` that is filled
        while end - start < len(values):
            exponent = (2 * tree.depths[node] - tree.depths[tip]) / TREE_DISTANCE_SCALE
            clade_start, clade_end = starts[node], starts[node] + sizes[node]
            values[clade_start:start] = values[end:clade_end] = weight * np.exp(exponent)
            start, end, node = clade_start, clade_end, tree.parents[node]
        return values

    def rescore_sample(self, sequences, candidates):
        taxa, probabilities = candidates
        best_taxa = taxa[np.arange(len(sequences)), probabilities[:, :-1].argmax(axis=1)]
        similarities = self.presence[:, best_taxa].sum(axis=1) * self.inverse_site_norms
        sites = np.argpartition(-similarities, SIMILAR_SITE_COUNT)[:SIMILAR_SITE_COUNT]
        scores = probabilities * (self.presence[sites][:, taxa].mean(axis=0) + PSEUDO_FREQUENCY)
        return CandidateProbabilities(taxa, scores / scores.sum(axis=1, keepdims=True))


def run_model(model, dataset, seed, threads):
    """Train `model` on `dataset`, and return the outcome of each query."""
    if model != "rule":
        trial, context = Trial("phylo", "zero-shot", seed), TrainingContext(seed, threads)
        return run_trial(trial, dataset, {"model": model}, context)
    index, settings = build_species_index(dataset.training, dataset.auxiliary_data), PhyloSettings()
    classifier = CommunityPhyloClassifier(index, KernelBaseline(index))
    sequences = dataset.draw_noisy_queries()
    return classify_queries(
        dataset, sequences, classifier, index.taxonomy, settings, settings.threshold, threads
    )


def print_scores(outcomes, scores):
    table = summarise_zero_shot(outcomes).pivot_table(
        scores, ["model", "weighed", "queries"], "rank", sort=False
    )
    print(table.round(3).to_string(), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3, 4, 5])
    parser.add_argument("--models", nargs="+", default=["alignment", "embedding", "rule"])
    parser.add_argument("--threads", type=int, default=CORE_COUNT)
    parser.add_argument("--out", type=Path, help="a Parquet file for every query's outcome")
    options = parser.parse_args()
    reference_path, inputs = find_fish_inputs()
    print(describe_machine())
    reference, data = load_reference(reference_path, inputs.taxonomy)[0], AuxiliaryData.read(inputs)
    surveys = pd.read_csv(find_data("reef-transects/surveys.tsv.gz"), sep="\t", dtype=str)
    site_codes = dict(zip(surveys["site"], surveys["site_code"], strict=True))
    tables = []
    for seed in options.seeds:
        dataset = make_zero_shot_dataset(reference, data, site_codes, seed)
        for model in options.models:
            outcomes, cost = measure_call(run_model, model, dataset, seed, options.threads)
            tables.append(outcomes.assign(model=model, seed=seed))
            print(f"Seed {seed}, {model}: {cost}")
            print_scores(tables[-1], ["by_occurrence"])
            if options.out:
                pd.concat(tables).to_parquet(options.out)
    print("Means over the seeds")
    print_scores(pd.concat(tables), ["by_occurrence", "by_species", "calibration_error"])


if __name__ == "__main__":
    main()
