"""The architectures of `cnn` and `cnn-raw`, each with its default hyperparameters."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from fyke.classifiers.neural.cnn.kmer_embedding import KmerEmbeddingBag
from fyke.classifiers.neural.network import Network, OneHotEncoding
from fyke.classifiers.neural.settings import Architecture
from fyke.core.errors import UsageError
from fyke.sequence.batches import Batch

MAX_OUTPUT_WEIGHTS = 200_000_000  # training holds four floats for each: 3.2 GB

Body = tuple[nn.Module, int]  # the layers before the output layer, and their number of features


class SelfAttention(nn.Module):
    """Maps (sequence_count, channels, width) to (sequence_count, width, channels)."""

    def __init__(self, width: int, channels: int) -> None:
        super().__init__()
        self.position_embeddings = nn.Parameter(0.1 * torch.randn(width, channels))
        self.layer = nn.TransformerEncoderLayer(
            channels, nhead=4, dim_feedforward=2 * channels, dropout=0, batch_first=True
        )

    def forward(self, features: Tensor) -> Tensor:
        attended: Tensor = self.layer(features.transpose(1, 2) + self.position_embeddings)
        return attended


def _build_kmer_body(barcodes: Batch, width: int) -> Body:
    return KmerEmbeddingBag(torch.from_numpy(barcodes), width, 128), 128


def _build_fluck_body(_: Batch, width: int) -> Body:
    """The CNN of Flück et al. (2022)."""
    layers = [OneHotEncoding(width), nn.Conv1d(4, 4, 7, padding=3), nn.LeakyReLU(), nn.Flatten()]
    for input_size in (4 * width, 128, 128):
        layers += [nn.Linear(input_size, 128), nn.LeakyReLU(), nn.Dropout(0.1)]
    return nn.Sequential(*layers), 128


def _build_waggoner_body(_: Batch, width: int) -> Body:
    """The CNN of Waggoner et al. (2025)."""
    layers = [nn.Conv1d(4, 512, 7, padding=3), nn.LeakyReLU(), nn.Dropout(0.5), nn.MaxPool1d(2)]
    return nn.Sequential(OneHotEncoding(width), *layers, nn.Flatten()), 512 * (width // 2)


def _build_fujisawa_body(_: Batch, width: int) -> Body:
    """The CNN of Fujisawa and Imai."""
    layers: list[nn.Module] = [OneHotEncoding(width)]
    for input_size, output_size in ((4, 64), (64, 128), (128, 128)):
        layers += [nn.Conv1d(input_size, output_size, 3, padding=1), nn.BatchNorm1d(output_size)]
        layers += [nn.MaxPool1d(2), nn.ReLU(), nn.Dropout(0.15)]
    layers += [nn.AdaptiveAvgPool1d(1), nn.Flatten()]
    for _layer in range(2):
        layers += [nn.Linear(128, 128), nn.ReLU(), nn.Dropout(0.25)]
    return nn.Sequential(*layers), 128


def _build_transformer_body(_: Batch, width: int) -> Body:
    """One self-attention layer, after the transformer baseline of Waggoner et al. (2025)."""
    layers = [nn.Conv1d(4, 32, 1), SelfAttention(width, 32), nn.Flatten(), nn.Dropout(0.1)]
    return nn.Sequential(OneHotEncoding(width), *layers), 32 * width


@dataclass(frozen=True)
class Hyperparameters:
    build_body: Callable[[Batch, int], Body]  # from the barcodes and the input width
    epochs: int  # for a small reference
    batch_size: int
    learning_rate: float
    weight_decay: float = 0
    variable_noise: bool = False  # see AugmentedDataset; published networks keep their own noise
    edit_penalty: float = 0  # see NetworkClassifier


HYPERPARAMETERS: dict[Architecture, Hyperparameters] = {
    "words": Hyperparameters(
        _build_kmer_body, 1200, 256, 0.004, weight_decay=1, variable_noise=True, edit_penalty=0.5
    ),
    "fluck": Hyperparameters(_build_fluck_body, 3000, 128, 0.004),
    "waggoner": Hyperparameters(_build_waggoner_body, 400, 64, 0.002),
    "fujisawa": Hyperparameters(_build_fujisawa_body, 1000, 64, 0.003),
    "transformer": Hyperparameters(_build_transformer_body, 800, 64, 0.003),
}


def build_network(
    architecture: Architecture, barcodes: Batch, width: int, output_count: int
) -> Network:
    """Return a network with random weights. `words` takes its k-mers from `barcodes`."""
    body, feature_count = HYPERPARAMETERS[architecture].build_body(barcodes, width)
    if (weight_count := feature_count * output_count) > MAX_OUTPUT_WEIGHTS:
        raise UsageError(
            f"The {architecture} network would need {weight_count:,} output weights for this "
            f"reference, and the limit is {MAX_OUTPUT_WEIGHTS:,}. Use the architecture `words`."
        )
    return Network(body, nn.Linear(feature_count, output_count), width)
