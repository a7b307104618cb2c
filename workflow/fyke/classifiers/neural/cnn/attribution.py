"""Attribution of a CNN's output to positions, and the variation among related barcodes there."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from fyke.classifiers.explanations import Attribution
from fyke.classifiers.neural.classes import OutputClasses
from fyke.classifiers.neural.cnn.architectures import SelfAttention
from fyke.classifiers.neural.cnn.kmer_embedding import KmerEmbeddingBag
from fyke.classifiers.neural.device import configure_torch
from fyke.classifiers.neural.network import Network
from fyke.classifiers.neural.novelty.activations import compute_logit_scores
from fyke.classifiers.neural.novelty.distances import (
    align_relatives,
    align_to_barcodes,
    list_class_barcodes,
)
from fyke.classifiers.neural.prediction.classifier import NetworkClassifier
from fyke.core.arrays import Floats, Indices, find_run_starts
from fyke.sequence.batches import BASE_FRACTIONS, resize_batch, to_batch

BASES_PER_BATCH = 16_384


class CnnClassifier(NetworkClassifier):
    """A `NetworkClassifier` that is also a `PositionAttributor`."""

    def compute_attribution(self, sequences: Sequence[str], threads: int) -> Attribution:
        oriented = self.orient_sequences(sequences, threads)
        with configure_torch(threads):
            return compute_attribution(self.network, self.classes, oriented, self.open_ended)


def compute_attribution(
    network: Network, classes: OutputClasses, sequences: Sequence[str], open_ended: bool = False
) -> Attribution:
    """Compute GradCAM (Selvaraju et al. 2017), Grad-Energy (Fujisawa and Imai) and the variation.

    `sequences` are on the strand of the barcodes or, if `open_ended`, windows of either strand.
    """
    batch_size = max(BASES_PER_BATCH // network.width, 1)
    parts = []
    for start in range(0, len(sequences), batch_size):
        inputs = [sequence[: network.width] for sequence in sequences[start : start + batch_size]]
        codes = resize_batch(to_batch(inputs), network.width)
        labels, *scores = _compute_gradient_scores(network, torch.from_numpy(codes))
        variation = _compute_variation(classes, inputs, labels, network.width, open_ended)
        parts.append(np.where(codes > 0, np.stack([*scores, variation]), np.nan))
    grad_cam, grad_energy, variation = np.concatenate(parts, axis=1)
    for gradient_scores in (grad_cam, grad_energy):
        gradient_scores /= np.fmax.reduce(gradient_scores, axis=1, keepdims=True).clip(min=1e-12)
    return Attribution(grad_cam, grad_energy, variation)


def _compute_gradient_scores(network: Network, codes: Tensor) -> tuple[Indices, Floats, Floats]:
    """Return the most probable classes, and the unscaled GradCAM and Grad-Energy by position.

    Each activation is multiplied by its own gradient. That equals GradCAM if the network pools over
    positions, and remains valid if it does not. The log odds of the class replace its probability,
    whose gradient underflows near 1.
    """
    feature_maps, finish_body = _split_at_feature_maps(network.body, codes.to(network.device))
    logits = network.head(finish_body(feature_maps.requires_grad_()))
    labels, *targets = compute_logit_scores(logits)
    scores = []
    for target in targets:
        (gradient,) = torch.autograd.grad(target.sum(), feature_maps, retain_graph=True)
        relevance = (gradient * feature_maps.detach()).sum(1, keepdim=True).relu()
        scores.append(nn.functional.interpolate(relevance, network.width)[:, 0].cpu().numpy())
    return labels.cpu().numpy(), scores[0], scores[1]


@torch.no_grad()
def _split_at_feature_maps(
    body: nn.Module, codes: Tensor
) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
    """Return the last activations, by sequence, channel and position, and the later layers."""
    if isinstance(body, KmerEmbeddingBag):
        return body.compute_feature_maps(codes), lambda feature_maps: feature_maps.sum(2)
    layers = list(body.children())
    split = [isinstance(layer, nn.Flatten | nn.AdaptiveAvgPool1d) for layer in layers].index(True)
    activations = nn.Sequential(*layers[:split])(codes)
    later_layers = nn.Sequential(*layers[split:])
    if isinstance(layers[split - 1], SelfAttention):
        return activations.mT, lambda feature_maps: later_layers(feature_maps.mT)
    return activations, later_layers


def _compute_variation(
    classes: OutputClasses, sequences: list[str], labels: Indices, width: int, open_ended: bool
) -> Floats:
    """Return the gene diversity (Nei 1973) of the classes' relatives, by sequence and position."""
    candidates = list_class_barcodes(classes, np.arange(len(labels)), labels)
    orientation = align_to_barcodes(sequences, classes, candidates, open_ended)
    oriented = resize_batch(to_batch(orientation.sequences), width)
    rows, _, aligned_bases = align_relatives(oriented, labels, classes)
    base_counts = np.add.reduceat(BASE_FRACTIONS[aligned_bases], find_run_starts(rows))
    totals = base_counts.sum(2)
    match_probabilities = (base_counts**2).sum(2) / totals.clip(min=1) ** 2
    variation = np.where(totals > 0, 1 - match_probabilities, np.nan)
    for row in np.flatnonzero(orientation.is_reversed).tolist():
        length = len(sequences[row])
        variation[row, :length] = np.flip(variation[row, :length])
    return variation
