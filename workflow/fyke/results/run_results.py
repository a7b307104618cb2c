"""The results of a curated run in memory, as the comparison, report and exports read them."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy.sparse import csr_array

from fyke.core.arrays import Indices
from fyke.core.frames import read_parquet
from fyke.core.ranks import MAIN_RANKS, UNKNOWN
from fyke.core.schemas import PCR_KEY, TAXON_KEY
from fyke.core.sparse import (
    build_count_matrix,
    mask_counts,
    rank_nonempty_rows,
    sum_columns_by_group,
    sum_rows_by_group,
)
from fyke.results.run_files import MethodFiles, RunFiles
from fyke.sequence.joined import is_joined

TAXON_COLUMNS = [*TAXON_KEY, *MAIN_RANKS]


class RunResults:
    """The tables of one marker. Each is read when it is first used.

    Attributes
    ----------
    pcrs
        The schema PCRS. Its rows are the columns of every `pcr_counts` matrix.
    pcr_samples
        For each PCR, its row in `samples`, whose rows are the columns of every count by sample.
    methods
        In the order of the config. The report and the workbook present the first.
    raw_only
        Whether all methods classify unmerged reads, so that the run has no denoised sequences.
    """

    def __init__(self, files: RunFiles, methods: Sequence[MethodFiles]) -> None:
        self.files = files
        self.pcrs = read_parquet(files.pcrs)
        self.pcr_samples: Indices = pd.factorize(self.pcrs["sample"], sort=True)[0]
        self.is_blank_pcr = np.asarray(self.pcrs["control"] == "negative")
        self.methods = [MethodResults(method, self) for method in methods]
        self.raw_only = bool(methods) and all(method.raw_reads for method in methods)

    @cached_property
    def samples(self) -> pd.DataFrame:
        """One row per sample, sorted by name. Values that differ between its PCRs are joined."""
        metadata = self.pcrs.drop(columns=[*PCR_KEY, "label"])
        samples = metadata.groupby("sample", as_index=False).first()
        for name in metadata.columns.drop(["sample", "latitude", "longitude"]):
            values: list[dict[str, None]] = [{} for _ in range(len(samples))]
            for sample, value in zip(self.pcr_samples, metadata[name].tolist(), strict=True):
                values[sample][value] = None
            samples[name] = [" | ".join(filter(None, distinct)) for distinct in values]
        return samples

    @cached_property
    def is_field_sample(self) -> NDArray[np.bool_]:
        """For each sample, whether it is not a control."""
        return np.asarray(self.samples["control"] == "")

    @property
    def is_field_pcr(self) -> NDArray[np.bool_]:
        return self.is_field_sample[self.pcr_samples]

    @cached_property
    def provenance(self) -> dict[str, Any]:
        return dict(json.loads(self.files.provenance.read_text(encoding="utf-8")))

    @cached_property
    def settings(self) -> dict[str, Any]:
        """The settings that applied to this marker: its own, and the run's for all other keys."""
        settings = dict(self.provenance["settings"])
        markers = settings.pop("markers", {})
        name = self.files.marker or next(iter(markers), "")
        return settings | dict(markers.get(name, {}))

    @property
    def uses_error_model(self) -> bool:
        """Whether the marker's ASVs were inferred by the error model."""
        return not self.raw_only and self.settings["denoising"]["algorithm"] == "model"

    @cached_property
    def fates(self) -> pd.DataFrame:
        return read_parquet(self.files.fates)

    @cached_property
    def pcr_depths(self) -> Indices:
        """The reads of each PCR before curation."""
        kept = self.fates[self.fates["fate"] == "kept"]
        return np.bincount(self.get_pcr_rows(kept), kept["reads"], len(self.pcrs)).astype(np.int64)

    @cached_property
    def uncurated(self) -> SequenceTable:
        """The denoised sequences, before curation."""
        return self.read_sequences(self.files.variants, self.files.occurrences)

    @property
    def primary_method(self) -> MethodResults:
        """The first method that classifies denoised sequences, or else the first method."""
        return min(self.methods, key=lambda method: method.files.raw_reads)

    @cached_property
    def curated(self) -> SequenceTable:
        """The curated sequences of the primary method. Without a method, all are `unknown`."""
        if self.methods:
            return self.primary_method.sequences
        kept = self.read_sequences(self.files.variants, self.files.kept or self.files.occurrences)
        unassigned = dict.fromkeys(TAXON_COLUMNS, "") | {"taxon": UNKNOWN}
        return SequenceTable(kept.table.assign(**unassigned, inferred=False), kept.pcr_counts)

    @cached_property
    def is_joined_asv(self) -> NDArray[np.bool_]:
        """For each curated sequence, whether it was joined from mates that do not overlap."""
        return np.fromiter(map(is_joined, self.curated.table["sequence"].tolist()), bool)

    @cached_property
    def motu_counts(self) -> csr_array:
        """The reads of the curated MOTUs, of shape (motu_count, sample_count)."""
        return self.sum_by_sample(self.curated.motus.pcr_counts)

    @property
    def field_motu_counts(self) -> csr_array:
        """`motu_counts`, with zeros in the columns of controls."""
        all_rows = np.ones(self.motu_counts.shape[0], bool)
        return mask_counts(self.motu_counts, all_rows, self.is_field_sample)

    def get_pcr_rows(self, table: pd.DataFrame) -> Indices:
        """Return the row in `pcrs` of each row of a table with the columns `library` and `pcr`."""
        return np.asarray(pc.index_in(_join_pcr_keys(table), _join_pcr_keys(self.pcrs)), np.int64)

    def sum_by_sample(self, pcr_counts: csr_array) -> csr_array:
        """Sum counts of shape (row_count, pcr_count) to shape (row_count, sample_count)."""
        return sum_columns_by_group(pcr_counts, self.pcr_samples, len(self.samples))

    def read_sequences(self, variants_path: Path, occurrences_path: Path) -> SequenceTable:
        """Read the sequences that have at least one occurrence, with their read counts."""
        variants, occurrences = read_parquet(variants_path), read_parquet(occurrences_path)
        rows, columns = find_rows(occurrences["id"], variants), self.get_pcr_rows(occurrences)
        shape = len(variants), len(self.pcrs)
        counts = build_count_matrix(rows, columns, occurrences["reads"], shape)
        order = rank_nonempty_rows(counts)
        occurrence_rows = np.zeros(len(variants), np.int64)  # any one occurrence of each variant
        occurrence_rows[rows] = np.arange(len(rows))
        table = variants[["id", "sequence"]].assign(reads=counts.sum(axis=1)).iloc[order]
        # In results that Fyke did not curate, each sequence is its own MOTU.
        motus = occurrences.get("motu", occurrences["id"])
        table["motu"] = motus.array.take(occurrence_rows[order])
        return SequenceTable(table.reset_index(drop=True), counts[order])


