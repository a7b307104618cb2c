"""The stage that writes every export."""

from pathlib import Path

from fyke.core.atomic import atomic_path
from fyke.curation.stop_codons import flag_stop_codons
from fyke.results.asv_table import write_asvs
from fyke.results.exports.formats import (
    OtuTable,
    write_biom,
    write_gbif,
    write_obitools_fasta,
    write_phyloseq,
)
from fyke.results.exports.workbook import write_workbook
from fyke.results.run_files import MethodFiles, RunFiles
from fyke.results.run_results import RunResults
from fyke.results.wide import write_wide_table

MOTU_COLUMNS = ["id", "taxon", "rank", "lineage", "inferred", "sequence", "variants"]


def write_exports(
    run: RunFiles,
    methods: list[MethodFiles],
    workbook: Path,
    directory: Path,
    motus: Path,
    asvs: Path,
    asv_sequences: Path,
) -> None:
    """Write the output files, and replace `directory` with one subdirectory per method."""
    results = RunResults(run, methods)
    _write_motus(motus, results)
    write_asvs(asvs, asv_sequences, results)
    tables = {method.name: OtuTable.from_results(results, method) for method in results.methods}
    tables = tables or {"unnamed": OtuTable.from_results(results, None)}
    with atomic_path(directory) as temporary, atomic_path(workbook) as temporary_workbook:
        for name, table in tables.items():
            (temporary / name).mkdir(parents=True)
            write_biom(temporary / name / "table.biom", table)
            write_phyloseq(temporary / name / "phyloseq", table)
            if "sequence" in table.otus:
                write_gbif(temporary / name / "gbif", table)
        if not results.raw_only:
            write_obitools_fasta(temporary / "variants.obitools.fasta", results)
        write_workbook(temporary_workbook, results, next(iter(tables.values())))


def _write_motus(path: Path, run: RunResults) -> None:
    motus, cells = run.curated.motus.table, run.motu_counts.tocoo()
    curation = run.settings["curation"]
    coding = curation["coding"] if curation["enabled"] and not run.raw_only else False
    flags = flag_stop_codons(motus["sequence"].tolist(), coding)
    annotations = motus[MOTU_COLUMNS].assign(stop_codon=flags, reads=motus["reads"])
    samples = run.samples["sample"].tolist()
    write_wide_table(path, annotations, samples, cells.row, cells.col, cells.data)
