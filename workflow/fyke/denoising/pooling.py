"""Makes each cluster of reads one sequence with all its reads, so that it can be tested as such."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fyke.core.arrays import Indices, Mask, compute_offsets, expand_ranges
from fyke.core.arrow import convert_to_numpy, make_binary_array
from fyke.denoising.clustering import Clusters
from fyke.denoising.consensus import build_consensuses
from fyke.denoising.occurrences import sum_occurrences
from fyke.denoising.sequence_table import SequenceTable, make_sequence_table
from fyke.reads.packed import pack_sequences

MIN_TRUSTED_READS = 8  # a centroid with fewer error-free reads gives way to its cluster's consensus
MAX_CONSENSUS_MEMBERS = 500


class Pools(NamedTuple):
    """The pooled sequences, and for each whether it is a centroid with many error-free reads."""

    table: SequenceTable
    packed: pa.Array
    is_trusted: Mask


class ClusterPooler:
    """Pools the `clusters` of the sequences of `table`, except single reads with no neighbour."""

    def __init__(
        self, table: SequenceTable, ranking: Indices, clusters: Clusters, uncertain_rate: float
    ) -> None:
        self._table, self._uncertain_rate = table, uncertain_rate
        centroids = clusters.centroids
        sizes = np.bincount(centroids, table.totals, len(centroids))
        is_included = (sizes > 1) | (clusters.parents >= 0)
        is_included[clusters.parents[clusters.parents >= 0]] = True
        heads = ranking[(centroids[ranking] == ranking) & is_included[ranking]]
        indices = np.full(len(centroids), -1)
        indices[heads] = np.arange(len(heads))
        indices = indices[centroids]
        self._occurrences = sum_occurrences(indices[table.sequences], table.pcrs, table.reads)
        is_voter = (table.totals[centroids] < MIN_TRUSTED_READS) & (indices >= 0)
        is_voter[heads] = True
        self._voters = ranking[is_voter[ranking]]
        self._voter_clusters = indices[self._voters]
        self._groups = np.arange(len(heads))  # the pool of each cluster

    def merge(self, targets: Indices) -> None:
        """Move each sequence of the last result of `pool` into its element of `targets`."""
        self._groups = np.unique(targets, return_inverse=True)[1][self._groups]

    def pool(self) -> Pools:
        voter_groups = self._groups[self._voter_clusters]
        voters = self._voters[np.argsort(voter_groups, kind="stable")]
        offsets = compute_offsets(np.bincount(voter_groups))
        is_trusted = self._table.totals[voters[offsets[:-1]]] >= MIN_TRUSTED_READS
        sizes = np.where(is_trusted, 1, np.minimum(np.diff(offsets), MAX_CONSENSUS_MEMBERS))
        voters = voters[expand_ranges(offsets[:-1], offsets[:-1] + sizes)[1]]
        texts, rates = build_consensuses(
            self._table, voters, compute_offsets(sizes), self._uncertain_rate
        )

        # Several clusters can have one consensus.
        encoded = make_binary_array(*pack_sequences(texts)).dictionary_encode()
        pools = convert_to_numpy(encoded.indices).astype(np.int64)
        self._groups, first_groups = pools[self._groups], np.unique(pools, return_index=True)[1]
        clusters, pcrs, reads = self._occurrences
        occurrences = sum_occurrences(self._groups[clusters], pcrs, reads)
        table = make_sequence_table(encoded.dictionary, *occurrences)
        rate_offsets = compute_offsets(map(len, texts))[first_groups]
        table = table._replace(site_errors=rates, site_offsets=rate_offsets)
        return Pools(table, encoded.dictionary, np.bincount(pools, is_trusted) > 0)