def _join_pcr_keys(table: pd.DataFrame) -> pa.Array:
    columns = (pa.array(table[name], pa.large_string()) for name in PCR_KEY)
    return pc.binary_join_element_wise(*columns, pa.scalar("\0", pa.large_string()))


def find_rows(ids: pd.Series[str], table: pd.DataFrame) -> Indices:
    """Return the first row of `table` with each id. A merge takes seconds on a million rows."""
    queries, keys = (pa.array(column, pa.large_string()) for column in (ids, table["id"]))
    return np.asarray(pc.index_in(queries, keys), np.int64)


@dataclass(frozen=True)
class SequenceTable:
    """Sequences by descending abundance, with their read counts."""

    table: pd.DataFrame  # `id`, `sequence`, `reads`, `motu`, and the columns of any assignment
    pcr_counts: csr_array  # shape (sequence_count, pcr_count)

    @cached_property
    def motus(self) -> SequenceTable:
        """The MOTUs, each with the id, sequence and assignment of its centroid."""
        centroids = find_rows(self.table["motu"], self.table)
        counts = sum_rows_by_group(self.pcr_counts, centroids, len(centroids))
        order, sizes = rank_nonempty_rows(counts), np.bincount(centroids, minlength=len(centroids))
        table = self.table.assign(reads=counts.sum(axis=1), variants=sizes)
        return SequenceTable(table.iloc[order].reset_index(drop=True), counts[order])


