"""Projection: replaces each prototype with a segment of a barcode of its class."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fyke.classifiers.neural.classes import OutputClasses
from fyke.classifiers.neural.protopnet.network import Dimensions, PrototypeLayer
from fyke.core.arrays import Indices, unpack_keys
from fyke.sequence.batches import get_row_lengths, resize_batch

MIN_START_DISTANCE = 3  # in bases, between the prototypes of a class, if its barcodes allow it
OVERLAP_PENALTY = 2  # the range of a similarity
MAX_BATCH_WINDOWS = 2**14


@dataclass(frozen=True)
class PrototypeSources:
    """The barcode and the start position of each prototype, each of shape (prototype_count,)."""

    barcode_indices: Indices
    starts: Indices

    def extract_segments(self, classes: OutputClasses, dimensions: Dimensions) -> Tensor:
        """Return the input of `PrototypeLayer.encode_segments`."""
        barcodes = resize_batch(classes.barcodes[self.barcode_indices], dimensions.width)
        padded = np.pad(barcodes, ((0, 0), (dimensions.margin, dimensions.margin)))
        columns = self.starts[:, None] + np.arange(dimensions.span + 2 * dimensions.margin)
        return torch.from_numpy(np.take_along_axis(padded, columns, axis=1))


def sample_initial_sources(
    classes: OutputClasses, dimensions: Dimensions, rng: np.random.Generator
) -> PrototypeSources:
    """Space each class's prototypes about evenly along the marker, cycling through its barcodes."""
    count, count_per_class = dimensions.prototype_count, dimensions.prototypes
    labels, ranks = unpack_keys(np.arange(count), count_per_class)
    barcode_indices = classes.barcode_offsets[labels] + ranks % classes.barcode_counts[labels]
    relative_positions = (ranks + rng.uniform(0.2, 0.8, count)) / count_per_class
    start_counts = _get_max_starts(classes, dimensions)[barcode_indices] + 1
    window_indices = (relative_positions * start_counts // dimensions.stride).astype(np.int64)
    return PrototypeSources(barcode_indices, window_indices * dimensions.stride)


@torch.no_grad()
def find_nearest_sources(layer: PrototypeLayer, classes: OutputClasses) -> PrototypeSources:
    """Give each prototype in turn the most similar window of its class at an unused position."""
    dimensions = layer.dimensions
    prototypes = layer.normalise_prototypes().unflatten(0, (len(classes), dimensions.prototypes))
    batch_size = max(MAX_BATCH_WINDOWS // dimensions.width, 1)
    code_batches, label_batches = (
        torch.from_numpy(array).to(prototypes.device).split(batch_size)
        for array in (classes.barcodes, classes.barcode_labels)
    )
    batches = [
        prototypes[labels] @ layer.encode_windows(codes).mT
        for codes, labels in zip(code_batches, label_batches, strict=True)
    ]
    similarities = torch.cat(batches).cpu().numpy()  # by barcode, prototype of its class and window
    starts = np.arange(similarities.shape[2]) * dimensions.stride
    is_beyond_end = starts > _get_max_starts(classes, dimensions)[:, None, None]
    similarities -= np.where(is_beyond_end, np.inf, 0)
    sources = []
    for first, end in zip(*classes.get_barcode_ranges(np.arange(len(classes))), strict=True):
        class_similarities = similarities[first:end]
        for rank in range(dimensions.prototypes):
            barcode, window = divmod(int(class_similarities[:, rank].argmax()), len(starts))
            is_nearby = abs(starts - starts[window]) < MIN_START_DISTANCE
            class_similarities[..., is_nearby] -= OVERLAP_PENALTY
            sources.append((first + barcode, starts[window]))
    return PrototypeSources(*np.array(sources, np.int64).T)


@torch.no_grad()
def project_prototypes(
    layer: PrototypeLayer, sources: PrototypeSources, classes: OutputClasses
) -> None:
    """Set each prototype to the vector of its source."""
    segments = sources.extract_segments(classes, layer.dimensions).to(layer.vectors.device)
    # Only the direction matters. The norm of the random initialisation suits the learning rates.
    layer.vectors.copy_(layer.encode_segments(segments) * layer.dimensions.feature_count**0.5)


def _get_max_starts(classes: OutputClasses, dimensions: Dimensions) -> Indices:
    """Return the start of the last window that is entirely within each barcode."""
    lengths = get_row_lengths(classes.barcodes[:, : dimensions.width])
    return (lengths - dimensions.span).clip(min=0)
