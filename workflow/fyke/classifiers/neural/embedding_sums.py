"""Sums of embedding vectors, with a backward pass several times faster on a CPU than PyTorch's."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


def sum_embeddings(embeddings: Tensor, indices: Tensor, bag_sizes: Tensor) -> Tensor:
    """Sum the rows `indices` of `embeddings` in consecutive bags, as `embedding_bag` does.

    Parameters
    ----------
    embeddings
        Of shape (row_count, channel_count).
    indices
        The concatenated bags, of shape (sum(bag_sizes),).
    bag_sizes
        Of shape (bag_count,).

    Returns
    -------
    torch.Tensor
        Of shape (bag_count, channel_count).
    """
    sums: Tensor = _EmbeddingSums.apply(embeddings, indices, bag_sizes)
    return sums


def scatter_add_rows(
    row_count: int, targets: Tensor, table: Tensor, sources: Tensor, weights: Tensor | None = None
) -> Tensor:
    """Return `row_count` rows of zeros with `weights[i] * table[sources[i]]` added to `targets[i]`.

    Sorting by target turns the scatter into sums of bags, which are deterministic on every device.
    """
    targets, order = targets.sort(stable=True)
    bag_sizes = torch.bincount(targets, minlength=row_count)
    return _sum_bags(table, sources[order], bag_sizes, None if weights is None else weights[order])


def _sum_bags(
    table: Tensor, indices: Tensor, bag_sizes: Tensor, weights: Tensor | None = None
) -> Tensor:
    offsets = (bag_sizes.cumsum(0) - bag_sizes).to(indices.dtype)
    return functional.embedding_bag(indices, table, offsets, per_sample_weights=weights, mode="sum")


class _EmbeddingSums(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, embeddings: Tensor, indices: Tensor, bag_sizes: Tensor) -> Tensor:
        context.row_count = len(embeddings)
        context.save_for_backward(indices, bag_sizes)
        return _sum_bags(embeddings.detach(), indices, bag_sizes)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        indices, bag_sizes = context.saved_tensors
        bags = torch.repeat_interleave(bag_sizes)
        return scatter_add_rows(context.row_count, indices, gradient.contiguous(), bags), None, None
