"""ProtoPNet (Chen et al. 2019) for DNA, with the skip connection of Waggoner et al. (2025)."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from fyke.classifiers.neural.network import Network, OneHotEncoding
from fyke.classifiers.neural.protopnet.best_matches import find_best_matches

KERNEL_SIZE, POOL_SIZE, BASE_CHANNELS = 7, 2, 4
OWN_WEIGHT, OTHER_WEIGHT = 1, -0.5  # the initial weights of a class's own and other prototypes
BACKGROUND_SIMILARITY = 0.7  # about the highest similarity of a prototype to random DNA
MAX_BATCH_WINDOWS, MAX_BATCH_PRODUCTS = 2**13, 2**23
EPSILON = 1e-12


@dataclass(frozen=True)
class Dimensions:
    """The size of a network. The field names are keys of a model's manifest.

    `classes` is the number of classes, and `width` the number of input bases. The other fields are
    those of `ProtopnetSettings`.
    """

    classes: int
    width: int
    prototypes: int
    prototype_length: int
    latent_weight: float
    channels: int
    depth: int
    stride: int

    @property
    def span(self) -> int:
        """The number of bases of a prototype."""
        return POOL_SIZE * self.prototype_length

    @property
    def margin(self) -> int:
        """The number of bases on each side of a window that its latent features depend on."""
        return self.depth * (KERNEL_SIZE // 2)

    @property
    def prototype_count(self) -> int:
        """The number of prototypes of all classes."""
        return self.classes * self.prototypes

    @property
    def feature_count(self) -> int:
        return self.prototype_length * (self.channels + POOL_SIZE * BASE_CHANNELS)


class Backbone(nn.Module):
    """Maps one-hot bases to latent features of shape (sequence_count, length - 1, channels).

    Each position is max-pooled with the next one. The features of padding are 0.
    """

    def __init__(self, dimensions: Dimensions) -> None:
        super().__init__()
        input_sizes = [BASE_CHANNELS] + [dimensions.channels] * (dimensions.depth - 1)
        self.layers = nn.ModuleList(
            nn.Conv1d(size, dimensions.channels, KERNEL_SIZE, padding="same")
            for size in input_sizes
        )

    def forward(self, bases: Tensor) -> Tensor:
        mask, latent = bases.sum(1, keepdim=True), bases
        for layer in self.layers:
            latent = functional.leaky_relu(layer(latent)) * mask
        return functional.max_pool1d(latent, POOL_SIZE, 1).transpose(1, 2).float().contiguous()


class PrototypeLayer(nn.Module):
    """Maps base codes to each prototype's highest similarity: (sequence_count, prototype_count).

    A window or a prototype is one vector: its latent features scaled to the norm
    sqrt(latent_weight), followed by its one-hot bases scaled to sqrt(1 - latent_weight). A dot
    product is then the weighted mean of the two cosine similarities. Prototype i belongs to class
    `i // dimensions.prototypes`.
    """

    def __init__(self, dimensions: Dimensions) -> None:
        super().__init__()
        self.dimensions, self.backbone = dimensions, Backbone(dimensions)
        self.one_hot = OneHotEncoding(dimensions.width)
        self.vectors = nn.Parameter(
            torch.randn(dimensions.prototype_count, dimensions.feature_count)
        )
        self._norms = dimensions.latent_weight**0.5, (1 - dimensions.latent_weight) ** 0.5

    def forward(self, codes: Tensor) -> Tensor:
        return self.match_prototypes(codes, self.normalise_prototypes())[0]

    def match_prototypes(self, codes: Tensor, prototypes: Tensor) -> tuple[Tensor, Tensor]:
        """Return the similarity and the start of the best window, by sequence and prototype."""
        max_windows = min(MAX_BATCH_WINDOWS, MAX_BATCH_PRODUCTS // len(prototypes))
        batches = [
            find_best_matches(self.encode_windows(batch), prototypes, self.training)
            for batch in codes.split(max(max_windows // self.dimensions.width, 1))
        ]
        similarities, window_indices = map(torch.cat, zip(*batches, strict=True))
        return similarities, window_indices * self.dimensions.stride

    def normalise_prototypes(self) -> Tensor:
        """Return the scaled prototype vectors, of shape (prototype_count, feature_count)."""
        latent_size = self.dimensions.prototype_length * self.dimensions.channels
        parts = zip(self.vectors.tensor_split([latent_size], 1), self._norms, strict=True)
        return torch.cat([functional.normalize(part) * norm for part, norm in parts], 1)

    def encode_windows(self, codes: Tensor) -> Tensor:
        """Return every window's vector, of shape (sequence_count, window_count, feature_count)."""
        width, span = self.dimensions.width, self.dimensions.span
        starts = slice(0, width - span + 1, self.dimensions.stride)
        return self._encode(self.one_hot(codes[:, :width]), starts)

    def encode_segments(self, segments: Tensor) -> Tensor:
        """Return the vector of the central window of each row of `span + 2 * margin` base codes."""
        bases, margin = self.one_hot.base_fractions[segments.int()].mT, self.dimensions.margin
        return self._encode(bases, slice(margin, margin + 1))[:, 0]

    def _encode(self, bases: Tensor, starts: slice) -> Tensor:
        base_pairs = torch.cat([bases[..., :-1], bases[..., 1:]], 1).transpose(1, 2).contiguous()
        # Slice i selects the i-th pooled position of every window.
        positions = [
            slice(starts.start + offset, starts.stop + offset, starts.step)
            for offset in range(0, self.dimensions.span, POOL_SIZE)
        ]
        parts = []
        for features, norm in zip((self.backbone(bases), base_pairs), self._norms, strict=True):
            squares = features.square().sum(2, keepdim=True)
            window_squares = sum(squares[:, position] for position in positions)
            scales = norm * (window_squares + torch.tensor(EPSILON)).rsqrt()
            parts += [features[:, position] * scales for position in positions]
        return torch.cat(parts, 2)


