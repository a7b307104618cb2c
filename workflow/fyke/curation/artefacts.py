"""Finds PCR artefacts: error variants and chimeras of more abundant sequences in their sample.

A cell is a nonzero entry of the matrix of samples by sequences, indexed in storage order.
"""

import numpy as np
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist
from scipy.sparse import coo_array

from fyke.core.arrays import Indices, Mask, find_run_starts
from fyke.curation.statistics import is_poisson_excess
from fyke.sequence.chimeras import (
    CANDIDATE_BATCH_SIZE,
    MAX_CHIMERA_RATIO,
    MAX_PARENTS,
    Strings,
    find_chimera_parent_reads,
)
from fyke.sequence.distance import get_lengths

# The maximum ratio of an error's reads to its parent's, by edit distance (UNOISE; Edgar 2016).
MAX_ERROR_RATIOS = np.array([0, 1 / 8, 1 / 32, 1 / 128, 0])
MAX_EDITS = 3
HOTSPOT_FACTOR = 10  # the rate of the most frequent error, over the mean error rate
NONE = -1  # a missing index or id


def find_artefacts(
    counts: coo_array, is_tested: Mask, sequences: Strings, barcode_ids: Indices, error_reads: int
) -> tuple[Indices, Mask]:
    """Test cells for being error variants or chimeras.

    A sequence is validated if it equals a reference barcode, or has no parent in some sample. A
    validated sequence is an artefact only where the run's error rate explains its reads.

    Parameters
    ----------
    counts
        Read counts, of shape (sample_count, sequence_count).
    is_tested
        By cell, whether to test it.
    sequences, barcode_ids
        By sequence. Barcodes with the same assignment have the same id; other sequences have NONE.
    error_reads
        The reads that denoising removed as errors.

    Returns
    -------
    parents
        By cell, the cell of which it is an error variant, or NONE.
    is_chimera
        By cell.
    """
    columns, reads = counts.col, counts.data
    parents, edits, chimera_parent_reads = _find_parent_sequences(
        counts, np.flatnonzero(is_tested), sequences, barcode_ids
    )
    is_error = parents != NONE
    is_parentless = is_tested & ~is_error & (chimera_parent_reads == 0)
    is_validated = np.bincount(columns[is_parentless], minlength=len(sequences))[columns] > 0
    own_ids, parent_ids = barcode_ids[columns], barcode_ids[columns[parents]]
    is_validated |= (own_ids != NONE) & ~(is_error & (own_ids == parent_ids))
    base_count = float(reads @ get_lengths(sequences)[columns]) or 1
    rate = HOTSPOT_FACTOR * (error_reads + reads[is_error & ~is_validated].sum()) / base_count
    parents[is_validated & is_poisson_excess(reads, reads[parents] * rate**edits)] = NONE
    is_genuine = is_validated & is_poisson_excess(reads, chimera_parent_reads * rate)
    return parents, (chimera_parent_reads > 0) & (parents == NONE) & ~is_genuine


def _find_parent_sequences(
    counts: coo_array, cells: Indices, sequences: Strings, barcode_ids: Indices
) -> tuple[Indices, Indices, Indices]:
    """Return, by cell: its error parent, their edit distance, and its rarer chimera parent's reads.

    A sample's cells are processed by descending abundance, and an error never becomes a parent.
    """
    columns, reads = counts.col, counts.data
    error_parents = np.full(len(reads), NONE)
    edits, chimera_parent_reads = np.zeros((2, len(reads)), np.int64)

    def select(chosen: Indices) -> tuple[Strings, Indices]:
        return sequences[columns[chosen]], reads[chosen]

    cells = cells[np.lexsort((-reads[cells], counts.row[cells]))]
    for pending in np.split(cells, find_run_starts(counts.row[cells])[1:]):
        accepted = pending[:0]
        while len(pending):
            # Within this range of abundance, no candidate can be the parent of another.
            size = int(np.count_nonzero(reads[pending] > MAX_CHIMERA_RATIO * reads[pending[0]]))
            candidates, pending = np.split(pending, [min(size, CANDIDATE_BATCH_SIZE)])
            parents = accepted[MAX_CHIMERA_RATIO * reads[accepted] >= reads[candidates[-1]]]
            if len(parents):
                best, edits[candidates] = _find_error_parents(*select(candidates), *select(parents))
                error_parents[candidates] = np.where(best == NONE, NONE, parents[best])
                candidates = candidates[(best == NONE) | (barcode_ids[columns[candidates]] != NONE)]
                chimera_parent_reads[candidates] = find_chimera_parent_reads(
                    *select(candidates), *select(parents)
                )
            accepted = np.append(accepted, candidates)[:MAX_PARENTS]
    return error_parents, edits, chimera_parent_reads


def _find_error_parents(
    candidates: Strings, candidate_reads: Indices, parents: Strings, parent_reads: Indices
) -> tuple[Indices, Indices]:
    """Return the parent that explains the most reads of each candidate (or NONE), and the edits."""
    edits = cdist(
        candidates.tolist(),
        parents.tolist(),
        scorer=Levenshtein.distance,
        score_cutoff=MAX_EDITS,
        dtype=np.uint8,
    )
    max_reads = MAX_ERROR_RATIOS[edits] * parent_reads
    rows, best = np.arange(len(candidates)), max_reads.argmax(axis=1)
    return np.where(candidate_reads <= max_reads[rows, best], best, NONE), edits[rows, best]
