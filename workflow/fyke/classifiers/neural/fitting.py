"""The steps of fitting that `cnn`, `cnn-raw` and `protopnet` share."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fyke.classifiers.model import Classifier, ModelState, TrainingContext
from fyke.classifiers.neural.classes import MAX_BARCODE_LENGTH
from fyke.classifiers.neural.settings import NetworkSettings
from fyke.classifiers.neural.training import clear_checkpoints
from fyke.classifiers.threshold_curve import ThresholdCurve
from fyke.core.errors import DataError
from fyke.reference.barcodes import Reference
from fyke.reference.splits import split_reference

LENGTH_QUANTILE = 0.99  # a few outliers must not set the input width
INSERTION_MARGIN = 8  # the bases by which the input is wider than the marker


def fit_with_threshold[Settings: NetworkSettings](
    fit: Callable[[Reference, Settings, TrainingContext], ModelState],
    load: Callable[[ModelState, Settings], Classifier],
    reference: Reference,
    settings: Settings,
    context: TrainingContext,
) -> ModelState:
    """Call `fit` on the whole reference, and delete the checkpoints.

    With `settings.fit_threshold`, a first network is trained with barcodes held out. The threshold
    with the best F-beta score on those barcodes is stored in the model.
    """
    threshold = None
    if settings.fit_threshold:
        training, held_out = split_reference(reference, np.random.default_rng(context.seed))
        classifier = load(fit(training, settings, context), settings)
        statistics = classifier.predict_proba(held_out.sequences, context.threads).query_statistics
        true_species = reference.taxonomy.get_ancestors_at_rank("species")[held_out.taxa]
        threshold = ThresholdCurve.from_outcomes(
            statistics["best_probability"],
            statistics["best_species"] == true_species,
            settings.beta,
        ).best_threshold
    state = replace(fit(reference, settings, context), threshold=threshold)
    clear_checkpoints(context)
    return state


def get_marker_length(reference: Reference) -> int:
    """Return the `LENGTH_QUANTILE` of the record lengths, or raise a `DataError` if too long."""
    lengths = [len(sequence) for sequence in reference.sequences]
    length = int(np.quantile(lengths, LENGTH_QUANTILE, method="higher"))
    if length > MAX_BARCODE_LENGTH:
        raise DataError(
            f"The reference has records of {length:,} bases, and a network takes barcodes of up to "
            f"{MAX_BARCODE_LENGTH:,}. Give the primers, so that the records are cut to the marker."
        )
    return length
