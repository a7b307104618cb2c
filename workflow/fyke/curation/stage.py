"""The curation stage: from read counts, with or without assignments, to the curated tables."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import coo_array

from fyke.core import schemas
from fyke.core.arrays import Indices, find_run_starts
from fyke.core.frames import read_parquet, write_parquet, write_tsv
from fyke.core.ranks import UNKNOWN
from fyke.core.schemas import PCR_COLUMNS, PCR_KEY, TAXON_KEY
from fyke.core.sparse import build_count_matrix, rank_nonempty_rows
from fyke.curation.artefacts import NONE
from fyke.curation.design import PcrDesign, PcrTags, find_failed_pcrs
from fyke.curation.filters import (
    KEPT,
    REASONS,
    FilterResult,
    apply_contamination_filters,
    apply_filters,
)
from fyke.curation.motus import cluster_motus
from fyke.curation.settings import CurationSettings


@dataclass(frozen=True)
class CurationResult:
    """The curated occurrences, and the contents of removed.tsv and pcrs.tsv."""

    kept: pd.DataFrame  # the schema OCCURRENCES, `sample`, and `motu` (the id of the centroid)
    removed: pd.DataFrame
    pcrs: pd.DataFrame

    def write(self, kept: Path, removed: Path, removed_tsv: Path, pcrs_tsv: Path) -> None:
        write_parquet(kept, self.kept.drop(columns="sample"), schemas.OCCURRENCES)
        write_parquet(removed, self.removed, schemas.REMOVED)
        write_tsv(removed_tsv, self.removed)
        write_tsv(pcrs_tsv, self.pcrs)


def curate_unnamed(
    settings: CurationSettings,
    tags: list[PcrTags],
    pcrs: Path,
    fates: Path,
    variants: Path,
    occurrences: Path,
    kept: Path,
    removed: Path,
    removed_tsv: Path,
    pcrs_tsv: Path,
    filters_artefacts: bool,
) -> None:
    """Curate a run without a reference. The last four paths are the outputs."""
    sequences = read_parquet(variants).assign(taxon=UNKNOWN, rank="", lineage="", species="")
    tables = read_occurrences(occurrences), read_parquet(pcrs), read_parquet(fates)
    result = curate_sequences(
        sequences, *tables, tags=tags, settings=settings, filters_artefacts=filters_artefacts
    )
    result.write(kept, removed, removed_tsv, pcrs_tsv)


def read_occurrences(path: Path) -> pd.DataFrame:
    """Read a table of occurrences, with its text columns as categories to save memory."""
    return read_parquet(path, categories=["id", *PCR_KEY])


def curate_sequences(
    sequences: pd.DataFrame,
    occurrences: pd.DataFrame,
    pcrs: pd.DataFrame,
    fates: pd.DataFrame,
    *,
    tags: list[PcrTags],
    settings: CurationSettings,
    filters_artefacts: bool,
) -> CurationResult:
    """Filter the occurrences, and cluster the remaining sequences into MOTUs.

    Parameters
    ----------
    sequences
        The schema VARIANTS, by descending abundance, joined with the columns of the assignments.
    occurrences, pcrs, fates
        Tables with the schemas of those names.
    tags
        The tags of each PCR of a tagged library.
    filters_artefacts
        Whether to look for errors and chimeras: true after obiclean, and for raw windows.
    """
    pcr_index = pd.MultiIndex.from_frame(pcrs[PCR_KEY])
    counts = build_count_matrix(
        pd.Index(sequences["id"]).get_indexer(pd.Index(occurrences["id"])),
        pcr_index.get_indexer(pd.MultiIndex.from_frame(occurrences[PCR_KEY])),
        occurrences["reads"],
        (len(sequences), len(pcrs)),
    ).tocoo(copy=False)
    design, encoded = PcrDesign.from_tables(pcrs, fates, tags), _encode_assignments(sequences)
    is_failed = find_failed_pcrs(design.depths, design.is_blank)
    pcr_table = pcrs[[*PCR_COLUMNS, "control"]].assign(failed=is_failed, reads=design.depths)
    result = FilterResult(np.full(counts.nnz, KEPT), counts.row)
    if settings.enabled:
        reasons, rate_columns = apply_contamination_filters(counts, design, settings.tag_jump_rate)
        error_reads = int(fates.loc[fates["fate"] == "pcr_error", "reads"].sum())
        result = apply_filters(
            counts, reasons, design, encoded, error_reads, settings, filters_artefacts
        )
    curated = build_count_matrix(result.merge_targets, counts.col, counts.data, counts.shape)
    pcr_table["curated_reads"] = curated.sum(axis=0)
    centroids = np.arange(len(sequences))
    if settings.enabled:
        pcr_table = pcr_table.assign(**rate_columns)
        rows = rank_nonempty_rows(curated)
        centroids[rows] = rows[cluster_motus(encoded.take(rows), settings.motu_identity)]
    ids, cells = sequences["id"].array, curated.tocoo(copy=False)
    kept = _take_rows(pcrs[PCR_COLUMNS], cells.col).assign(
        id=ids.take(cells.row), reads=cells.data, motu=ids.take(centroids[cells.row])
    )
    removed = _tabulate_removals(counts, result, sequences, pcrs, settings.min_reads)
    return CurationResult(kept, removed, pcr_table)


def _encode_assignments(sequences: pd.DataFrame) -> pd.DataFrame:
    """Reduce any method's assignments to `sequence`, `lineage`, `species_id` and `barcode_id`."""
    species_ids = pd.factorize(sequences["lineage"].where(sequences["species"] != ""))[0]
    barcode_ids: Indices = np.full(len(sequences), NONE)
    if "identity" in sequences:
        # Sister species may be each other's candidates, so `candidates` alone is not enough.
        groups = sequences.groupby(["lineage", "best_species", "candidates"]).ngroup()
        barcode_ids = np.where(sequences["identity"] == 1, groups, NONE)
    return sequences[["sequence", "lineage"]].assign(species_id=species_ids, barcode_id=barcode_ids)


