"""Fits and loads `protopnet`."""

import json
from dataclasses import asdict, fields

import numpy as np

from fyke.classifiers.model import ModelState, TrainingContext
from fyke.classifiers.neural.classes import MAX_BARCODE_LENGTH, OutputClasses
from fyke.classifiers.neural.device import choose_device, configure_torch, seed_torch
from fyke.classifiers.neural.fitting import INSERTION_MARGIN, fit_with_threshold, get_marker_length
from fyke.classifiers.neural.network import load_network
from fyke.classifiers.neural.novelty.calibration import calibrate_detectors
from fyke.classifiers.neural.protopnet.explanation import ProtopnetClassifier
from fyke.classifiers.neural.protopnet.last_layer import fit_log_gain
from fyke.classifiers.neural.protopnet.network import POOL_SIZE, Dimensions, ProtoPNet
from fyke.classifiers.neural.protopnet.phases import PhaseTrainer
from fyke.classifiers.neural.protopnet.projection import PrototypeSources
from fyke.classifiers.neural.protopnet.settings import ProtopnetSettings
from fyke.core.errors import DataError
from fyke.reference.barcodes import Reference
from fyke.reference.splits import group_barcodes_by_species, split_reference

MAX_WEIGHTS = 25_500_000  # 1,500 taxa at the default settings
MIN_CALIBRATION_SPECIES = 10  # with more than one barcode; with fewer, the gain is not calibrated
CALIBRATION_EFFORT = 0.25


def fit(reference: Reference, settings: ProtopnetSettings, context: TrainingContext) -> ModelState:
    _get_dimensions(reference, settings)  # raises before a network is trained on a subset
    return fit_with_threshold(_fit_network, load, reference, settings, context)


def load(state: ModelState, settings: ProtopnetSettings) -> ProtopnetClassifier:
    arrays, device = state.arrays, choose_device(settings.device)
    network = load_network(lambda: ProtoPNet(Dimensions(**state.details)), arrays, device)
    return ProtopnetClassifier(network, state, settings.novelty)


def _get_dimensions(reference: Reference, settings: ProtopnetSettings) -> Dimensions:
    """Raise a `DataError` if the network is too large, or its prototypes exceed the barcodes."""
    marker_length = get_marker_length(reference)
    class_count = len(OutputClasses.from_reference(reference))
    values = settings.model_dump(include={field.name for field in fields(Dimensions)})
    dimensions = Dimensions(class_count, marker_length + INSERTION_MARGIN, **values)
    if dimensions.span > marker_length:
        raise DataError(
            f"The barcodes have up to {marker_length} bases, and a prototype would have "
            f"{dimensions.span}. Set prototype_length to {marker_length // POOL_SIZE} or less."
        )
    weight_count = dimensions.prototype_count * (class_count + dimensions.feature_count)
    if weight_count > MAX_WEIGHTS:
        raise DataError(
            f"For {class_count:,} taxa protopnet would need {weight_count:,} weights, and its "
            f"limit is {MAX_WEIGHTS:,} (1,500 taxa by default). Narrow the reference to the region "
            "or group, set fewer prototypes, or use the method posterior or cnn."
        )
    return dimensions


def _fit_network(
    reference: Reference, settings: ProtopnetSettings, context: TrainingContext
) -> ModelState:
    with configure_torch(context.threads):
        log_gain = _estimate_log_gain(reference, settings, context)
        network, classes, sources = _train_network(reference, settings, context)
        network.head.log_gain.data += log_gain
        detector_arrays = calibrate_detectors(network, classes, False, context.seed)
    record_ids = json.dumps(_find_record_ids(classes, reference)).encode()
    arrays = classes.to_arrays() | network.to_arrays() | detector_arrays
    arrays["sources.barcodes"], arrays["sources.starts"] = sources.barcode_indices, sources.starts
    arrays["records"] = np.frombuffer(record_ids, np.uint8)
    return ModelState(reference.taxonomy, arrays, asdict(network.dimensions))


def _estimate_log_gain(
    reference: Reference, settings: ProtopnetSettings, context: TrainingContext
) -> float:
    """Fit the gain of a network that is trained briefly, with barcodes held out."""
    species_count = sum(len(barcodes) > 1 for barcodes in group_barcodes_by_species(reference))
    if species_count < MIN_CALIBRATION_SPECIES:
        return 0
    training, held_out = split_reference(reference, np.random.default_rng(context.seed))
    brief_settings = settings.model_copy(update={"effort": settings.effort * CALIBRATION_EFFORT})
    network, classes, _ = _train_network(training, brief_settings, context)
    return fit_log_gain(network, classes, held_out)


def _train_network(
    reference: Reference, settings: ProtopnetSettings, context: TrainingContext
) -> tuple[ProtoPNet, OutputClasses, PrototypeSources]:
    device, classes = choose_device(settings.device), OutputClasses.from_reference(reference)
    with seed_torch(context.seed, device):
        network = ProtoPNet(_get_dimensions(reference, settings)).to(device)
    trainer = PhaseTrainer(network, classes, settings, context)
    return network, classes, trainer.run_phases(reference.checksum)


def _find_record_ids(classes: OutputClasses, reference: Reference) -> list[str]:
    """Return, for each barcode, the lowest id of its records that have its class's first taxon."""
    records = zip(reference.ids, reference.sequences, reference.taxa.tolist(), strict=True)
    lowest_ids = {
        (sequence[:MAX_BARCODE_LENGTH], node): record_id
        for record_id, sequence, node in sorted(records, reverse=True)
    }
    first_taxa = classes.taxon_ids[classes.taxon_offsets[classes.barcode_labels]].tolist()
    return [lowest_ids[key] for key in zip(classes.sequences, first_taxa, strict=True)]
