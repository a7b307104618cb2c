"""The laboratory design: the batch, sample, tags and control status of each PCR."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fyke.core.arrays import Indices
from fyke.core.schemas import PCR_COLUMNS, PCR_KEY
from fyke.samplesheet.batches import list_batch_keys

MIN_PCR_DEPTH_FRACTION = 0.05  # a PCR with less than this fraction of the median depth has failed

PcrTags = tuple[str, str, str, str]  # library, PCR, forward tag and reverse tag


@dataclass(frozen=True)
class PcrDesign:
    """Arrays of shape (pcr_count,). Identifiers are consecutive integers from 0.

    Attributes
    ----------
    batch_ids
        A batch is what was sequenced together, as `list_batch_keys` defines it.
    group_ids
        A replicate group is the PCRs of one sample in one batch.
    tag_ids
        The forward and the reverse tags. Equal tags of different libraries have different ids.
    depths
        The reads of the PCR before curation.
    unused_pair_ratios
        The reads of the PCR's library on unused tag pairs, per read on a used pair.
    """

    sample_ids: Indices
    batch_ids: Indices
    group_ids: Indices
    is_blank: NDArray[np.bool_]
    tag_ids: tuple[Indices, Indices]
    depths: Indices
    unused_pair_ratios: NDArray[np.float64]

    @classmethod
    def from_tables(cls, pcrs: pd.DataFrame, fates: pd.DataFrame, tags: list[PcrTags]) -> PcrDesign:
        """Build the design from tables with the schemas `PCRS` and `FATES`."""
        table = pcrs[PCR_COLUMNS].copy()
        table[["tagged_library", "batch"]] = list_batch_keys(dict(pcrs))
        tags_by_pcr = {(library, pcr): pair for library, pcr, *pair in tags}
        pcr_keys = zip(table["library"], table["pcr"], strict=True)
        table[["forward", "reverse"]] = [tags_by_pcr.get(key, ["", ""]) for key in pcr_keys]

        def get_ids(*columns: str) -> Indices:
            keys = list(zip(*(table[name].tolist() for name in columns), strict=True))
            ids = {key: index for index, key in enumerate(sorted(set(keys)))}
            return np.array([ids[key] for key in keys], np.int64)

        def sum_library_reads(fate_mask: pd.Series[bool]) -> NDArray[np.float64]:
            reads = fates[fate_mask].groupby("library")["reads"].sum()
            return reads.reindex(table["library"], fill_value=0).to_numpy(float)

        depths = table[PCR_KEY].merge(fates[fates["fate"] == "kept"], how="left")["reads"]
        on_used_pairs = sum_library_reads((fates["pcr"] != "") | (fates["fate"] == "other_marker"))
        return cls(
            get_ids("sample"),
            get_ids("tagged_library", "batch"),
            get_ids("tagged_library", "batch", "sample"),
            np.asarray(pcrs["control"] == "negative"),
            (get_ids("library", "forward"), get_ids("library", "reverse")),
            depths.to_numpy(np.int64),
            sum_library_reads(fates["fate"] == "unused_tag_pair") / on_used_pairs.clip(min=1),
        )


def compute_median_depth(depths: Indices, is_blank: NDArray[np.bool_]) -> float:
    """Return the median reads of the PCRs that have reads and are not negative controls, or 0."""
    positive_depths = depths[~is_blank & (depths > 0)]
    return float(np.median(positive_depths)) if len(positive_depths) else 0


def find_failed_pcrs(depths: Indices, is_blank: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Mark the PCRs, other than negative controls, that are far below the median depth."""
    min_depth = max(MIN_PCR_DEPTH_FRACTION * compute_median_depth(depths, is_blank), 1)
    return ~is_blank & (depths < min_depth)