class LastLayer(nn.Module):
    """Maps similarities to logits: weighted sums, multiplied by `exp(log_gain)`.

    Only the background class has a bias. Its parameter `background` is the similarity at which a
    class's own prototypes equal that bias, under the initial weights.
    """

    is_own: Tensor  # by class and prototype

    def __init__(self, dimensions: Dimensions) -> None:
        super().__init__()
        prototype_labels = torch.arange(dimensions.prototype_count) // dimensions.prototypes
        is_own = prototype_labels == torch.arange(dimensions.classes + 1)[:, None]
        self.register_buffer("is_own", is_own, persistent=False)
        self.weight = nn.Parameter(torch.where(is_own, OWN_WEIGHT, OTHER_WEIGHT))
        self.log_gain = nn.Parameter(torch.zeros(()))
        self.background = nn.Parameter(torch.tensor(BACKGROUND_SIMILARITY))
        self._bias_scale = dimensions.prototypes * (OWN_WEIGHT - OTHER_WEIGHT)

    def forward(self, similarities: Tensor, weight: Tensor | None = None) -> Tensor:
        """Compute the logits, with `weight` instead of `self.weight` if it is given."""
        weight = self.weight if weight is None else weight
        bias = functional.pad(self._bias_scale * self.background[None], (len(weight) - 1, 0))
        # Logits are small differences between long sums, which bfloat16 cannot represent.
        with torch.autocast(similarities.device.type, enabled=False):
            return functional.linear(similarities, weight, bias) * self.log_gain.exp()


class ProtoPNet(Network):
    body: PrototypeLayer
    head: LastLayer

    def __init__(self, dimensions: Dimensions) -> None:
        super().__init__(PrototypeLayer(dimensions), LastLayer(dimensions), dimensions.width)
        self.dimensions = dimensions
