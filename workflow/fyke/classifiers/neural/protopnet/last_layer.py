"""Fits the last layer: its weights during training, and its temperature afterwards."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from fyke.classifiers.neural.classes import OutputClasses
from fyke.classifiers.neural.protopnet.network import LastLayer, ProtoPNet
from fyke.reference.barcodes import Reference
from fyke.sequence.batches import to_batch

OTHER_RATE_FACTOR = 0.1  # on the learning rate of the many weights of other classes' prototypes
MIN_OWN_SIMILARITY_SUM = 0.1

LOG_GAIN_GRID = torch.arange(-30, 21) / 20
LOG_GAIN_PRIOR_DEVIATION = 0.5  # of a normal prior around 0, which matters with few barcodes
LABEL_ERROR_RATE = 0.002  # added to each likelihood, so that one mislabelled record cannot dominate
MAX_CALIBRATION_RECORDS = 2000


class ReparameterisedLastLayer(nn.Module):
    """The weights of `head`, in coordinates in which gradient descent converges quickly.

    All similarities are high, so a step in the weights of other classes' prototypes would mostly
    shift a class's mean logit. Here the weights of its own prototypes compensate for that shift.

    Parameters
    ----------
    mean_similarities
        The mean over training examples, of shape (prototype_count,).
    l1_weight
        The weight of the L1 penalty on the weights of other classes' prototypes.
    """

    def __init__(self, head: LastLayer, mean_similarities: Tensor, l1_weight: float) -> None:
        super().__init__()
        self.head = head
        head.log_gain.requires_grad_()
        head.background.requires_grad_()
        self._mean_similarities, self._l1_weight = mean_similarities, l1_weight
        self._other_scales = ~head.is_own * OTHER_RATE_FACTOR
        # Shifting all weights of a prototype changes no probability, and the median minimises the
        # L1 penalty. CUDA has no deterministic median along an axis.
        medians = head.weight.masked_fill(head.is_own, torch.nan).cpu().nanmedian(0).values
        weight = head.weight - medians.to(head.weight.device)
        self.other_weights = nn.Parameter(weight * ~head.is_own / OTHER_RATE_FACTOR)
        own_weights = _view_own_weights(weight) + self._compute_shifts(weight * ~head.is_own)
        self.own_weights = nn.Parameter(own_weights.contiguous())

    def compute_loss(self, similarities: Tensor, labels: Tensor) -> Tensor:
        """Return the cross entropy plus the L1 penalty."""
        other_weights = self.other_weights * self._other_scales
        logits = self.head(similarities, self._add_own_weights(other_weights))
        cross_entropy = nn.functional.cross_entropy(logits, labels)
        return cross_entropy + self._l1_weight * other_weights.abs().sum()

    @torch.no_grad()
    def update_head(self) -> None:
        """Write the fitted weights into `head`."""
        self.head.weight.copy_(self._add_own_weights(self.other_weights * self._other_scales))

    def _add_own_weights(self, other_weights: Tensor) -> Tensor:
        weight = other_weights.clone()
        _view_own_weights(weight).copy_(self.own_weights - self._compute_shifts(other_weights))
        return weight

    def _compute_shifts(self, other_weights: Tensor) -> Tensor:
        """Return the own weight of each class that gives the same mean logit as `other_weights`."""
        class_count = len(other_weights) - 1
        own_sums = self._mean_similarities.view(class_count, -1).sum(1)
        mean_logits = (other_weights[:-1] * self._mean_similarities).sum(1)
        return mean_logits / own_sums.clamp(min=MIN_OWN_SIMILARITY_SUM)


def _view_own_weights(weight: Tensor) -> Tensor:
    """Return each class's weights of its own prototypes: (prototypes_per_class, class_count)."""
    class_count = len(weight) - 1
    return weight[:-1].view(class_count, class_count, -1).diagonal()


@torch.no_grad()
def fit_log_gain(network: ProtoPNet, classes: OutputClasses, held_out: Reference) -> float:
    """Return the logarithm of the most probable factor on the logits, given `held_out` barcodes.

    This is temperature scaling (Guo et al. 2017). It needs real barcodes: noised copies of the
    training barcodes are easier to classify, and leave the network overconfident.
    """
    step = math.ceil(len(held_out.ids) / MAX_CALIBRATION_RECORDS)
    codes = to_batch([sequence[: network.width] for sequence in held_out.sequences[::step]])
    logits = network(torch.from_numpy(codes).to(network.device)).cpu()
    species = held_out.taxonomy.get_ancestors_at_rank("species")
    is_true_taxon = species[held_out.taxa[::step], None] == species[classes.taxon_ids]
    # By record and class, the fraction of the class's taxa that belong to the record's species.
    true_counts = np.add.reduceat(is_true_taxon, classes.taxon_offsets[:-1], 1, float)
    true_fractions = torch.from_numpy(true_counts / np.diff(classes.taxon_offsets))
    probabilities_by_gain = ((logits * gain).softmax(1)[:, :-1] for gain in LOG_GAIN_GRID.exp())
    likelihoods = torch.stack([(table * true_fractions).sum(1) for table in probabilities_by_gain])
    log_priors = -((LOG_GAIN_GRID / LOG_GAIN_PRIOR_DEVIATION) ** 2) / 2
    log_posteriors = (likelihoods + LABEL_ERROR_RATE).log().sum(1) + log_priors
    return float(LOG_GAIN_GRID[log_posteriors.argmax()])
