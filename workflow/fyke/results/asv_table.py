"""Writes the curated, unclustered ASVs with their taxonomic assignments and counts by sample."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from fyke.core.schemas import TAXON_KEY
from fyke.core.sparse import build_count_matrix
from fyke.results.fasta import write_fasta
from fyke.results.run_results import RunResults, find_rows
from fyke.results.wide import write_wide_table


def write_asvs(table_path: Path, fasta_path: Path, run: RunResults) -> None:
    """Write `asvs.tsv` and `asvs.fasta`. They have no ASVs if the run merged no reads."""
    asvs = run.curated.table[["id", "sequence", *TAXON_KEY, "reads"]]
    if run.is_joined_asv.any():
        asvs = asvs.assign(joined=run.is_joined_asv)
    counts = run.sum_by_sample(run.curated.pcr_counts)
    samples = run.samples["sample"].tolist()
    calls = run.primary_method.calls if run.methods else None
    if run.raw_only:
        asvs, counts, calls = asvs.head(0), counts[:0], None
    write_fasta(fasta_path, asvs)
    if calls is not None and len(calls):
        asvs, counts = _split_by_call(asvs, counts, calls, samples)
    cells = counts.tocoo()
    write_wide_table(table_path, asvs, samples, cells.row, cells.col, cells.data)


def _split_by_call(
    asvs: pd.DataFrame, counts: csr_array, calls: pd.DataFrame, samples: list[str]
) -> tuple[pd.DataFrame, csr_array]:
    """Return `asvs` and `counts` with one row for each taxon that an ASV has in any sample.

    The ASVs keep their order, and the rows of one ASV are sorted by descending reads.

    Parameters
    ----------
    counts
        Read counts, of shape (asv_count, sample_count).
    calls
        One assignment for each nonzero count, with the columns `id`, `sample` and `TAXON_KEY`.
    """
    asv_rows = find_rows(calls["id"], asvs)
    columns = pd.Index(samples).get_indexer(pd.Index(calls["sample"]))
    lineage_codes, lineages = pd.factorize(calls["lineage"], sort=True)
    keys = asv_rows * len(lineages) + lineage_codes
    _, first_calls, rows = np.unique(keys, return_index=True, return_inverse=True)
    shape = len(first_calls), len(samples)
    split_counts = build_count_matrix(rows, columns, counts[asv_rows, columns], shape)
    reads = split_counts.sum(axis=1)
    order = np.lexsort((-reads, asv_rows[first_calls]))
    first_calls = first_calls[order]
    taxa = {name: calls[name].array.take(first_calls) for name in TAXON_KEY}
    return asvs.iloc[asv_rows[first_calls]].assign(**taxa, reads=reads[order]), split_counts[order]
