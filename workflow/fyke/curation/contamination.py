"""Finds reads that came from outside their sample: tag jumps and contaminants.

`GroupedCounts` defines the terms cell and pair. A blank is a negative control.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import coo_array

from fyke.core.arrays import Floats, Indices, Mask, expand_ranges, find_unique_pairs
from fyke.core.sparse import sum_columns_by_group
from fyke.curation.design import PcrDesign
from fyke.curation.statistics import GroupedCounts, is_poisson_excess

OVERDISPERSION = 3  # the factor by which contamination varies between PCRs, beyond Poisson noise

FALLBACK_JUMP_RATE = 0.005  # for a batch without blanks
MAX_JUMP_RATE = 0.05  # a higher rate in the blanks is not attributed to tag jumps
RATE_ITERATIONS = 8  # the estimate converges in three or four
PSEUDOCOUNT = 3  # the 95% upper bound on a Poisson mean when no read is observed
MIN_UNUSED_PAIR_FRACTION = 0.05  # of single-tag jumps; with fewer, their rate is not estimated

MIN_REAGENT_ENRICHMENT = 10  # relative abundance in the blanks, over that in the samples
MAX_SAMPLE_TO_BLANK_RATIO = 10  # mean reads per sample PCR, over mean reads per blank PCR
MIN_BLANK_READS = 5  # from which the blanks set a sequence's level, even if tag jumps explain them
MINOR_FRACTION, TRACE_FRACTION = 0.01, 0.001  # relative abundances
MIN_BACKGROUND_SEQUENCES = 3  # sporadic sequences in the blanks that establish a background


@dataclass(frozen=True)
class TagJumps:
    """Which counts tag jumps explain, and each batch's rate."""

    explains_cell: Mask
    explains_blank_reads: Mask  # by pair
    rates: Floats  # by batch: the fraction of reads that are assigned to a wrong PCR
    rate_sources: NDArray[np.str_]  # by batch: the value of `rate_from` in pcrs.tsv


def find_tag_jumps(
    counts: coo_array, grouped: GroupedCounts, design: PcrDesign, rate: float | Literal["auto"]
) -> TagJumps:
    """Compare each count with the reads expected from uniform and from single-tag jumps.

    `rate` is the fraction of reads that jump uniformly to any PCR of their batch.
    """
    single_tag, batches = _SingleTagModel(counts, design), grouped.pair_batches
    blank_batch_ids = np.where(design.is_blank, design.batch_ids, -1)
    single_tag_reads = single_tag.predict_reads(grouped.pair_sequences, batches, blank_batch_ids)
    blank_fractions = grouped.batch_blank_counts / grouped.batch_pcr_counts
    exposure = grouped.pair_sample_reads * blank_fractions[batches]
    if rate == "auto":
        rates, sources = _estimate_uniform_rates(grouped, single_tag_reads, exposure)
        sources = np.where(single_tag.double_jump_rates > rates, "unused tag pairs", sources)
        rates = np.maximum(rates, single_tag.double_jump_rates)
    else:
        rates, sources = (np.full(len(blank_fractions), value) for value in (rate, "setting"))
    pair_reads = grouped.pair_sample_reads + grouped.pair_blank_reads
    donor_reads = pair_reads[grouped.cell_pairs] - grouped.cell_reads
    rates_per_pcr = (rates / grouped.batch_pcr_counts)[grouped.cell_batches]
    expected = donor_reads * grouped.cell_pcr_counts * rates_per_pcr
    expected += single_tag.predict_reads(
        grouped.cell_sequences, grouped.cell_groups, design.group_ids
    )
    expected_in_blanks = single_tag_reads + rates[batches] * exposure
    return TagJumps(
        ~is_poisson_excess(grouped.cell_reads, OVERDISPERSION * expected) & (expected > 0),
        ~is_poisson_excess(grouped.pair_blank_reads, OVERDISPERSION * expected_in_blanks),
        rates + single_tag.misassignment_rates,
        sources,
    )


def _estimate_uniform_rates(
    grouped: GroupedCounts, single_tag_reads: Floats, exposure: Floats
) -> tuple[Floats, NDArray[np.str_]]:
    """Estimate each batch's rate of uniform jumps from its blanks, and name the source.

    Starting from MAX_JUMP_RATE, pairs with too many reads in the blanks are excluded in turn.
    Each is also tested against the leave-one-out rate; otherwise a dominant species that
    contaminated a blank would set the rate that explains it.
    """
    rates = np.full(len(grouped.batch_pcr_counts), MAX_JUMP_RATE)
    is_included = np.ones(len(exposure), bool)
    batches, terms = grouped.pair_batches, (grouped.pair_blank_reads - single_tag_reads, exposure)
    for _ in range(RATE_ITERATIONS):
        observed, exposed = (
            grouped.sum_by_batch(term * is_included)[batches] - term * is_included for term in terms
        )
        leave_one_out_rates = (observed.clip(min=0) + PSEUDOCOUNT) / exposed.clip(min=1)
        expected = single_tag_reads + np.minimum(rates[batches], leave_one_out_rates) * exposure
        is_included &= ~is_poisson_excess(grouped.pair_blank_reads, OVERDISPERSION * expected)
        observed, exposed = (grouped.sum_by_batch(term * is_included) for term in terms)
        # The prior is one additional read, observed at the fallback rate.
        rates = (observed.clip(min=0) + 1) / (exposed + 1 / FALLBACK_JUMP_RATE)
    return rates, np.where(exposed > 0, "blanks", "fallback")


