"""Runs the shared training loop for each network of a phylo model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from fyke.classifiers.model import Arrays
from fyke.classifiers.neural.training import Loss, Schedule, train_network
from fyke.classifiers.phylo.settings import PhyloSettings

RANKER_LEARNING_RATE, RANKER_WEIGHT_DECAY = 0.006, 0.1


class RankerExamples(NamedTuple):
    """Training examples for a ranker, one per index of the first axis."""

    features: NDArray[np.floating]
    initial_logits: NDArray[np.float32]  # of shape (example_count, class_count)
    targets: NDArray[np.int64]  # the correct class


@dataclass(frozen=True)
class Trainer:
    """The settings and resources that all networks of one model are trained with."""

    settings: PhyloSettings
    seed: int
    threads: int
    device: torch.device
    checkpoint: Path | None  # each network appends its name to the stem

    def to_tensor(self, array: NDArray[Any]) -> Tensor:
        return torch.from_numpy(array).to(self.device)

    def to_parameters(self, weights: Arrays) -> nn.ParameterDict:
        return nn.ParameterDict({name: self.to_tensor(array) for name, array in weights.items()})

    def fit_network(self, name: str, network: nn.Module, loss: Loss, schedule: Schedule) -> Arrays:
        """Train `network`, resuming from the checkpoint for `name`, and return its weights."""
        checkpoint = self.checkpoint and self.checkpoint.with_stem(f"{self.checkpoint.stem}-{name}")
        train_network(network, loss, schedule, self.seed, checkpoint)
        return {key: value.cpu().numpy() for key, value in network.state_dict().items()}

    def fit_ranker(
        self,
        name: str,
        initial_weights: Arrays,
        compute_corrections: Callable[[Any, Tensor], Tensor],
        examples: Sequence[RankerExamples],
        batch_size: int,
        step_count: int,
        sampling_probabilities: NDArray[np.float64] | None = None,
    ) -> Arrays:
        """Minimise the cross-entropy, a proper scoring rule, so that the result is calibrated.

        Parameters
        ----------
        compute_corrections
            Maps the weights and a batch of features to the corrections of its initial logits.
        examples
            Chunks of the training set.
        sampling_probabilities
            The probability of drawing each example of the concatenated chunks; uniform if None.
        """
        parameters = self.to_parameters(initial_weights)
        columns = [np.concatenate(chunks) for chunks in zip(*examples, strict=True)]

        def compute_loss(rng: np.random.Generator) -> Tensor:
            rows = rng.choice(len(columns[0]), batch_size, p=sampling_probabilities)
            features, initial_logits, targets = (self.to_tensor(column[rows]) for column in columns)
            logits = initial_logits + compute_corrections(parameters, features.float())
            return nn.functional.cross_entropy(logits, targets)

        schedule = Schedule(step_count, RANKER_LEARNING_RATE, RANKER_WEIGHT_DECAY)
        return self.fit_network(name, parameters, compute_loss, schedule)
