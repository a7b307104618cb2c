"""Fits a vector for each species, so that cosine distances reproduce the distances in the tree."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.functional import embedding, normalize

from fyke.classifiers.neural.training import Schedule
from fyke.classifiers.phylo.species_index import Floats32, Ids
from fyke.classifiers.phylo.trainer import Trainer
from fyke.core.arrays import Indices
from fyke.reference.tree import Tree

DIMENSION_COUNT = 64
BATCH_SIZE, LEARNING_RATE, MIN_STEPS = 1024, 0.1, 150
MAX_CONSECUTIVE_FORKS = 100  # the further forks above a leaf are sampled at a constant stride


class BranchSampler:
    """Draws, at each fork above a leaf, a partner from the fork's other branches.

    Attributes
    ----------
    leaf_order
        The leaves in depth-first order, of shape (leaf_count,).
    clade_starts, clade_sizes
        By node, the range of `leaf_order` that its clade occupies.
    """

    def __init__(self, tree: Tree, tips: Ids) -> None:
        self.tree, self.tips, self.clade_sizes = tree, tips, tree.count_in_clades(tips)
        starts, next_child_starts, levels = [0], [0], [0]
        sizes = self.clade_sizes[1:].tolist()
        for parent, size in zip(tree.parents[1:].tolist(), sizes, strict=True):
            starts.append(next_child_starts[parent])
            next_child_starts.append(next_child_starts[parent])
            next_child_starts[parent] += size
            levels.append(levels[parent] + 1)
        self.clade_starts = np.array(starts)
        self.leaf_order = np.argsort(self.clade_starts[tips])
        self.stride_ancestors: Ids = np.arange(len(tree), dtype=np.int32)
        for _ in range(max(levels) // MAX_CONSECUTIVE_FORKS):
            self.stride_ancestors = tree.parents[self.stride_ancestors]
        self.max_distance = 2 * tree.depths[tips].max()

    def draw_pairs(
        self, leaves: Indices, rng: np.random.Generator
    ) -> tuple[Indices, Indices, NDArray[np.float64]]:
        """Draw one pair for each of `leaves` and each fork above it.

        Returns
        -------
        leaves, partners, distances
            Of shape (pair_count,). A distance is the path length over twice the tree's height.
        """
        levels, nodes = [], self.tips[leaves]
        while len(leaves):
            forks = self.tree.parents[nodes]
            levels.append((leaves, nodes, forks))
            nodes = forks if len(levels) < MAX_CONSECUTIVE_FORKS else self.stride_ancestors[forks]
            leaves, nodes = leaves[nodes > 0], nodes[nodes > 0]
        leaves, nodes, forks = map(np.concatenate, zip(*levels, strict=True))
        starts, sizes, depths = self.clade_starts, self.clade_sizes, self.tree.depths
        has_partner = sizes[forks] > sizes[nodes]
        leaves, nodes, forks = leaves[has_partner], nodes[has_partner], forks[has_partner]
        # Draw from the fork's range without the leaf's own branch, then step over that branch.
        positions = starts[forks] + rng.integers(sizes[forks] - sizes[nodes])
        partners = self.leaf_order[positions + sizes[nodes] * (positions >= starts[nodes])]
        path_lengths = depths[self.tips[leaves]] + depths[self.tips[partners]] - 2 * depths[forks]
        return leaves, partners, path_lengths / self.max_distance


def fit_tree_embedding(tree: Tree, tips: Ids, trainer: Trainer) -> Floats32:
    """Minimise the mean of (1 - cos(u, v) - distance) ** 2 over the pairs of a `BranchSampler`.

    Returns
    -------
    numpy.ndarray
        A unit vector for each of `tips`, of shape (leaf_count, DIMENSION_COUNT).
    """
    sampler, batch_size = BranchSampler(tree, tips), min(BATCH_SIZE, len(tips))
    shape = len(tips), DIMENSION_COUNT
    initial_vectors = np.random.default_rng(trainer.seed).standard_normal(shape, np.float32)
    parameters = trainer.to_parameters({"vectors": initial_vectors})

    def compute_loss(rng: np.random.Generator) -> torch.Tensor:
        batch = rng.choice(len(tips), batch_size, replace=False)
        leaves, partners, distances = map(trainer.to_tensor, sampler.draw_pairs(batch, rng))
        vectors = normalize(parameters["vectors"])
        cosines = (embedding(leaves, vectors) * embedding(partners, vectors)).sum(1)
        return (1 - cosines - distances.float()).square().mean()

    step_count = trainer.settings.embedding_epochs * len(tips) // batch_size
    schedule = Schedule(max(step_count, MIN_STEPS), LEARNING_RATE)
    vectors = trainer.fit_network("embedding", parameters, compute_loss, schedule)["vectors"]
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True), np.float32)