class _SingleTagModel:
    """Jumps of one tag, which reach only the PCRs that have the other tag in common.

    A jump gives a read any tag of the library, so the reads on unused tag pairs measure the rate.
    """

    def __init__(self, counts: coo_array, design: PcrDesign) -> None:
        self._counts, self._design = counts, design
        batches = design.batch_ids

        def average_by_batch(values: Floats) -> Floats:
            return np.bincount(batches, values) / np.bincount(batches)

        # Shape (2, pcr_count): the PCRs with this tag at this end, and the tags at the other end.
        pcrs_per_tag = np.array([np.bincount(tags)[tags] for tags in design.tag_ids])
        tag_counts = np.array([np.bincount(batches, 1 / n)[batches] for n in pcrs_per_tag[::-1]])
        unused = average_by_batch((1 - pcrs_per_tag / tag_counts).mean(axis=0))[batches]
        unused = np.where(unused >= MIN_UNUSED_PAIR_FRACTION, unused, np.inf)
        rates = design.unused_pair_ratios / unused / 2
        self._inflow_rates = rates / tag_counts * (pcrs_per_tag > 1)
        misassigned = (self._inflow_rates * (pcrs_per_tag - 1)).sum(axis=0)
        self.misassignment_rates = average_by_batch(misassigned)
        self.double_jump_rates = average_by_batch(rates**2)

    def predict_reads(self, sequences: Indices, targets: Indices, pcr_targets: Indices) -> Floats:
        """Return the reads of `sequences[i]` that jump into the PCRs of the target `targets[i]`.

        `pcr_targets` gives each PCR's target. Jumps within a replicate group are not counted.
        """
        expected = np.zeros(len(sequences))
        for tags, inflow_rates in zip(self._design.tag_ids, self._inflow_rates, strict=True):
            receivers = np.flatnonzero(inflow_rates)
            receivers = receivers[np.argsort(pcr_targets[receivers], kind="stable")]
            starts, ends = np.searchsorted(pcr_targets[receivers], [targets, targets + 1])
            queries, offsets = expand_ranges(starts, ends)
            if not len(queries):
                continue
            pcrs = receivers[offsets]
            tags_in_groups = find_unique_pairs(tags, self._design.group_ids)[2]
            tag_reads, own_reads = (
                sum_columns_by_group(self._counts, ids, len(ids))[sequences[queries], ids[pcrs]]
                for ids in (tags, tags_in_groups)
            )
            inflow = inflow_rates[pcrs] * (tag_reads - own_reads)
            expected += np.bincount(queries, inflow, len(expected))
        return expected


def find_contaminants(grouped: GroupedCounts, jumps: TagJumps) -> tuple[Mask, Mask]:
    """Compare each cell with the blanks of its batch.

    Returns
    -------
    is_contaminant
        By cell: it is in a blank, or not significantly above the blank level or the background.
    is_reagent_contaminant
        By cell: it is at the blank level, and its sequence is enriched in the blanks.
    """
    batches, pairs, reads = grouped.pair_batches, grouped.cell_pairs, grouped.cell_reads
    blank_reads, sample_reads = grouped.pair_blank_reads, grouped.pair_sample_reads
    blank_levels = blank_reads / grouped.batch_blank_counts.clip(min=1)[batches]
    sample_levels = sample_reads / grouped.batch_nonblank_counts.clip(min=1)[batches]
    blank_fractions = blank_reads / grouped.sum_by_batch(blank_reads).clip(min=1)[batches]
    sample_fractions = sample_reads / grouped.sum_by_batch(sample_reads).clip(min=1)[batches]
    is_unexplained = ~jumps.explains_blank_reads & (blank_reads > 1)
    is_measured = blank_reads >= MIN_BLANK_READS
    is_reagent = is_unexplained & (blank_fractions >= MIN_REAGENT_ENRICHMENT * sample_fractions)
    # A common species that contaminated a blank has far more reads per sample than per blank.
    is_reagent &= sample_levels <= MAX_SAMPLE_TO_BLANK_RATIO * blank_levels

    cell_fractions = reads / np.bincount(grouped.cell_groups, reads)[grouped.cell_groups]
    margins = OVERDISPERSION ** (is_reagent[pairs].astype(int) + (cell_fractions < MINOR_FRACTION))
    expected = margins * blank_levels[pairs] * grouped.cell_pcr_counts
    below_blank_level = (is_unexplained | is_measured)[pairs] & ~is_poisson_excess(reads, expected)

    is_major = is_unexplained & is_measured & (blank_fractions >= MINOR_FRACTION)
    backgrounds = _estimate_backgrounds(grouped, jumps, blank_levels * is_major)
    expected = backgrounds[grouped.cell_batches] * grouped.cell_pcr_counts
    below_background = (cell_fractions < TRACE_FRACTION) & (expected > 0)
    below_background &= ~is_poisson_excess(reads, expected)
    is_contaminant = below_blank_level | below_background | grouped.cell_is_blank
    return is_contaminant, below_blank_level & is_reagent[pairs]


def _estimate_backgrounds(grouped: GroupedCounts, jumps: TagJumps, blank_levels: Floats) -> Floats:
    """Return each batch's level of sporadic contamination, in reads per PCR.

    Sporadic contaminants differ between wells, so the blanks give their level, not their sequences.
    """
    is_present = ~grouped.cell_is_blank & ~jumps.explains_cell
    positive_pcr_counts = grouped.sum_by_pair(grouped.cell_pcr_counts * is_present)
    is_sporadic = 2 * positive_pcr_counts < grouped.batch_nonblank_counts[grouped.pair_batches]
    table = pd.DataFrame({"batch": grouped.pair_batches, "level": blank_levels})
    table = table[is_sporadic & (blank_levels > 0)].sort_values("level", ascending=False)
    nth = table.groupby("batch").nth(MIN_BACKGROUND_SEQUENCES - 1)
    return np.bincount(nth["batch"], nth["level"], len(grouped.batch_pcr_counts)).astype(float)
