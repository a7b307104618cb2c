"""The network that maps a sequence to the vector of its species, and the softmax over species."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from fyke.classifiers.model import Arrays
from fyke.classifiers.neural.device import seed_torch
from fyke.classifiers.neural.training import Schedule
from fyke.classifiers.phylo.embedding.tree_embedding import DIMENSION_COUNT
from fyke.classifiers.phylo.species_index import CandidateProbabilities, Floats32, Ids, SpeciesIndex
from fyke.classifiers.phylo.trainer import Trainer
from fyke.core.errors import DataError
from fyke.sequence.alphabet import IUPAC_SYMBOLS
from fyke.sequence.batches import resize_batch, to_batch

BASE_EMBEDDING_SIZE, CHANNEL_COUNT, HIDDEN_SIZE = 8, 24, 2048
BATCH_SIZE, LEARNING_RATE, WEIGHT_DECAY, MIN_STEPS = 128, 0.002, 0.01, 100
INPUT_LENGTH_QUANTILE, MAX_INPUT_LENGTH = 0.99, 1000
TEMPERATURE = 0.05
# This many of the most probable species are candidates. The others are summed by family.
MAX_SURVEYED_CANDIDATES, MAX_UNSURVEYED_CANDIDATES, MAX_FAMILY_CANDIDATES = 300, 100, 40
ARRAY_PREFIX = "encoder."


class Encoder(nn.Module):
    """Maps sequences, cut or padded to `input_length` bases, to unit vectors."""

    def __init__(self, input_length: int) -> None:
        super().__init__()
        self.input_length = input_length
        # Model files store the weights under the names of these two attributes.
        self.letters = nn.Embedding(len(IUPAC_SYMBOLS), BASE_EMBEDDING_SIZE)
        self.layers = nn.Sequential(
            nn.Conv1d(BASE_EMBEDDING_SIZE, CHANNEL_COUNT, 5, padding=2),
            nn.ReLU(),
            nn.Conv1d(CHANNEL_COUNT, CHANNEL_COUNT, 5, padding=10, dilation=5),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(CHANNEL_COUNT * input_length, HIDDEN_SIZE),
            nn.ReLU(),
            nn.Linear(HIDDEN_SIZE, DIMENSION_COUNT),
        )

    def forward(self, sequences: Sequence[str]) -> Tensor:
        codes = torch.from_numpy(resize_batch(to_batch(sequences), self.input_length))
        embedded_bases = self.letters(codes.to(self.letters.weight.device).long())
        return nn.functional.normalize(self.layers(embedded_bases.transpose(1, 2)).float())


def fit_encoder(
    name: str, index: SpeciesIndex, vectors: Floats32, epoch_count: float, trainer: Trainer
) -> Arrays:
    """Minimise the mean cosine distance between encoded barcodes and their species' `vectors`.

    Parameters
    ----------
    name
        Distinguishes the checkpoint of this encoder.
    vectors
        The tree embedding, of shape (leaf_count, DIMENSION_COUNT).
    """
    lengths = [len(barcode) for barcode in index.barcodes]
    input_length = int(np.quantile(lengths, INPUT_LENGTH_QUANTILE, method="higher"))
    if input_length > MAX_INPUT_LENGTH:
        raise DataError(
            f"The reference has records of {input_length:,} bases, and the DNA encoder accepts at "
            f"most {MAX_INPUT_LENGTH:,}. Specify the primers, so that the records are trimmed."
        )
    entries = index.dereplicated
    entry_leaves = np.searchsorted(index.taxa, entries.taxon_ids)
    pairs = np.column_stack([entries.barcode_indices, entry_leaves])[index.is_species[entry_leaves]]
    batch_size = min(BATCH_SIZE, len(pairs))
    with seed_torch(trainer.seed, trainer.device):
        encoder = Encoder(input_length).to(trainer.device)

    def compute_loss(rng: np.random.Generator) -> Tensor:
        barcode_ids, leaves = rng.choice(pairs, batch_size, replace=False).T
        encoded: Tensor = encoder([index.barcodes[barcode_id] for barcode_id in barcode_ids])
        return 1 - (encoded * trainer.to_tensor(vectors[leaves])).sum(1).mean()

    step_count = max(int(epoch_count * len(pairs) / batch_size), MIN_STEPS)
    schedule = Schedule(step_count, LEARNING_RATE, WEIGHT_DECAY)
    weights = trainer.fit_network(name, encoder, compute_loss, schedule)
    return {ARRAY_PREFIX + key: array for key, array in weights.items()}


class SpeciesPredictor:
    """Computes softmax(cos(encoded query, species vector) / TEMPERATURE) over all species."""

    def __init__(self, index: SpeciesIndex, arrays: Arrays, device: torch.device) -> None:
        with torch.device("meta"):
            encoder = Encoder(arrays[f"{ARRAY_PREFIX}layers.5.weight"].shape[1] // CHANNEL_COUNT)
        weights = {
            key: torch.from_numpy(arrays[ARRAY_PREFIX + key]) for key in encoder.state_dict()
        }
        encoder.load_state_dict(weights, assign=True)
        self.encoder = encoder.to(device).requires_grad_(False)
        surveyed = np.flatnonzero(index.site_counts)
        unsurveyed = np.flatnonzero(index.is_species & (index.site_counts == 0))
        leaves = np.concatenate([surveyed, unsurveyed])
        self.surveyed_taxa, self.unsurveyed_taxa = index.taxa[surveyed], index.taxa[unsurveyed]
        self.vectors = torch.from_numpy(arrays["vectors"][leaves])
        self.families, self.family_ids = np.unique(index.groups[1, leaves], return_inverse=True)

    def predict_candidates(self, sequences: Sequence[str]) -> CandidateProbabilities:
        blocks = []

        def extract_top(probabilities: Tensor, taxa: Ids, count: int) -> Tensor:
            """Append the `count` most probable columns to `blocks`, and return the remainder."""
            top = probabilities.topk(min(count, len(taxa)))
            blocks.append((taxa[top.indices.numpy()], top.values.double().numpy()))
            return probabilities.scatter(1, top.indices, 0)

        cosines = self.encoder(sequences).cpu() @ self.vectors.T
        probabilities = (cosines / TEMPERATURE).softmax(1)
        surveyed, unsurveyed = probabilities.tensor_split([len(self.surveyed_taxa)], dim=1)
        remainder = torch.hstack([
            extract_top(surveyed, self.surveyed_taxa, MAX_SURVEYED_CANDIDATES),
            extract_top(unsurveyed, self.unsurveyed_taxa, MAX_UNSURVEYED_CANDIDATES),
        ])  # fmt: skip
        family_sums = torch.zeros(len(sequences), len(self.families))
        family_sums.index_add_(1, torch.from_numpy(self.family_ids), remainder)
        extract_top(family_sums, self.families, MAX_FAMILY_CANDIDATES)
        return CandidateProbabilities(*map(np.hstack, zip(*blocks, strict=True)))
