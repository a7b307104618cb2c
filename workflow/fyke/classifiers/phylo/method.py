"""The entry points of `phylo`, which implement `auxiliary.ZeroShotModule`."""

import hashlib
from collections.abc import Sequence

import numpy as np

from fyke.classifiers.auxiliary import AuxiliaryData, SpeciesEmbedding
from fyke.classifiers.model import Arrays, Classifier, ModelState, TrainingContext
from fyke.classifiers.name_matches import encode_name_matches, match_names
from fyke.classifiers.phylo.alignment.model import AlignmentModel
from fyke.classifiers.phylo.classifier import CommunityPhyloClassifier, PhyloClassifier
from fyke.classifiers.phylo.embedding.calibration import Calibrator
from fyke.classifiers.phylo.embedding.model import EmbeddingModel
from fyke.classifiers.phylo.index_builder import build_species_index
from fyke.classifiers.phylo.settings import PhyloSettings
from fyke.classifiers.phylo.species_index import SpeciesIndex
from fyke.reference.barcodes import Reference


def fit(reference: Reference, settings: PhyloSettings, context: TrainingContext) -> ModelState:
    return fit_with_data(reference, AuxiliaryData.read(context.auxiliary_inputs), settings, context)


def load(state: ModelState, settings: PhyloSettings) -> Classifier:
    index = SpeciesIndex.from_arrays(state.taxonomy, state.arrays)
    classifier_type = CommunityPhyloClassifier if index.sites else PhyloClassifier
    if state.details["model"] == "alignment":
        return classifier_type(index, AlignmentModel(index, state.arrays))
    model = EmbeddingModel(index, state.arrays, settings.device)
    return classifier_type(index, model, Calibrator(index, state.arrays))


def fit_with_data(
    reference: Reference,
    data: AuxiliaryData,
    settings: PhyloSettings,
    context: TrainingContext,
    parts: Sequence[str] = (),
    trained_arrays: Arrays | None = None,
) -> ModelState:
    """Train a model. `parts` and `trained_arrays` are passed to `fit_weights`."""
    index = build_species_index(reference, data)
    arrays = index.to_arrays() | fit_weights(index, settings, context, parts, trained_arrays)
    arrays |= encode_name_matches(match_names(reference, data))
    return ModelState(index.taxonomy, arrays, {"model": settings.model})


def embed_species(
    reference: Reference, data: AuxiliaryData, settings: PhyloSettings, context: TrainingContext
) -> SpeciesEmbedding:
    """Train only the tree embedding, whichever model `settings` selects."""
    index = build_species_index(reference, data)
    settings = settings.model_copy(update={"model": "embedding"})
    vectors = fit_weights(index, settings, context, ["embedding"])["vectors"]
    names, leaves = np.array(index.taxonomy.names), np.flatnonzero(index.is_species)
    species, orders = names[index.taxa[leaves]], names[index.groups[-1, leaves]]
    return SpeciesEmbedding(species, orders, index.is_barcoded[leaves], vectors[leaves])


def fit_weights(
    index: SpeciesIndex,
    settings: PhyloSettings,
    context: TrainingContext,
    parts: Sequence[str] = (),
    trained_arrays: Arrays | None = None,
) -> Arrays:
    """Train the networks of `settings.model` on `settings.device`, and return their weights.

    Parameters
    ----------
    parts, trained_arrays
        For the embedding model: the keys of `PART_TRAINERS` to run (all if empty), and the result
        of the parts before them.
    """
    # These import PyTorch, which the default model needs only for training.
    from fyke.classifiers.neural.device import choose_device, configure_torch
    from fyke.classifiers.neural.training import clear_checkpoints, get_checkpoint_path
    from fyke.classifiers.phylo.alignment.training import fit_alignment_model
    from fyke.classifiers.phylo.embedding.training import PART_TRAINERS
    from fyke.classifiers.phylo.trainer import Trainer

    digest = hashlib.sha256(b"".join(array.tobytes() for array in index.to_arrays().values()))
    inputs = [digest.hexdigest(), index.taxonomy.to_json(), settings.get_model_settings()]
    checkpoint = get_checkpoint_path(context, "phylo", inputs)
    device = choose_device(settings.device)
    trainer = Trainer(settings, context.seed, context.threads, device, checkpoint)
    if settings.model == "alignment":
        with configure_torch(1):  # the rankers are too small to gain from more threads
            weights = fit_alignment_model(index, trainer)
    else:
        weights = trained_arrays or {}
        with configure_torch(context.threads):
            for part in parts or PART_TRAINERS:
                weights = PART_TRAINERS[part](index, trainer, weights)
    clear_checkpoints(context)
    return weights
