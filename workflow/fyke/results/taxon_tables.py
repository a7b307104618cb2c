"""The stage that curates a method's assigned sequences and writes its tables of taxa."""

from pathlib import Path

import numpy as np
import pandas as pd

from fyke.assignment.stage import Assigner
from fyke.core import schemas
from fyke.core.frames import read_parquet, write_parquet, write_tsv
from fyke.core.ranks import MAIN_RANKS
from fyke.core.schemas import PCR_COLUMNS, TAXON_KEY
from fyke.curation.design import PcrTags
from fyke.curation.settings import CurationSettings
from fyke.curation.stage import curate_sequences, read_occurrences
from fyke.results.wide import write_wide_table


def curate_assigned_sequences(
    track_directory: Path,
    assigner: Assigner,
    tags: list[PcrTags],
    settings: CurationSettings,
    work_directory: Path,
    result_directory: Path,
    filters_artefacts: bool,
) -> None:
    """Curate the occurrences of a track, and sum those that remain by taxon.

    Parameters
    ----------
    track_directory
        Holds the Parquet tables of the rule `sequence_tables`.
    assigner
        Assigns the curated sequences again in their samples, if the sample matters.
    tags
        The library, name, forward tag and reverse tag of each PCR.
    work_directory
        Holds `assignments.parquet`, and receives the method's other Parquet tables and
        `calls.tsv`. The calls have no rows if the sample does not matter.
    result_directory
        Receives `detections.tsv`, `taxa.tsv`, `removed.tsv` and `pcrs.tsv`.
    filters_artefacts
        Whether to look for errors and chimeras: true after obiclean, and for raw windows.
    """
    assignments = read_parquet(work_directory / "assignments.parquet")
    pcrs, fates, variants = (
        read_parquet(track_directory / f"{name}.parquet") for name in ("pcrs", "fates", "variants")
    )
    sequences = variants.merge(assignments, how="left", on="id")
    occurrences = read_occurrences(track_directory / "occurrences.parquet")
    tables = sequences, occurrences, pcrs, fates
    curated = curate_sequences(
        *tables, tags=tags, settings=settings, filters_artefacts=filters_artefacts
    )
    curated.write(
        work_directory / "kept.parquet",
        work_directory / "removed.parquet",
        result_directory / "removed.tsv",
        result_directory / "pcrs.tsv",
    )
    if assigner.depends_on_sample:
        calls = assigner.assign_in_samples(_list_sample_members(curated.kept, variants, pcrs))
        detections = _sum_detections(curated.kept, calls, ["sample", "id"])
    else:
        calls = assignments.head(0).assign(sample="")
        detections = _sum_detections(curated.kept, assignments, ["id"])
    write_parquet(work_directory / "calls.parquet", calls, schemas.ASSIGNMENTS)
    write_parquet(work_directory / "detections.parquet", detections, schemas.DETECTIONS)
    write_tsv(work_directory / "calls.tsv", calls)
    write_tsv(result_directory / "detections.tsv", detections)
    _write_taxa(result_directory / "taxa.tsv", detections, pd.Index(sorted(set(pcrs["sample"]))))


def _list_sample_members(
    kept: pd.DataFrame, variants: pd.DataFrame, pcrs: pd.DataFrame
) -> pd.DataFrame:
    """Return `sample`, `id`, `sequence` and `region` for each sequence of each sample."""
    members = kept[["sample", "id"]].drop_duplicates().sort_values(["sample", "id"])
    members = members.merge(variants[["id", "sequence"]].astype({"sequence": "category"}))
    return members.merge(pcrs.groupby("sample", as_index=False)[["region"]].max())


def _sum_detections(kept: pd.DataFrame, assignments: pd.DataFrame, key: list[str]) -> pd.DataFrame:
    """Sum the reads of each taxon in each PCR, with `assignments` joined on the columns `key`.

    A species is `inferred` in a PCR only if every sequence of it there is.
    """
    flags = ["inferred", *(["new_record"] if "new_record" in assignments else [])]
    taxon_indices = pd.factorize(assignments["lineage"])[0]
    first_rows = np.unique(taxon_indices, return_index=True)[1]
    taxa = assignments[[*TAXON_KEY, *MAIN_RANKS]].take(first_rows).astype(str)
    labels = assignments[[*key, *flags]].assign(taxon_index=taxon_indices)
    occurrences = kept[[*PCR_COLUMNS, "id", "reads"]].merge(labels, on=key)
    groups = occurrences.groupby([*PCR_COLUMNS, "taxon_index"], as_index=False)
    detections = groups.agg({"reads": "sum"} | dict.fromkeys(flags, "min"))
    detections = detections.join(
        taxa.take(detections["taxon_index"].to_numpy()).reset_index(drop=True)
    )
    detections["inferred"] &= detections["species"] != ""
    order = ["library", "pcr", "reads", "lineage"]
    detections = detections.sort_values(order, ascending=[True, True, False, True])
    return detections[[*schemas.DETECTIONS.names, *flags[1:]]]


def _write_taxa(path: Path, detections: pd.DataFrame, samples: pd.Index[str]) -> None:
    flags = detections.columns.intersection(["inferred", "new_record"])
    groups = detections.groupby(TAXON_KEY, as_index=False)
    taxa = groups.agg(dict.fromkeys(flags, "max") | {"reads": "sum"})
    taxa = taxa.sort_values(["reads", "lineage"], ascending=[False, True]).drop(columns="reads")
    taxon_index = pd.MultiIndex.from_frame(taxa[TAXON_KEY])
    rows = taxon_index.get_indexer(pd.MultiIndex.from_frame(detections[TAXON_KEY]))
    columns = samples.get_indexer(pd.Index(detections["sample"]))
    write_wide_table(path, taxa, samples.tolist(), rows, columns, detections["reads"].to_numpy())
