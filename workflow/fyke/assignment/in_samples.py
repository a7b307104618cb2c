"""Assigns sequences within their samples, using co-occurrence and a regional checklist."""

import numpy as np
import pandas as pd

from fyke.assignment.checklist_prior import ChecklistPrior
from fyke.assignment.decision import Decision
from fyke.classifiers.model import Classifier, SampleOccurrences, SampleRescorer
from fyke.classifiers.predictions import Predictions
from fyke.classifiers.settings import MethodSettings
from fyke.core.arrays import Indices, find_unique_pairs, pack_keys
from fyke.reference.taxonomy import ROOT, Taxonomy


def assign_taxonomy_in_samples(
    occurrences: pd.DataFrame,
    predictions: Predictions,
    taxonomy: Taxonomy,
    settings: MethodSettings,
    threshold: float,
    checklist: pd.DataFrame | None = None,
    classifier: Classifier | None = None,
) -> pd.DataFrame:
    """Assign each occurrence of a sequence in a sample to a taxon.

    Parameters
    ----------
    occurrences
        The columns `sample`, `id` and `query` (an index into `predictions`), with `sequence` if
        there is a `classifier`, and `region` if there is a `checklist`.
    predictions, taxonomy, settings, threshold
        As in `assign_taxonomy`.
    checklist
        The species of each region. It adds the column `new_record`, which marks a species that is
        not on its region's list.
    classifier
        The classifier of `predictions`. If it is a `SampleRescorer`, it rescores them first.

    Returns
    -------
    pandas.DataFrame
        A row per occurrence: `sample`, then the columns of `assign_taxonomy`, with categorical
        names.
    """
    occurrences = occurrences.reset_index(drop=True)
    sample_indices = pd.factorize(occurrences["sample"], sort=True)[0]
    query_indices = occurrences["query"].to_numpy(np.int64)
    if isinstance(classifier, SampleRescorer) and len(occurrences):
        predictions, query_indices = _rescore_occurrences(
            classifier, predictions, query_indices, sample_indices, occurrences["sequence"]
        )
    prior = None if checklist is None else ChecklistPrior(checklist, taxonomy)
    taxonomy = prior.taxonomy if prior else taxonomy
    groups: list[tuple[Indices | None, Indices]] = [(None, np.arange(len(occurrences)))]
    if prior and len(occurrences):
        groups = prior.group_by_species_list(occurrences["region"])

    # Each distinct pair of a query and a taxon gets one table row, which its occurrences share.
    tables: list[pd.DataFrame] = []
    table_rows = np.zeros(len(occurrences), np.int64)
    for listed_species, rows in groups:
        distinct_queries, group_queries = np.unique(query_indices[rows], return_inverse=True)
        group = predictions.take(distinct_queries)
        if prior and listed_species is not None and group.has_probabilities:
            group = prior.reweight_predictions(group, listed_species, settings.unlisted_weight)
        decision = Decision(group, taxonomy, settings)
        nodes = _choose_taxa_in_samples(decision, threshold, group_queries, sample_indices[rows])
        queries, nodes, pair_indices = find_unique_pairs(group_queries, nodes)
        decision = Decision(group.take(queries), taxonomy, settings)
        table = decision.build_table([""] * len(nodes), nodes)
        if prior:
            table["new_record"] = prior.is_new_record(nodes, listed_species)
        table_rows[rows] = pair_indices + sum(map(len, tables))
        tables.append(table)
    table = pd.concat(tables)
    table = table.astype(dict.fromkeys(table.select_dtypes("str"), "category"))
    assignments = table.take(table_rows).reset_index(drop=True).assign(id=occurrences["id"])
    assignments.insert(0, "sample", occurrences["sample"])
    return assignments


def _rescore_occurrences(
    classifier: SampleRescorer,
    predictions: Predictions,
    query_indices: Indices,
    sample_indices: Indices,
    sequences: pd.Series[str],
) -> tuple[Predictions, Indices]:
    """Rescore the distinct occurrences, and return the new query index of every occurrence."""
    sequence_indices, distinct_sequences = pd.factorize(sequences, sort=True)
    keys = pack_keys(sample_indices, sequence_indices)
    _, rows, inverse = np.unique(keys, return_index=True, return_inverse=True)
    distinct = SampleOccurrences(
        query_indices[rows],
        sample_indices[rows],
        distinct_sequences.to_numpy(object)[sequence_indices[rows]],
    )
    predictions, query_indices = classifier.rescore_by_sample(predictions, distinct)
    return predictions, query_indices[inverse]


def _choose_taxa_in_samples(
    decision: Decision, threshold: float, query_indices: Indices, sample_indices: Indices
) -> Indices:
    """Return the taxon of each occurrence of a query in a sample.

    A taxon is established in a sample by the usual thresholds. Other sequences of that sample then
    need only `joining_threshold` to be assigned to it, or to one of its ancestors.
    """
    nodes = decision.choose_taxa(threshold)[query_indices]
    joining_threshold = decision.settings.joining_threshold
    if joining_threshold is None:
        return nodes
    node_count = len(decision.parents)
    established = pack_keys(sample_indices, nodes, node_count)
    while (nodes != ROOT).any():
        nodes = decision.parents[nodes]
        ancestors = pack_keys(sample_indices, nodes, node_count)
        established = pd.unique(np.append(established, ancestors))
    nodes = decision.choose_taxa(threshold, max_threshold=joining_threshold)[query_indices]
    while True:
        is_established = np.isin(pack_keys(sample_indices, nodes, node_count), established)
        if is_established.all():
            return nodes
        nodes = np.where(is_established, nodes, decision.parents[nodes])
