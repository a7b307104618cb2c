"""Fits the low-rank map from the other queries of a sample to a change in each query's logits."""

import numpy as np
import torch
from torch import Tensor

from fyke.classifiers.model import Arrays
from fyke.classifiers.neural.training import Schedule
from fyke.classifiers.phylo.embedding.encoder import TEMPERATURE
from fyke.classifiers.phylo.species_index import Floats32, SpeciesIndex
from fyke.classifiers.phylo.trainer import Trainer

MATRIX_RANK = 256
SITES_PER_STEP, MAX_SITE_SIZE = 8, 100
LEARNING_RATE, WEIGHT_DECAY, MIN_STEPS, MAX_STEPS = 0.03, 0.01, 100, 20_000
LOGSUMEXP_BATCH_SIZE = 256  # surveyed species


def fit_cooccurrence(index: SpeciesIndex, vectors: Floats32, trainer: Trainer) -> Arrays:
    """Minimise the cross-entropy of softmax(logits + U V^T p) for the species of each site.

    Each species is queried with its own vector, and p is the mean of softmax(logits) over the other
    species of the site. The gradients of the unsurveyed species differ only in scale, so these
    species are pooled into one class.

    Parameters
    ----------
    vectors
        The tree embedding, of shape (leaf_count, DIMENSION_COUNT).

    Returns
    -------
    dict
        The matrices `u` and `v`, of shape (surveyed_count + 1, MATRIX_RANK). The last row is the
        pooled class.
    """
    surveyed = np.flatnonzero(index.site_counts)
    surveyed_vectors = trainer.to_tensor(vectors[surveyed])
    other_vectors = trainer.to_tensor(vectors[index.is_species & (index.site_counts == 0)])
    batches = surveyed_vectors.split(LOGSUMEXP_BATCH_SIZE)
    pooled_logits = torch.cat(
        [(batch @ other_vectors.T / TEMPERATURE).logsumexp(1) for batch in batches]
    ).clamp(min=-100)  # the sum is empty if every species is surveyed
    shape = (2, len(surveyed) + 1, MATRIX_RANK)
    v, u = np.random.default_rng(trainer.seed).standard_normal(shape, np.float32)
    matrices = trainer.to_parameters({"v": v, "u": u / 100})

    def compute_loss(rng: np.random.Generator) -> Tensor:
        site_ids = rng.integers(len(index.sites), size=SITES_PER_STEP)
        sites = [rng.permutation(index.sites[site])[:MAX_SITE_SIZE] for site in site_ids]
        targets = trainer.to_tensor(np.searchsorted(surveyed, np.concatenate(sites)))
        labels = np.repeat(np.arange(len(sites)), [len(site) for site in sites])
        cooccurs = trainer.to_tensor((labels[:, None] == labels) ^ np.eye(len(labels), dtype=bool))
        surveyed_logits = surveyed_vectors[targets] @ surveyed_vectors.T / TEMPERATURE
        logits = torch.column_stack([surveyed_logits, pooled_logits[targets]])
        context = (cooccurs / cooccurs.sum(1, keepdim=True)) @ (logits.softmax(1) @ matrices["v"])
        return torch.nn.functional.cross_entropy(logits + context @ matrices["u"].T, targets)

    step_count = trainer.settings.community_epochs * len(index.sites) // SITES_PER_STEP
    schedule = Schedule(int(np.clip(step_count, MIN_STEPS, MAX_STEPS)), LEARNING_RATE, WEIGHT_DECAY)
    return trainer.fit_network("cooccurrence", matrices, compute_loss, schedule)
