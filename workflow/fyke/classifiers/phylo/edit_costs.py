"""The edit costs between a batch of queries and every barcode.

This is Myers' (1999) bit-vector algorithm with one barcode in each SIMD lane. RapidFuzz vectorises
only sequences of up to 64 bases; `benchmarks/phylo_edit_costs.py` compares the two.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fyke.core.arrays import Floats, Indices
from fyke.core.compiled import kernel
from fyke.core.machine_words import count_set_bits
from fyke.sequence.alphabet import IUPAC_SYMBOLS
from fyke.sequence.distance import get_lengths
from fyke.sequence.identity import compute_barcode_identities
from fyke.sequence.kmers import concatenate_codes
from fyke.sequence.myers import advance_myers_column
from fyke.sequence.orientation import orient_sequences

LANE_COUNT, WORD_BITS = 128, 64
# Two translations of the base codes: none, and to purine (R) or pyrimidine (Y).
IDENTITY_CODES = np.arange(len(IUPAC_SYMBOLS), dtype=np.uint8)
RY_CODES = concatenate_codes([IUPAC_SYMBOLS.translate(str.maketrans("ACGT", "RYRY"))])[0]
ZERO, ONE, TOP_BIT, ALL_BITS = np.uint64(0), np.uint64(1), np.uint64(WORD_BITS - 1), ~np.uint64(0)

CodesAndOffsets = tuple[NDArray[np.uint8], Indices]
Words = NDArray[np.uint64]


class AlignedQueries(NamedTuple):
    sequences: list[str]  # on the strand of the barcodes
    is_reversed: NDArray[np.bool_]  # whether that is the reverse complement of the input
    edit_costs: NDArray[np.uint16]  # of shape (query_count, barcode_count)
    identities: Floats  # to the barcode of lowest cost


class BarcodeAligner:
    def __init__(self, barcodes: Sequence[str]) -> None:
        self.barcodes = np.array(barcodes, object)
        # Barcodes of similar length share a group of lanes, which then has little padding.
        self.length_order = np.argsort(get_lengths(barcodes), kind="stable")
        self.sorted_codes = concatenate_codes(self.barcodes[self.length_order].tolist())
        self.word_count = len(barcodes[self.length_order[-1]]) // WORD_BITS + 1

    def align_queries(self, sequences: Sequence[str]) -> AlignedQueries:
        """Orient each of `sequences`, and compare it with every barcode."""

        def search_barcodes(queries: list[str]) -> tuple[NDArray[np.uint16], Floats]:
            edit_costs = self.compute_edit_costs(queries)
            nearest = self.barcodes[edit_costs.argmin(axis=1)]
            return edit_costs, compute_barcode_identities(np.array(queries, object), nearest)

        oriented = orient_sequences(sequences, search_barcodes, lambda result: result[1])
        columns = (np.concatenate(parts) for parts in zip(*oriented.results, strict=True))
        edit_costs, identities = (column[oriented.rows] for column in columns)
        return AlignedQueries(oriented.sequences, oriented.is_reversed, edit_costs, identities)

    def compute_edit_costs(self, sequences: Sequence[str]) -> NDArray[np.uint16]:
        """Return the costs, of shape (query_count, barcode_count).

        A cost is the Levenshtein distance plus that of the RY-coded sequences, so a transition
        costs 1 and a transversion or indel 2. Transitions saturate between families, so this
        places a distant query better than the plain distance does.
        """
        distinct, inverse = np.unique(np.array(sequences, object), return_inverse=True)
        queries = concatenate_codes(distinct.tolist())
        costs = np.zeros((len(distinct), len(self.barcodes)), np.uint16)
        match_masks = np.empty((self.word_count, len(IUPAC_SYMBOLS), LANE_COUNT), np.uint64)
        deltas = np.empty((self.word_count + 1, 2 * LANE_COUNT), np.uint64)
        barcodes, columns = self.sorted_codes, self.length_order
        for translation in (IDENTITY_CODES, RY_CODES):
            _add_edit_distances(queries, barcodes, columns, translation, match_masks, deltas, costs)
        return costs[inverse]


@kernel
def _add_edit_distances(
    queries: CodesAndOffsets,
    barcodes: CodesAndOffsets,
    cost_columns: Indices,
    translation: NDArray[np.uint8],
    match_masks: Words,
    deltas: Words,
    costs: NDArray[np.uint16],
) -> None:
    """Add the Levenshtein distances of the translated sequences to `costs`.

    Parameters
    ----------
    barcodes, cost_columns
        The barcodes, sorted by length, and the column of each in `costs`.
    match_masks
        A buffer for the positions of each base code, by word, code and lane.
    deltas
        A buffer with a row per word: the positive vertical deltas of all lanes, then the negative
        ones. Its last row carries the horizontal deltas from one word to the next.
    """
    (query_codes, query_offsets), (barcode_codes, barcode_offsets) = queries, barcodes
    carries = deltas[-1]
    for first_barcode in range(0, len(cost_columns), LANE_COUNT):
        offsets = barcode_offsets[first_barcode : first_barcode + LANE_COUNT + 1]
        word_count = (offsets[-1] - offsets[-2] + WORD_BITS - 1) // WORD_BITS
        match_masks[:word_count] = 0
        for lane in range(len(offsets) - 1):
            for position, code in enumerate(barcode_codes[offsets[lane] : offsets[lane + 1]]):
                bit = ONE << np.uint64(position % WORD_BITS)
                match_masks[position // WORD_BITS, translation[code], lane] |= bit
        for query in range(len(costs)):
            deltas[:word_count, :LANE_COUNT], deltas[:word_count, LANE_COUNT:] = ALL_BITS, 0
            for query_code in query_codes[query_offsets[query] : query_offsets[query + 1]]:
                code = translation[query_code]
                _advance_lanes(match_masks[0, code], deltas[0], carries, False, word_count > 1)
                for word in range(1, word_count):
                    _advance_lanes(match_masks[word, code], deltas[word], carries, True, True)
            # The distance is the top cell of the last column plus that column's vertical deltas.
            for lane in range(len(offsets) - 1):
                distance = query_offsets[query + 1] - query_offsets[query]
                length = offsets[lane + 1] - offsets[lane]
                for word in range((length + WORD_BITS - 1) // WORD_BITS):
                    row_mask = ALL_BITS >> np.uint64(max(WORD_BITS * (word + 1) - length, 0))
                    distance += np.int64(count_set_bits(deltas[word, lane] & row_mask))
                    distance -= np.int64(count_set_bits(deltas[word, LANE_COUNT + lane] & row_mask))
                costs[query, cost_columns[first_barcode + lane]] += distance


@kernel
def _advance_lanes(
    matches: Words, deltas: Words, carries: Words, reads_carries: bool, writes_carries: bool
) -> None:
    """Advance one word of every lane by one base of the query."""
    for lane in range(LANE_COUNT):
        negative = LANE_COUNT + lane
        carry_positive, carry_negative = ONE, ZERO
        if reads_carries:
            carry_positive, carry_negative = carries[lane], carries[negative]
        deltas[lane], deltas[negative], horizontal_positive, horizontal_negative = (
            advance_myers_column(
                deltas[lane], deltas[negative], matches[lane], carry_positive, carry_negative
            )
        )
        if writes_carries:
            carries[lane] = horizontal_positive >> TOP_BIT
            carries[negative] = horizontal_negative >> TOP_BIT
