"""The body of the architecture `words`: a sum of learnt embeddings of a sequence's k-mers."""

import torch
from torch import Tensor, nn

from fyke.classifiers.neural.embedding_sums import sum_embeddings
from fyke.sequence.alphabet import IUPAC_SYMBOLS

# The offsets of the bases of each kind of k-mer. A spaced k-mer survives a substitution in a gap.
GLOBAL_PATTERNS = ((0, 1, 3, 4, 6, 7), (0, 1, 4, 6, 8, 9), (0, 1, 2, 3, 4, 5, 6, 7))
# A local k-mer has an embedding for each bin of positions. There are two binnings, half a bin
# apart, so that an indel moves few k-mers out of their bin in both.
LOCAL_PATTERN, BIN_WIDTH = (0, 1, 2, 3), 12
BIN_SHIFTS = (0, BIN_WIDTH // 2)
PATTERNS = (*GLOBAL_PATTERNS, *[LOCAL_PATTERN] * len(BIN_SHIFTS))
MAX_OFFSET = max(pattern[-1] for pattern in PATTERNS)
BARCODE_BATCH_SIZE = 1024
_INVALID_DIGIT = -(4**8)  # makes the code of any k-mer negative, without overflowing 32 bits
_DIGITS = ["ACGT".index(symbol) if symbol in "ACGT" else _INVALID_DIGIT for symbol in IUPAC_SYMBOLS]


class KmerEmbeddingBag(nn.Module):
    """Maps base codes to the sum of their k-mers' embeddings, of shape (sequence_count, channels).

    It is a convolution whose filters are lookup tables, followed by sum pooling. Of the global
    k-mers, only those of `barcodes` have an embedding, so a small reference trains quickly. K-mers
    with padding or an ambiguity code have none, so the result is independent of the batch's width.
    """

    digits: Tensor
    table_offsets: Tensor  # by pattern and position, the id of the k-mer whose code is 0
    embedding_rows: Tensor  # by k-mer id; 0 for a k-mer without an embedding

    def __init__(self, barcodes: Tensor, width: int, channels: int) -> None:
        super().__init__()
        positions = torch.arange(width)
        local_kmer_count = 4 ** len(LOCAL_PATTERN)
        bin_offsets = [torch.zeros_like(positions)] * len(GLOBAL_PATTERNS)
        bin_offsets += [(positions + shift) // BIN_WIDTH * local_kmer_count for shift in BIN_SHIFTS]
        table_sizes = [4 ** len(pattern) for pattern in GLOBAL_PATTERNS]
        table_sizes += [(width // BIN_WIDTH + 2) * local_kmer_count] * len(BIN_SHIFTS)
        first_ids = torch.tensor([1, *table_sizes]).cumsum(0)  # id 0 is any invalid k-mer
        table_offsets = torch.stack(bin_offsets) + first_ids[:-1, None]
        self.register_buffer("table_offsets", table_offsets.int(), persistent=False)
        self.register_buffer("digits", torch.tensor(_DIGITS, dtype=torch.int32), persistent=False)

        is_embedded = torch.arange(int(first_ids[-1])) >= first_ids[len(GLOBAL_PATTERNS)]
        for batch in barcodes.split(BARCODE_BATCH_SIZE):
            is_embedded[self._compute_kmer_ids(batch[:, :width])] = True
        is_embedded[0] = False
        embedding_rows = is_embedded.cumsum(0) * is_embedded
        self.register_buffer("embedding_rows", embedding_rows.int(), persistent=False)
        row_count = int(is_embedded.sum()) + 1
        self.kmer_embeddings = nn.Parameter(0.02 * torch.randn(row_count, channels))

    def forward(self, codes: Tensor) -> Tensor:
        return self._sum_rows(self._find_rows(codes).flatten(1))

    def compute_feature_maps(self, codes: Tensor) -> Tensor:
        """Return the terms of `forward` by sequence, channel and the position of k-mer centres."""
        rows_by_pattern = zip(self._find_rows(codes).unbind(1), PATTERNS, strict=True)
        centred = [rows.roll(pattern[-1] // 2, 1) for rows, pattern in rows_by_pattern]
        sums = self._sum_rows(torch.stack(centred, 2).flatten(0, 1))
        return sums.view(*codes.shape, -1).transpose(1, 2)

    def _sum_rows(self, rows: Tensor) -> Tensor:
        is_embedded = rows > 0
        indices = rows.masked_select(is_embedded)
        return sum_embeddings(self.kmer_embeddings, indices, is_embedded.sum(1))

    def _find_rows(self, codes: Tensor) -> Tensor:
        kmer_ids = self._compute_kmer_ids(codes)
        return self.embedding_rows.index_select(0, kmer_ids.flatten()).view(kmer_ids.shape)

    def _compute_kmer_ids(self, codes: Tensor) -> Tensor:
        """Return the id of the k-mer at each start, of shape (sequence_count, patterns, length)."""
        length = codes.shape[1]
        padded = nn.functional.pad(codes, (0, MAX_OFFSET)).int()
        digits = self.digits.index_select(0, padded.flatten()).view(padded.shape)
        kmer_codes = {}
        for pattern in set(PATTERNS):
            kmer_codes[pattern] = digits[:, :length].clone()
            for power, offset in enumerate(pattern[1:], 1):
                kmer_codes[pattern].add_(digits[:, offset : offset + length], alpha=4**power)
        stacked = torch.stack([kmer_codes[pattern] for pattern in PATTERNS], 1)
        return (stacked + self.table_offsets[:, :length]).mul_(stacked >= 0)