class MethodResults:
    """The detections of one method, or of one imported result.

    Attributes
    ----------
    taxa
        TAXON_COLUMNS, `reads` and flags, by descending reads. It includes the taxon `unknown`.
    pcr_counts
        Read counts, of shape (taxon_count, pcr_count).
    is_named
        For each taxon, whether it is not `unknown`.
    """

    def __init__(self, files: MethodFiles, run: RunResults) -> None:
        self.files, self.name, self._run = files, files.name, run
        detections = read_parquet(files.detections)
        rows = pd.factorize(detections["lineage"])[0]
        taxa = detections.iloc[np.unique(rows, return_index=True)[1]][TAXON_COLUMNS]
        shape = len(taxa), len(run.pcrs)
        counts = build_count_matrix(rows, run.get_pcr_rows(detections), detections["reads"], shape)
        taxa = taxa.reset_index(drop=True).assign(reads=counts.sum(axis=1))
        for name in detections.columns.intersection(["inferred", "new_record"]):
            flags = detections[name].to_numpy(bool, na_value=False)
            taxa[name] = np.bincount(rows, flags, len(taxa)) > 0
        taxa = taxa.sort_values(["reads", "lineage"], ascending=[False, True])
        self.pcr_counts = counts[taxa.index.to_numpy()]
        self.taxa = taxa.reset_index(drop=True)
        self.is_named = np.asarray(self.taxa["taxon"] != UNKNOWN)

    @cached_property
    def labels(self) -> list[str]:
        """A unique label for each taxon: its name, followed by its lineage if it is a homonym."""
        names = self.taxa["taxon"].tolist()
        name_counts = Counter(names)
        return [
            name if name_counts[name] == 1 else f"{name} ({lineage})"
            for name, lineage in zip(names, self.taxa["lineage"].tolist(), strict=True)
        ]

    @cached_property
    def sample_counts(self) -> csr_array:
        """Read counts, of shape (taxon_count, sample_count)."""
        return self._run.sum_by_sample(self.pcr_counts)

    @cached_property
    def field_counts(self) -> csr_array:
        """`sample_counts`, with zeros in the row of `unknown` and in the columns of controls."""
        return mask_counts(self.sample_counts, self.is_named, self._run.is_field_sample)

    @cached_property
    def calls(self) -> pd.DataFrame | None:
        """The assignment of each sequence in each sample, if assignments depend on the sample."""
        return read_parquet(self.files.calls) if self.files.calls else None

    @cached_property
    def sequences(self) -> SequenceTable:
        """The curated sequences, each with one assignment.

        `inferred` marks a taxon that is a species without a barcode, and `best_inferred` marks
        such a `best_species`.
        """
        kept = self._run.read_sequences(self.files.variants, self.files.kept)
        table = read_parquet(self.files.assignments)
        if self.calls is not None:
            table = pd.concat([_select_overriding_calls(self.calls, table)[table.columns], table])
        table = table.iloc[find_rows(kept.table["id"], table)].reset_index(drop=True)
        table = table.assign(inferred=is_inferred(table), best_inferred=table["inferred"])
        columns = {name: kept.table[name] for name in ("sequence", "reads", "motu")}
        return SequenceTable(table.assign(**columns), kept.pcr_counts)

    def sum_reads_by_assignment(self) -> pd.Series[int]:
        """Return the curated reads by lineage, under the assignments that ignore the sample."""
        if self.calls is None:
            return self.taxa.set_index("lineage")["reads"]
        kept, assignments = self.sequences.table, read_parquet(self.files.assignments)
        lineages = assignments["lineage"].array.take(find_rows(kept["id"], assignments))
        return kept["reads"].groupby(lineages).sum()

    @cached_property
    def representative_calls(self) -> pd.DataFrame:
        """For each lineage (the index), the call of its most abundant curated sequence."""
        calls = self.sequences.table
        if self.calls is not None:
            calls = calls[["id"]].merge(self.calls, on="id")
        return calls.drop_duplicates("lineage").set_index("lineage")


def _select_overriding_calls(calls: pd.DataFrame, assignments: pd.DataFrame) -> pd.DataFrame:
    """Select the per-sample calls that replace a sequence's assignment, the least specific first.

    They replace it if all samples agree, or if no sample's call lies within the assigned taxon.
    """
    calls = calls.drop_duplicates(["id", "lineage"])
    differing = calls[calls["id"].duplicated(keep=False)]
    assigned = assignments["lineage"].take(find_rows(differing["id"], assignments))
    columns = (column.tolist() for column in (differing["id"], differing["lineage"], assigned))
    confirmed_ids = {
        id_
        for id_, called_lineage, assigned_lineage in zip(*columns, strict=True)
        if not assigned_lineage or f"{called_lineage};".startswith(f"{assigned_lineage};")
    }
    calls = calls[~calls["id"].isin(confirmed_ids)]
    return calls.iloc[np.argsort((calls[list(MAIN_RANKS)] != "").sum(axis=1), kind="stable")]


def is_inferred(calls: pd.DataFrame) -> NDArray[np.bool_]:
    """Mark the calls of a species without a barcode.

    The column `inferred` also marks a higher taxon whose best species has no barcode.
    """
    return np.asarray(calls["inferred"].fillna(False) & (calls["species"] != ""), bool)
