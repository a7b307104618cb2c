"""Decides whether each occurrence of a sequence in a PCR is kept, removed or merged."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import coo_array

from fyke.core.arrays import Indices, Mask, find_roots, find_run_starts, find_unique_pairs
from fyke.curation.artefacts import NONE, find_artefacts
from fyke.curation.contamination import find_contaminants, find_tag_jumps
from fyke.curation.design import PcrDesign
from fyke.curation.settings import CurationSettings
from fyke.curation.statistics import GroupedCounts

REASONS = ("", "tag_jump", "contaminant", "error_variant", "chimera", "few_reads", "unreplicated")
KEPT, TAG_JUMP, CONTAMINANT, ERROR_VARIANT, CHIMERA, FEW_READS, UNREPLICATED = range(len(REASONS))
# Absence from the other replicates counts only if at least this many reads were expected there.
MIN_EXPECTED_REPLICATE_READS = 3


@dataclass(frozen=True)
class FilterResult:
    """Arrays with one element for each occurrence (nonzero count), in storage order."""

    reasons: Indices  # into REASONS
    merge_targets: Indices  # the sequence that receives the reads: itself, another, or NONE


def apply_contamination_filters(
    counts: coo_array, design: PcrDesign, rate: float | Literal["auto"]
) -> tuple[Indices, dict[str, NDArray[Any]]]:
    """Return each occurrence's reason, and the columns of pcrs.tsv on the tag jump rate."""
    grouped = GroupedCounts(counts, design)
    jumps = find_tag_jumps(counts, grouped, design, rate)
    is_contaminant, is_reagent_contaminant = find_contaminants(grouped, jumps)
    conditions = [is_reagent_contaminant, jumps.explains_cell, is_contaminant]
    reasons = np.select(conditions, [CONTAMINANT, TAG_JUMP, CONTAMINANT], KEPT)
    return reasons[grouped.occurrence_cells], {
        "tag_jump_rate": jumps.rates[design.batch_ids],
        "rate_from": jumps.rate_sources[design.batch_ids],
    }


def apply_filters(
    counts: coo_array,
    contamination_reasons: Indices,
    design: PcrDesign,
    sequences: pd.DataFrame,
    error_reads: int,
    settings: CurationSettings,
    filters_artefacts: bool,
) -> FilterResult:
    """Apply the error, chimera, abundance and replicate filters to each sequence in each sample.

    Parameters
    ----------
    counts
        Read counts, of shape (sequence_count, pcr_count).
    contamination_reasons
        The reasons from `apply_contamination_filters`, which take precedence.
    sequences
        One row per row of `counts`, with the columns `sequence`, `species_id` and `barcode_id`
        (NONE for a sequence without a species, and for one that equals no reference barcode).
    error_reads
        The reads that denoising removed as errors.
    filters_artefacts
        Whether to look for errors and chimeras, which denoising by the error model has removed.
    """
    is_native = contamination_reasons == KEPT
    samples, rows, cells = find_unique_pairs(design.sample_ids[counts.col], counts.row)
    # Contaminants are amplified too, so they can be the parents of errors and chimeras.
    amplified_reads, reads = (
        np.bincount(cells, counts.data * mask).astype(np.int64)
        for mask in (contamination_reasons != TAG_JUMP, is_native)
    )
    shape = int(design.sample_ids.max()) + 1, len(sequences)
    by_sample = coo_array((amplified_reads, (samples, rows)), shape)
    if filters_artefacts:
        parents, is_chimera = find_artefacts(
            by_sample,
            amplified_reads >= max(settings.min_reads, 2),
            sequences["sequence"].to_numpy(object),
            sequences["barcode_id"].to_numpy(),
            error_reads,
        )
    else:
        parents, is_chimera = np.full(len(rows), NONE), np.zeros(len(rows), bool)
    sample_depths = np.bincount(design.sample_ids, design.depths)[samples]
    positive_depths = np.bincount(cells, is_native * design.depths[counts.col])
    negative_depths = sample_depths - positive_depths
    is_unreplicated = np.bincount(cells, is_native) < settings.min_pcrs
    is_unreplicated &= reads * negative_depths >= MIN_EXPECTED_REPLICATE_READS * positive_depths
    reasons = np.select(
        [parents != NONE, is_chimera, reads < max(settings.min_reads, 1), is_unreplicated],
        [ERROR_VARIANT, CHIMERA, FEW_READS, UNREPLICATED],
    )
    targets = find_roots(np.where(parents == NONE, np.arange(len(rows)), parents))
    species_ids, is_kept = sequences["species_id"].to_numpy()[rows], reasons == KEPT
    targets = _find_species_targets(by_sample, species_ids, is_kept, reasons >= FEW_READS)[targets]
    target_rows = np.where(is_kept[targets], rows[targets], NONE)
    return FilterResult(
        np.where(is_native, reasons[cells], contamination_reasons),
        np.where(is_native, target_rows[cells], NONE),
    )


def _find_species_targets(
    by_sample: coo_array, species_ids: Indices, is_kept: Mask, is_rare: Mask
) -> Indices:
    """Map each rare cell to the most abundant kept cell of its species and sample, if there is one.

    Every other cell maps to itself.
    """
    groups = find_unique_pairs(by_sample.row, species_ids - NONE)[2]
    order = np.lexsort((-by_sample.data, ~is_kept, groups))
    targets = order[find_run_starts(groups[order])][groups]
    is_merged = is_rare & (species_ids != NONE) & is_kept[targets]
    return np.where(is_merged, targets, np.arange(len(groups)))
