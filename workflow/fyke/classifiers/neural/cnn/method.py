"""Fits and loads `cnn`, which classifies whole barcodes, and `cnn-raw`, for windows of reads."""

import math

import numpy as np
import torch

from fyke.classifiers.model import ModelState, TrainingContext
from fyke.classifiers.neural.augmentation import AugmentedDataset
from fyke.classifiers.neural.classes import MAX_BARCODE_LENGTH, OutputClasses
from fyke.classifiers.neural.cnn.architectures import HYPERPARAMETERS, build_network
from fyke.classifiers.neural.cnn.attribution import CnnClassifier
from fyke.classifiers.neural.device import choose_device, configure_torch, seed_torch
from fyke.classifiers.neural.fitting import INSERTION_MARGIN, fit_with_threshold, get_marker_length
from fyke.classifiers.neural.network import Network, load_network
from fyke.classifiers.neural.novelty.calibration import calibrate_detectors
from fyke.classifiers.neural.settings import Architecture, CnnSettings, RawCnnSettings
from fyke.classifiers.neural.training import Schedule, get_checkpoint_path, train_network
from fyke.core.errors import DataError
from fyke.reference.barcodes import Reference
from fyke.sequence.batches import resize_batch, reverse_complement_batch
from fyke.sequence.noise import TRAINING_NOISE

MAX_CLASSES = 50_000
READ_THROUGH_MARGIN = 40  # the bases by which the input of `cnn-raw` is wider than the marker
# An epoch has about one example per species. Above SMALL_EPOCH_SIZE, the default number of epochs
# is inversely proportional to their size, down to MIN_EPOCH_FRACTION of the architecture's.
SMALL_EPOCH_SIZE, MIN_EPOCH_FRACTION = 250, 1 / 8
MIN_STEPS = 120
LARGE_EPOCH_SIZE = 1000  # from here the output layer dominates a step, and bfloat16 saves time


def fit(reference: Reference, settings: CnnSettings, context: TrainingContext) -> ModelState:
    return fit_with_threshold(_fit_network, load, reference, settings, context)


def load(state: ModelState, settings: CnnSettings) -> CnnClassifier:
    classes, device = OutputClasses.from_arrays(state.arrays), choose_device(settings.device)
    network = load_network(lambda: _build_network(classes, **state.details), state.arrays, device)
    edit_penalty = HYPERPARAMETERS[state.details["architecture"]].edit_penalty
    return CnnClassifier(network, state, settings.novelty, state.details["raw"], edit_penalty)


def _fit_network(
    reference: Reference, settings: CnnSettings, context: TrainingContext
) -> ModelState:
    device, defaults = choose_device(settings.device), HYPERPARAMETERS[settings.architecture]
    raw, width = isinstance(settings, RawCnnSettings), _get_input_width(reference, settings)
    classes = OutputClasses.from_reference(reference)
    if len(classes) > MAX_CLASSES:
        raise DataError(
            f"The reference has {len(classes):,} taxa to distinguish, and a network takes up to "
            f"{MAX_CLASSES:,}. Narrow it to the region or group, or use the method ecotag."
        )
    noise = TRAINING_NOISE[settings.noise]
    dataset = AugmentedDataset(classes, noise, defaults.variable_noise, raw, reference.primers)
    batch_size = settings.batch_size or defaults.batch_size
    schedule = _make_schedule(settings, float(dataset.sample_weights.sum()), batch_size)

    def compute_loss(rng: np.random.Generator) -> torch.Tensor:
        codes, labels = map(torch.from_numpy, dataset.sample_batch(batch_size, rng))
        return torch.nn.functional.cross_entropy(network(codes.to(device)), labels.to(device))

    inputs = [reference.checksum, repr(reference.primers), settings.get_model_settings()]
    checkpoint = get_checkpoint_path(context, "cnn-raw" if raw else "cnn", inputs)
    with configure_torch(context.threads):
        with seed_torch(context.seed, device):
            network = _build_network(classes, settings.architecture, width, raw).to(device)
        train_network(network, compute_loss, schedule, context.seed, checkpoint)
        detector_arrays = calibrate_detectors(network, classes, raw, context.seed)
    return ModelState(
        reference.taxonomy,
        classes.to_arrays() | network.to_arrays() | detector_arrays,
        {"architecture": settings.architecture, "width": width, "raw": raw},
    )


def _make_schedule(settings: CnnSettings, epoch_size: float, batch_size: int) -> Schedule:
    defaults = HYPERPARAMETERS[settings.architecture]
    scale = min(SMALL_EPOCH_SIZE / epoch_size, 1)
    epochs = settings.epochs or defaults.epochs * max(scale, MIN_EPOCH_FRACTION)
    steps = math.ceil(epochs * epoch_size / batch_size)
    return Schedule(
        steps if settings.epochs else max(steps, MIN_STEPS),
        settings.learning_rate or defaults.learning_rate,
        defaults.weight_decay * scale,  # keeps the decay between two examples of a species constant
        cpu_mixed_precision=epoch_size >= LARGE_EPOCH_SIZE,
    )


def _build_network(
    classes: OutputClasses, architecture: Architecture, width: int, raw: bool
) -> Network:
    strands = [classes.barcodes]
    if raw:
        strands.append(reverse_complement_batch(classes.barcodes))
    barcodes = np.vstack([resize_batch(strand, width) for strand in strands])
    return build_network(architecture, barcodes, width, len(classes) + 1)


def _get_input_width(reference: Reference, settings: CnnSettings) -> int:
    marker_length = get_marker_length(reference)
    if isinstance(settings, RawCnnSettings):
        return min(marker_length + READ_THROUGH_MARGIN, settings.window or MAX_BARCODE_LENGTH)
    return marker_length + INSERTION_MARGIN
