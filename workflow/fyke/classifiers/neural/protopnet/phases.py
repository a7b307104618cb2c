"""Trains a ProtoPNet in the phases of a recipe, each on the shared training loop."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from fyke.classifiers.model import TrainingContext
from fyke.classifiers.neural.augmentation import AugmentedDataset
from fyke.classifiers.neural.classes import OutputClasses
from fyke.classifiers.neural.device import seed_torch
from fyke.classifiers.neural.protopnet.last_layer import ReparameterisedLastLayer
from fyke.classifiers.neural.protopnet.network import POOL_SIZE, ProtoPNet
from fyke.classifiers.neural.protopnet.projection import (
    PrototypeSources,
    find_nearest_sources,
    project_prototypes,
    sample_initial_sources,
)
from fyke.classifiers.neural.protopnet.settings import ProtopnetSettings, RecipeName
from fyke.classifiers.neural.training import Loss, Schedule, get_checkpoint_path, train_network
from fyke.sequence.noise import TRAINING_NOISE

# The steps of a recipe are for NOMINAL_CLASS_COUNT classes. Fewer classes get fewer steps, down to
# MIN_STEP_FRACTION. More classes get a larger cache of similarities for the last layer.
NOMINAL_CLASS_COUNT, MIN_STEP_FRACTION = 150, 1 / 4
CACHED_EXAMPLES_PER_STEP, LAST_LAYER_BATCH_SIZE = 20, 256
MAX_CACHED_SIMILARITIES = 2**28  # of two bytes each

PhaseKind = Literal["backbone", "initialise", "warm", "project", "joint", "tied", "last"]


@dataclass(frozen=True)
class Phase:
    kind: PhaseKind
    steps: int = 0
    learning_rate: float = 0


@dataclass(frozen=True)
class Recipe:
    """A sequence of phases, which ends with projected prototypes."""

    phases: tuple[Phase, ...]
    batch_size: int
    initial_gain: float = 1  # of the last layer
    variable_noise: bool = False  # see AugmentedDataset


def _make_round(phase: Phase, last_layer_steps: int) -> tuple[Phase, ...]:
    return phase, Phase("project"), Phase("last", last_layer_steps, 0.02)


RECIPES: dict[RecipeName, Recipe] = {
    "tied": Recipe(
        (
            Phase("initialise"),
            Phase("warm", 50, 0.1),
            Phase("project"),
            Phase("tied", 400, 0.02),
            Phase("last", 300, 0.003),
        ),
        batch_size=64,
        initial_gain=10,
        variable_noise=True,
    ),
    # The authors' joint learning rate falls by 30% every ten steps, so those phases are short here.
    "paper": Recipe(
        (
            Phase("backbone", 120, 0.002),
            *_make_round(Phase("warm", 120, 0.05), 120),
            *_make_round(Phase("warm", 180, 0.05), 180),
            *_make_round(Phase("joint", 60, 0.005), 300),
            *_make_round(Phase("joint", 40, 0.002), 480),
            *_make_round(Phase("joint", 20, 0.001), 720),
        ),
        batch_size=156,
    ),
}


class PhaseTrainer:
    """Trains `network` in place. Each phase has a checkpoint of its own."""

    def __init__(
        self,
        network: ProtoPNet,
        classes: OutputClasses,
        settings: ProtopnetSettings,
        context: TrainingContext,
    ) -> None:
        self._network, self._classes, self._settings = network, classes, settings
        self._recipe, self._device = RECIPES[settings.recipe], network.device
        noise = TRAINING_NOISE[settings.noise]
        self._dataset = AugmentedDataset(classes, noise, self._recipe.variable_noise)
        self._context, self._rng = context, np.random.default_rng(context.seed)
        self._sources = sample_initial_sources(classes, network.dimensions, self._rng)

    def run_phases(self, reference_checksum: str) -> PrototypeSources:
        """Run the recipe, and return the segments that the prototypes were last projected on."""
        body = self._network.body
        nn.init.constant_(self._network.head.log_gain, math.log(self._recipe.initial_gain))
        for index, phase in enumerate(self._recipe.phases):
            inputs = [reference_checksum, self._settings.get_model_settings(), index]
            self._checkpoint = get_checkpoint_path(self._context, "protopnet", inputs)
            self._network.eval().requires_grad_(False)
            match phase.kind:
                case "backbone":
                    self._pretrain_backbone(phase)
                case "initialise":
                    project_prototypes(body, self._sources, self._classes)
                case "project":
                    self._sources = find_nearest_sources(body, self._classes)
                    project_prototypes(body, self._sources, self._classes)
                case "warm" | "joint":
                    self._train_free_prototypes(phase)
                case "tied":
                    self._train_tied_prototypes(phase)
                case "last":
                    self._train_last_layer(phase)
        return self._sources

    def _pretrain_backbone(self, phase: Phase) -> None:
        """Train the backbone as a plain CNN, under a temporary linear layer."""
        body, dimensions = self._network.body, self._network.dimensions
        feature_count = dimensions.width // POOL_SIZE * dimensions.channels
        with seed_torch(self._draw_seed(), self._device):
            output_layer = nn.Linear(feature_count, dimensions.classes + 1)
        head = nn.Sequential(nn.Flatten(), nn.Dropout(0.5), output_layer).to(self._device)

        def compute_loss(rng: np.random.Generator) -> Tensor:
            codes, labels = self._sample_batch(self._recipe.batch_size, rng)
            latent = body.backbone(body.one_hot(codes[:, : dimensions.width]))
            return cross_entropy(head(latent[:, ::POOL_SIZE]), labels)

        body.backbone.requires_grad_()
        self._train_module(nn.ModuleList([body.backbone, head]), compute_loss, phase)

    def _train_free_prototypes(self, phase: Phase) -> None:
        """Train the prototype vectors, and in a joint phase the backbone too."""
        body, head = self._network.body, self._network.head
        body.backbone.requires_grad_(phase.kind == "joint")
        body.vectors.requires_grad_()
        head.background.requires_grad_()
        loss = self._make_prototype_loss(
            body.normalise_prototypes,
            lambda similarities, labels: cross_entropy(head(similarities), labels),
        )
        self._train_module(self._network, loss, phase)

    def _train_tied_prototypes(self, phase: Phase) -> None:
        """Train the backbone and the last layer, with each prototype encoded from its source.

        The final projection then changes no similarity.
        """
        body, head = self._network.body, self._network.head
        segments = self._sources.extract_segments(self._classes, body.dimensions).to(self._device)
        codes, _ = self._sample_batch(LAST_LAYER_BATCH_SIZE, self._rng)
        last_layer = ReparameterisedLastLayer(head, body(codes).mean(0), self._settings.l1_weight)
        body.backbone.requires_grad_()
        loss = self._make_prototype_loss(
            lambda: body.encode_segments(segments), last_layer.compute_loss
        )
        self._train_module(nn.ModuleList([body, last_layer]), loss, phase)
        last_layer.update_head()
        project_prototypes(body, self._sources, self._classes)

    def _train_last_layer(self, phase: Phase) -> None:
        similarities, labels = self._cache_similarities(phase)
        means = similarities[: 8 * LAST_LAYER_BATCH_SIZE].float().mean(0)
        last_layer = ReparameterisedLastLayer(self._network.head, means, self._settings.l1_weight)

        def compute_loss(rng: np.random.Generator) -> Tensor:
            rows = torch.from_numpy(rng.integers(len(labels), size=LAST_LAYER_BATCH_SIZE))
            return last_layer.compute_loss(similarities[rows].float(), labels[rows])

        self._train_module(last_layer, compute_loss, phase)
        last_layer.update_head()

    def _make_prototype_loss(
        self,
        get_prototypes: Callable[[], Tensor],
        compute_head_loss: Callable[[Tensor, Tensor], Tensor],
    ) -> Loss:
        """Add the cluster and separation losses to a loss of the similarities and the labels."""
        network, settings = self._network, self._settings

        def compute_loss(rng: np.random.Generator) -> Tensor:
            codes, labels = self._sample_batch(self._recipe.batch_size, rng)
            similarities, _ = network.body.match_prototypes(codes, get_prototypes())
            cluster, separation = compute_prototype_losses(
                similarities, network.head.is_own[labels]
            )
            return (
                compute_head_loss(similarities, labels)
                + settings.cluster_weight * cluster
                + settings.separation_weight * separation
            )

        return compute_loss

    @torch.no_grad()
    def _cache_similarities(self, phase: Phase) -> tuple[Tensor, Tensor]:
        """Return the similarities and labels of many examples, for a phase with a frozen body."""
        prototype_count = self._network.dimensions.prototype_count
        class_factor = max(len(self._classes) / NOMINAL_CLASS_COUNT, 1)
        example_count = min(
            CACHED_EXAMPLES_PER_STEP * self._count_steps(phase) * class_factor,
            MAX_CACHED_SIMILARITIES / prototype_count,
        )
        shape = (math.ceil(example_count / LAST_LAYER_BATCH_SIZE), LAST_LAYER_BATCH_SIZE)
        similarities = torch.empty(
            *shape, prototype_count, dtype=torch.float16, device=self._device
        )
        labels = torch.empty(shape, dtype=torch.int64, device=self._device)
        for index in range(len(labels)):
            codes, labels[index] = self._sample_batch(LAST_LAYER_BATCH_SIZE, self._rng)
            similarities[index] = self._network.body(codes)
        return similarities.flatten(0, 1), labels.flatten()

    def _sample_batch(self, size: int, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        codes, labels = map(torch.from_numpy, self._dataset.sample_batch(size, rng))
        return codes.to(self._device), labels.to(self._device)

    def _train_module(self, module: nn.Module, loss: Loss, phase: Phase) -> None:
        schedule = Schedule(self._count_steps(phase), phase.learning_rate)
        train_network(module, loss, schedule, self._draw_seed(), self._checkpoint)

    def _count_steps(self, phase: Phase) -> int:
        fraction = min(max(len(self._classes) / NOMINAL_CLASS_COUNT, MIN_STEP_FRACTION), 1)
        return math.ceil(phase.steps * fraction * self._settings.effort)

    def _draw_seed(self) -> int:
        return int(self._rng.integers(2**63))


def compute_prototype_losses(similarities: Tensor, is_own: Tensor) -> tuple[Tensor, Tensor]:
    """Return the cluster loss and the separation loss of Chen et al. (2019).

    Parameters
    ----------
    similarities, is_own
        Of shape (example_count, prototype_count). `is_own` marks the prototypes of each example's
        class, of which the background class has none.
    """
    has_own = is_own.any(1)
    best_own = similarities.masked_fill(~is_own, -1).amax(1)
    cluster = -(best_own * has_own).sum() / has_own.sum().clamp(min=1)
    return cluster, similarities.masked_fill(is_own, -1).amax(1).mean()
