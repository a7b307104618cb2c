"""Clusters curated sequences into molecular operational taxonomic units (MOTUs)."""

import numpy as np
import pandas as pd

from fyke.core.arrays import Indices
from fyke.curation.artefacts import NONE
from fyke.sequence.neighbour_index import NeighbourIndex

INITIAL_BATCH_SIZE = 256


def cluster_motus(sequences: pd.DataFrame, min_identity: float) -> Indices:
    """Cluster greedily, and return the row of each sequence's centroid.

    The sequences of a named species form one MOTU. Each other sequence joins the nearest centroid
    within `min_identity`, unless their lineages conflict or they have different barcode ids.

    Parameters
    ----------
    sequences
        By descending abundance, with the columns of `apply_filters` and `lineage`.
    """
    species_ids, barcode_ids, bases, lineages = (
        sequences[name].tolist() for name in ("species_id", "barcode_id", "sequence", "lineage")
    )

    def is_compatible(row: int, other: int) -> bool:
        shorter, longer = sorted((lineages[row], lineages[other]), key=len)
        is_nested = not shorter or f"{longer};".startswith(f"{shorter};")
        return is_nested and len({barcode_ids[row], barcode_ids[other]} - {NONE}) < 2

    def find_neighbours(rows: list[int], targets: list[int]) -> list[tuple[int, float, int]]:
        """Return (row, negated identity, target) for each compatible pair within `min_identity`."""
        if not rows or not targets:
            return []
        index = NeighbourIndex([bases[target] for target in targets])
        hits = index.find_within([bases[row] for row in rows], np.full(len(rows), min_identity))
        queries, references = hits.query_indices.tolist(), hits.reference_indices.tolist()
        found = zip(queries, hits.identities, references, strict=True)
        pairs = ((rows[query], -identity, targets[hit]) for query, identity, hit in found)
        return [(row, score, target) for row, score, target in pairs if is_compatible(row, target)]

    first_rows: dict[int, int] = {}
    centroids = [
        row if species == NONE else first_rows.setdefault(species, row)
        for row, species in enumerate(species_ids)
    ]
    targets = [row for row, species in enumerate(species_ids) if species != NONE]
    pending = [row for row, species in enumerate(species_ids) if species == NONE]
    # In growing batches, so that the variants of a species are compared with its centroid only.
    size = INITIAL_BATCH_SIZE
    while pending:
        batch, pending, size = pending[:size], pending[size:], 2 * size
        pairs = find_neighbours(batch, targets)
        unmatched = sorted({*batch} - {row for row, _, _ in pairs})
        for row, _, target in sorted(pairs + find_neighbours(batch, unmatched)):
            is_earlier_centroid = target < row and centroids[target] == target
            if centroids[row] == row and (species_ids[target] != NONE or is_earlier_centroid):
                centroids[row] = centroids[target]
        targets += [row for row in unmatched if centroids[row] == row]
    return np.array(centroids, np.int64)
