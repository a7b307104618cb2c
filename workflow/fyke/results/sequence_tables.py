"""The stage that joins the denoised shards into a marker's tables of PCRs, fates and ASVs."""

from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from fyke.core import schemas
from fyke.core.atomic import write_text
from fyke.core.errors import raise_together
from fyke.core.frames import read_parquet, write_parquet, write_tsv
from fyke.core.schemas import PCR_KEY
from fyke.reads.fates import DENOISING_FATES, FATES
from fyke.reads.statistics import ReadStatistics, find_yield_errors, load_statistics
from fyke.results.wide import write_wide_table
from fyke.samplesheet.design import Pcr, make_pcr_labels


def write_sequence_tables(
    sheet: list[Pcr],
    per_pcr: bool,
    statistics: list[Path],
    variant_shards: list[Path],
    occurrence_shards: list[Path],
    pcrs: Path,
    libraries: Path,
    fates: Path,
    variants: Path,
    occurrences: Path,
    reads_tsv: Path,
    variants_tsv: Path | None = None,
    variants_fasta: Path | None = None,
) -> None:
    """Write the tables of one marker. The parameters from `pcrs` onwards are the outputs.

    Parameters
    ----------
    sheet
        The marker's PCRs.
    per_pcr
        Whether to remove an error from each PCR in which it is one. Otherwise a sequence is
        removed only if it is an error in all of its PCRs.
    statistics
        The files of `ReadStatistics`, which may include libraries of other markers.
    variant_shards, occurrence_shards
        The outputs of the denoising jobs.
    """
    library_names = {pcr.library for pcr in sheet}
    entries = [entry for entry in load_statistics(statistics) if entry.library in library_names]
    entries.sort(key=lambda entry: entry.library)
    pcr_keys = {(pcr.library, pcr.name) for pcr in sheet}
    raise_together(find_yield_errors([entry.keep_other_markers(pcr_keys) for entry in entries]))

    pcr_table = _build_pcr_table(sheet)
    sequences = read_parquet(variant_shards).drop_duplicates("id").set_index("id")["sequence"]
    denoised = read_parquet(occurrence_shards)
    if not per_pcr:
        denoised.loc[sequences.index.get_indexer(pd.Index(denoised["id"])) >= 0, "fate"] = "kept"
    kept = denoised.loc[denoised["fate"] == "kept", schemas.OCCURRENCES.names]
    totals = kept.groupby("id")["reads"].sum()
    variant_table = pd.DataFrame({"sequence": sequences, "reads": totals})
    variant_table = variant_table.rename_axis("id").reset_index()
    variant_table = variant_table.sort_values(["reads", "id"], ascending=[False, True])
    rows = pd.Index(variant_table["id"]).get_indexer(kept["id"])
    pcr_index = pd.MultiIndex.from_frame(pcr_table[PCR_KEY])
    columns = pcr_index.get_indexer(pd.MultiIndex.from_frame(kept[PCR_KEY]))
    fate_table = _build_fate_table(entries, sheet, denoised)

    write_parquet(pcrs, pcr_table, schemas.PCRS)
    write_parquet(libraries, _build_library_table(entries), schemas.LIBRARIES)
    write_parquet(fates, fate_table, schemas.FATES)
    write_parquet(variants, variant_table, schemas.VARIANTS)
    write_parquet(occurrences, kept.iloc[np.lexsort((rows, columns))], schemas.OCCURRENCES)
    write_tsv(reads_tsv, fate_table)
    if variants_tsv:
        labels, reads = pcr_table["label"].tolist(), kept["reads"].to_numpy()
        write_wide_table(variants_tsv, variant_table, labels, rows, columns, reads)
    if variants_fasta:
        records = zip(variant_table["id"].tolist(), variant_table["sequence"].tolist(), strict=True)
        write_text(variants_fasta, "".join(f">{name}\n{bases}\n" for name, bases in records))


def _build_pcr_table(sheet: list[Pcr]) -> pd.DataFrame:
    rows = [
        (p.library, p.name, label, p.sample, p.control, p.site, p.region, p.latitude, p.longitude)
        for p, label in zip(sheet, make_pcr_labels(sheet), strict=True)
    ]
    table = pd.DataFrame(rows, columns=schemas.PCRS.names)
    others = pd.DataFrame([pcr.others for pcr in sheet], index=table.index).fillna("")
    table = table.astype({"latitude": float, "longitude": float})
    return table.join(others, rsuffix="_in_sheet")


def _build_library_table(entries: list[ReadStatistics]) -> pd.DataFrame:
    rows = [
        (
            entry.library,
            entry.count_reads(),
            entry.reversed_reads,
            entry.phred_offset,
            entry.binned_qualities,
        )
        for entry in entries
    ]
    return pd.DataFrame(rows, columns=schemas.LIBRARIES.names)


def _build_fate_table(
    entries: list[ReadStatistics], sheet: list[Pcr], denoised: pd.DataFrame
) -> pd.DataFrame:
    """Tabulate the fates, splitting the reads kept before denoising by their fate in it."""
    marker_pcrs = {(pcr.library, pcr.name) for pcr in sheet}
    denoised_reads = Counter(denoised.groupby([*PCR_KEY, "fate"])["reads"].sum().to_dict())
    rows = []
    for entry in entries:
        other_marker_reads = 0
        for pcr, recorded in entry.fates.items():
            key, reads = (entry.library, pcr), Counter(recorded)
            if not pcr:
                reads["other_marker"] = other_marker_reads
            elif key in marker_pcrs:
                split = {fate: denoised_reads[*key, fate] for fate in DENOISING_FATES}
                reads = Counter(recorded | split | {"rare": reads["kept"] - sum(split.values())})
            else:
                other_marker_reads += reads.total()
                continue
            listed_fates = (fate for fate in FATES if reads[fate] or (pcr and fate == "kept"))
            rows += [(*key, fate, reads[fate]) for fate in listed_fates]
    return pd.DataFrame(rows, columns=schemas.FATES.names)