def _tabulate_removals(
    counts: coo_array,
    result: FilterResult,
    sequences: pd.DataFrame,
    pcrs: pd.DataFrame,
    min_reads: int,
) -> pd.DataFrame:
    """Build removed.tsv, in which `reads` are discarded and `folded_reads` are merged.

    Sequences with fewer than `min_reads` reads in the run are summed by taxon, without an id.
    """
    is_removed = result.reasons != KEPT
    rows, reads = counts.row[is_removed], counts.data[is_removed]
    lineage_codes = pd.factorize(sequences["lineage"], sort=True)[0]
    taxon_rows = np.unique(lineage_codes, return_index=True)[1]  # one sequence of each taxon
    id_rows = np.where(counts.sum(axis=1)[rows] < min_reads, NONE, rows)
    outcomes = result.reasons[is_removed], id_rows, result.merge_targets[is_removed]
    keys = np.array([counts.col[is_removed], lineage_codes[rows], *outcomes], np.int32)
    # Sum the reads of equal keys, and sort by PCR and then by descending discarded reads.
    order = np.lexsort(keys[::-1])
    starts = find_run_starts(*keys[:, order])
    keys, reads = keys[:, order[starts]], np.add.reduceat(reads[order], starts)
    discarded_reads = reads * (keys[-1] == NONE)
    order = np.lexsort((-discarded_reads, keys[0]))
    pcr_rows, taxa, reasons, id_rows, target_rows = keys[:, order]
    # As categories, a million rows take a tenth of the memory.
    id_dtype = pd.CategoricalDtype(["", *sequences["id"].tolist()])
    labels = [
        _take_rows(pcrs[PCR_COLUMNS].astype("category"), pcr_rows),
        _take_rows(sequences[TAXON_KEY].astype("category"), taxon_rows[taxa]),
    ]
    flags = sequences.get("inferred", pd.Series(False, sequences.index))
    is_inferred = flags.to_numpy(bool, na_value=False) & np.asarray(sequences["species"] != "")
    return pd.concat(labels, axis=1).assign(
        reads=discarded_reads[order],
        reason=pd.Categorical.from_codes(reasons, pd.Index(REASONS)),
        id=pd.Categorical.from_codes(id_rows - NONE, dtype=id_dtype),
        folded_into=pd.Categorical.from_codes(target_rows - NONE, dtype=id_dtype),
        folded_reads=(reads - discarded_reads)[order],
        inferred=is_inferred[taxon_rows[taxa]],
    )


def _take_rows(table: pd.DataFrame, rows: Indices) -> pd.DataFrame:
    return table.take(rows).reset_index(drop=True)
