"""The classifiers of k-mer counts that Waggoner et al. (2025) use as baselines."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from sklearn.ensemble import AdaBoostClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from fyke.classifiers.neural.augmentation import resolve_ambiguous_bases
from fyke.core.arrays import Indices
from fyke.evaluation.datasets import get_species_ids
from fyke.reference.barcodes import Reference
from fyke.reference.splits import group_barcodes_by_species
from fyke.sequence.batches import Batch, to_batch, to_sequences
from fyke.sequence.kmers import extract_kmers
from fyke.sequence.noise import Noise, add_noise

MIN_EXAMPLES_PER_SPECIES = 6  # as in the paper's split; barcodes are repeated to reach it

# Each value builds an unfitted estimator from a seed.
CLASSIFIERS: dict[str, Callable[[int], Any]] = {
    "nearest neighbours": lambda _: KNeighborsClassifier(1),
    "naive Bayes": lambda _: MultinomialNB(alpha=0.1),
    "SVM": lambda seed: LinearSVC(random_state=seed),
    "logistic regression": lambda _: LogisticRegression(max_iter=1000),
    "decision tree": lambda seed: DecisionTreeClassifier(random_state=seed),
    "random forest": lambda seed: RandomForestClassifier(random_state=seed),
    # Six examples of a species never reach the default `min_child_weight`.
    "XGBoost": lambda seed: XGBClassifier(
        n_estimators=30, min_child_weight=0, colsample_bytree=0.3, n_jobs=1, random_state=seed
    ),
    # The default decision stumps cannot separate hundreds of classes.
    "AdaBoost": lambda seed: AdaBoostClassifier(
        DecisionTreeClassifier(max_leaf_nodes=64, max_features="sqrt"), random_state=seed
    ),
}


def classify_with_baselines(
    reference: Reference, queries: Sequence[str], kmer_size: int, noise: Noise, seed: int
) -> Iterator[tuple[str, Indices]]:
    """Train each of CLASSIFIERS on `reference` with `noise` added, and classify `queries`.

    Yields
    ------
    tuple
        The classifier's name, and the predicted species' nodes, of shape (query_count,).
    """
    rng, records = np.random.default_rng(seed), []
    for barcodes in group_barcodes_by_species(reference):
        example_count = max(len(barcodes), MIN_EXAMPLES_PER_SPECIES)
        records += np.resize([copies[0] for copies in barcodes], example_count).tolist()
    species, labels = np.unique(get_species_ids(reference)[records], return_inverse=True)
    examples = resolve_ambiguous_bases(to_batch(reference.sequences)[records], rng)
    training_counts = _count_kmers(add_noise(examples, noise, rng), kmer_size)
    query_counts = _count_kmers(resolve_ambiguous_bases(to_batch(queries), rng), kmer_size)
    features = np.unique(training_counts.indices)  # the k-mers that occur in training
    for name, build_classifier in CLASSIFIERS.items():
        model = build_classifier(seed).fit(training_counts[:, features], labels)
        yield name, species[model.predict(query_counts[:, features])]


def _count_kmers(batch: Batch, kmer_size: int) -> csr_array:
    """Return the k-mer counts, of shape (sequence_count, 4**kmer_size)."""
    kmers, rows = extract_kmers(to_sequences(batch), kmer_size)
    coordinates = rows.astype(np.int32), kmers.astype(np.int32)
    return csr_array((np.ones(len(kmers), np.float32), coordinates), (len(batch), 4**kmer_size))
