"""What the networks that classify barcodes share: their structure, input and stored weights."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn

from fyke.classifiers.model import Arrays
from fyke.classifiers.neural.device import configure_torch, seed_torch
from fyke.sequence.batches import BASE_FRACTIONS, Batch

BASES_PER_BATCH = 65_536  # in prediction
# The parameters whose name in a model file differs from their attribute.
STORED_PARAMETER_NAMES = {"kmer_embeddings": "responses", "position_embeddings": "places"}


class Network(nn.Module):
    """Maps base codes (sequence_count, length) to logits (sequence_count, class_count + 1).

    The last logit is that of the background class: DNA that is not a barcode.

    Parameters
    ----------
    body
        Maps the first `width` base codes of each sequence to a feature vector.
    head
        Maps feature vectors to logits.
    """

    def __init__(self, body: nn.Module, head: nn.Module, width: int) -> None:
        super().__init__()
        self.body, self.head, self.width = body, head, width
        self.batch_size = max(BASES_PER_BATCH // width, 1)

    def forward(self, codes: Tensor) -> Tensor:
        logits: Tensor = self.head(self.body(codes[:, : self.width]))
        return logits

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def iterate_batches(self, sequences: Batch) -> Iterator[Tensor]:
        """Yield `batch_size` sequences at a time, truncated to `width`, on the network's device."""
        for codes in torch.from_numpy(sequences[:, : self.width]).split(self.batch_size):
            yield codes.to(self.device)

    def to_arrays(self) -> Arrays:
        weights = self.state_dict()
        return {_get_stored_name(name): tensor.cpu().numpy() for name, tensor in weights.items()}


class OneHotEncoding(nn.Module):
    """Maps base codes to the probabilities of A, C, G and T: (sequence_count, 4, width)."""

    base_fractions: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width
        self.register_buffer("base_fractions", torch.tensor(BASE_FRACTIONS), persistent=False)

    def forward(self, codes: Tensor) -> Tensor:
        padded = nn.functional.pad(codes, (0, self.width - codes.shape[1]))
        return self.base_fractions[padded.int()].transpose(1, 2)


def load_network[T: Network](build: Callable[[], T], arrays: Arrays, device: torch.device) -> T:
    """Call `build`, and give the network the weights of `Network.to_arrays`, for prediction."""
    with seed_torch(0, torch.device("cpu")), configure_torch(1):
        network = build()
        names = network.state_dict()
        network.load_state_dict(
            {name: torch.from_numpy(arrays[_get_stored_name(name)]) for name in names}
        )
    return network.to(device).eval().requires_grad_(False)


def _get_stored_name(name: str) -> str:
    parts = (STORED_PARAMETER_NAMES.get(part, part) for part in name.split("."))
    return ".".join(["network", *parts])
