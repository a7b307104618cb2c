"""Writes the tables of a small curated run, for tests of the stages that follow curation."""

import hashlib
import json
from pathlib import Path

import pandas as pd

from fyke import __version__
from fyke.core import schemas
from fyke.core.frames import write_parquet
from fyke.core.ranks import MAIN_RANKS
from fyke.ecology.settings import ComparisonSettings
from fyke.pipeline.config import load_config
from fyke.pipeline.paths import EXPORT_RESULTS
from fyke.report.page import write_report
from fyke.report.settings import ReportSettings
from fyke.results.exports.stage import write_exports
from fyke.results.run_files import MethodFiles, RunFiles
from fyke.sequence.alphabet import compute_sequence_id

RANKS = ("family", "genus", "species")
SPECIAL_NAMES = ["001", "1e5", "<script>", "=1+1", "A-1 \"é\"; b='c'", "NA", "mailto:a", "{=1+1}"]


def make_pcr(name, sample=None, **metadata):
    empty = dict.fromkeys(["control", "site", "region"], "")
    row = {"library": "lib", "pcr": name, "label": name, "sample": sample or name, **empty}
    return row | {"latitude": float("nan"), "longitude": float("nan")} | metadata


def make_barcode(key):
    digest = hashlib.sha512(key.encode()).digest()
    return "".join("ACGT"[byte % 4] for byte in digest)


def make_taxon(lineage):
    """Return the taxon columns of `Family;Genus;Genus species` or a prefix; "" is unknown."""
    names = lineage.split(";") if lineage else []
    ranks = dict.fromkeys(MAIN_RANKS, "") | dict(zip(RANKS, names, strict=False))
    name, rank = (names[-1], RANKS[len(names) - 1]) if names else ("unknown", "")
    return {"taxon": name, "rank": rank, "lineage": lineage, **ranks}


def make_lineage(epithet, genus="Fictus", family="Fictidae"):
    return f"{family};{genus};{genus} {epithet}"


def make_method_files(directory, name, **options):
    tables = ["assignments", "detections", "kept", "variants"]
    return MethodFiles(name, *(Path(directory, name, f"{t}.parquet") for t in tables), **options)


def write_run(directory, pcrs, methods, checklist=None, extra_fates=(), unnamed=None):
    """Write a run, and return its `RunFiles` and the `MethodFiles` of each method.

    `methods` maps a name to {lineage: {PCR: reads}}. A key (sequence key, lineage) lets methods
    assign one sequence differently. `unnamed` gives the reads of a run without methods, and
    `extra_fates` further rows of the fate table.
    """
    pcrs = pd.DataFrame(pcrs)
    names = ["pcrs", "fates", "variants", "occurrences", "libraries"]
    paths = [directory / f"{name}.parquet" for name in names]
    run = RunFiles(*paths, directory / "provenance.json", checklist=checklist)
    tables = [_make_occurrences(pcrs, reads) for reads in [*methods.values(), unnamed or {}]]
    occurrences = pd.concat(tables).drop_duplicates(["id", "pcr"])
    variants = occurrences.groupby(["id", "sequence"], as_index=False)[["reads"]].sum()
    kept = pcrs["pcr"].map(occurrences.groupby("pcr")["reads"].sum()).fillna(0).astype(int)
    fates = pcrs[["library", "pcr"]].assign(fate="kept", reads=kept).to_numpy().tolist()
    fates = pd.DataFrame([*fates, *extra_fates], columns=schemas.FATES.names)
    libraries = fates.groupby("library", as_index=False)[["reads"]].sum()
    libraries = libraries.assign(reversed_reads=0, phred_offset=33, binned_qualities=False)
    write_parquet(run.pcrs, pcrs, schemas.PCRS)
    write_parquet(run.fates, fates, schemas.FATES)
    write_parquet(run.variants, variants, schemas.VARIANTS)
    write_parquet(run.occurrences, occurrences[schemas.OCCURRENCES.names], schemas.OCCURRENCES)
    write_parquet(run.libraries, libraries, schemas.LIBRARIES)
    run.provenance.write_text(json.dumps(_make_provenance()))
    return run, [_write_method(run, *method) for method in zip(methods, tables, strict=False)]


def _make_occurrences(pcrs, reads):
    rows = []
    for key, by_pcr in reads.items():
        key, lineage = (key, key) if isinstance(key, str) else key
        sequence = make_barcode(key)
        id_ = compute_sequence_id(sequence)
        rows += [(id_, sequence, lineage, name, count) for name, count in by_pcr.items() if count]
    table = pd.DataFrame(rows, columns=["id", "sequence", "lineage", "pcr", "reads"])
    table = table.astype(dict.fromkeys(table, "str") | {"reads": int})
    return table.merge(pcrs[["library", "pcr", "sample"]])


def _write_method(run, name, kept):
    directory = run.pcrs.parent
    removed = directory / name / "removed.parquet"
    raw_reads = name.endswith("-raw")
    files = make_method_files(
        directory, name, fates=run.fates, removed=removed, raw_reads=raw_reads
    )
    taxa = pd.DataFrame(
        map(make_taxon, kept["lineage"].unique()), columns=list(make_taxon("")), dtype="str"
    )
    assignments = kept[["id", "lineage"]].drop_duplicates().merge(taxa)
    assignments = assignments.assign(
        confidence=0.97,
        best_species=assignments["species"],
        best_probability=0.97,
        novel=False,
        inferred=False,
        candidates="",
    )
    by_taxon = kept.groupby(["library", "pcr", "sample", "lineage"], as_index=False)
    detections = by_taxon[["reads"]].sum().merge(taxa).assign(inferred=False)
    files.variants.parent.mkdir(exist_ok=True)
    files.variants.write_bytes(run.variants.read_bytes())
    write_parquet(files.assignments, assignments, schemas.ASSIGNMENTS)
    write_parquet(files.detections, detections, schemas.DETECTIONS)
    write_parquet(files.kept, kept[schemas.OCCURRENCES.names], schemas.OCCURRENCES)
    write_parquet(removed, pd.DataFrame(columns=schemas.REMOVED.names), schemas.REMOVED)
    return files


def _make_provenance():
    settings = load_config().model_dump(mode="json")
    return {"fyke": __version__, "versions": {"python": "3"}, "settings": settings, "inputs": {}}


def write_test_report(directory, run, methods, threads=1, **comparison):
    """Write the report and the comparison under `directory`, and return the page's path."""
    outputs = directory / "report.html", directory / "figures", directory / "comparison"
    settings = ReportSettings(), ComparisonSettings(**comparison)
    write_report(run, methods, *settings, 0, threads, *outputs)
    return outputs[0]


def write_test_exports(directory, run, methods):
    """Write the outputs of the rule `exports` under `directory`, and return it."""
    write_exports(run, methods, *(directory / name for name in EXPORT_RESULTS))
    return directory


def read_tsv(path):
    return pd.read_csv(path, sep="\t", dtype=str, keep_default_na=False)
