"""Writes the OTU table for BIOM, phyloseq and GBIF's toolkit, and the sequences for OBITools."""

import re
import shutil
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import biom
import h5py
import numpy as np
import pandas as pd
from scipy.sparse import csr_array, csr_matrix

from fyke import __version__
from fyke.core.frames import write_tsv
from fyke.core.ranks import MAIN_RANKS, UNKNOWN
from fyke.core.sparse import iterate_rows
from fyke.results.fasta import write_fasta
from fyke.results.run_results import MethodResults, RunResults
from fyke.results.wide import write_wide_table

# BIOM and XLSX require a creation date, and the current one would make reruns differ.
FIXED_CREATION_DATE = datetime(2000, 1, 1)
# Metadata keys that biom parses as lists, or that HDF5 interprets as a group.
RESERVED_BIOM_KEYS = {"taxonomy", "Taxonomy", "KEGG_Pathways", "collapsed_ids", "."}

PHYLOSEQ_SCRIPT = Path(__file__).parent / "templates" / "load.R"

DARWIN_CORE_TERMS = {
    "sample": "id",
    "site": "locationID",
    "region": "higherGeography",
    "latitude": "decimalLatitude",
    "longitude": "decimalLongitude",
}
GBIF_RANKS = ["phylum", "class", "order", "family", "genus"]
GBIF_KINGDOMS = {"Metazoa": "Animalia", "Viridiplantae": "Plantae"}  # by NCBI name
INFERRED_REMARK = "Inferred: the reference has no barcode of this species."
FORMAL_SPECIES_NAME = re.compile(r"[A-Z][a-z]+(?! (?:sp|spp|cf|aff|nr)\b)( [a-z-]+){1,2}")

# OBITools 1 ends an attribute at any semicolon, and evaluates its value as Python 2.
UNSAFE_OBITOOLS_BYTE = re.compile(rb"[^ -~]|[;'\\=]")


@dataclass(frozen=True)
class OtuTable:
    """Read counts of shape (otu_count, sample_count), with the metadata of rows and columns."""

    otus: pd.DataFrame  # `id`, `taxon`, `inferred`, the ranks, and `sequence` unless rows are taxa
    samples: pd.DataFrame
    counts: csr_array

    @classmethod
    def from_results(cls, run: RunResults, method: MethodResults | None) -> OtuTable:
        """The rows are MOTUs, or taxa for a method on unmerged reads, which are not barcodes."""
        # As text, since coordinates need more than the six digits of a result table.
        samples = run.samples.astype(str).where(run.samples.notna(), "")
        if method and method.files.raw_reads:
            return cls(method.taxa.assign(id=method.labels), samples, method.sample_counts)
        motus = (method.sequences if method else run.curated).motus
        return cls(motus.table, samples, run.sum_by_sample(motus.pcr_counts))

    @property
    def ranks(self) -> list[str]:
        """The main ranks at which any OTU has a name."""
        return [rank for rank in MAIN_RANKS if (self.otus[rank] != "").any()] or ["species"]

    def write_counts(self, path: Path, id_heading: str) -> None:
        """Write the counts as TSV, with the OTU ids in a first column named `id_heading`."""
        ids, cells = self.otus[["id"]].set_axis([id_heading], axis=1), self.counts.tocoo()
        samples = self.samples["sample"].tolist()
        write_wide_table(path, ids, samples, cells.row, cells.col, cells.data)


def write_biom(path: Path, table: OtuTable) -> None:
    """Write BIOM 2.1 (HDF5), as QIIME 2 and GBIF's toolkit read it."""
    # biom drops empty names on reading, so each rank has a prefix, such as `g__`.
    prefixed = (
        [f"{rank[0]}__{name}" for name in table.otus[rank].tolist()] for rank in table.ranks
    )
    otu_metadata = [
        {"taxonomy": lineage, "inferred": str(inferred).lower()}
        for inferred, *lineage in zip(table.otus["inferred"].tolist(), *prefixed, strict=True)
    ]
    metadata = table.samples.drop(columns="sample")
    columns = {
        key + "_" * (key in RESERVED_BIOM_KEYS): metadata[key].tolist() for key in metadata.columns
    }
    result = biom.Table(
        csr_matrix(table.counts),
        table.otus["id"].tolist(),
        table.samples["sample"].tolist(),
        otu_metadata,
        [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)],
        type="OTU table",
    )
    with h5py.File(path, "w") as file:
        result.to_hdf5(file, f"Fyke {__version__}", creation_date=FIXED_CREATION_DATE)


def write_phyloseq(directory: Path, table: OtuTable) -> None:
    """Create `directory` with the tables of a phyloseq object, and the R script that loads them."""
    directory.mkdir()
    table.write_counts(directory / "otu_table.tsv", "id")
    write_tsv(directory / "tax_table.tsv", table.otus[["id", *table.ranks, "taxon", "inferred"]])
    write_tsv(directory / "sample_data.tsv", table.samples)
    if "sequence" in table.otus:
        write_fasta(directory / "refseq.fasta", table.otus)
    shutil.copyfile(PHYLOSEQ_SCRIPT, directory / PHYLOSEQ_SCRIPT.name)


def write_gbif(directory: Path, table: OtuTable) -> None:
    """Create `directory` with the three tables of GBIF's toolkit, headed by Darwin Core terms.

    Controls are omitted, since GBIF would publish their reads as occurrences.
    """
    columns = np.flatnonzero(table.samples["control"] == "")
    counts = table.counts[:, columns]
    rows = np.flatnonzero(counts.sum(axis=1))
    table = OtuTable(table.otus.iloc[rows], table.samples.iloc[columns], counts[rows])
    directory.mkdir()
    table.write_counts(directory / "OTU_table.tsv", "")
    write_tsv(directory / "Taxonomy.tsv", _build_gbif_taxonomy(table.otus))
    # A sample sheet column that is named by a term takes precedence, but `id` links the tables.
    samples = table.samples.drop(columns="control").rename(columns={"id": "sheet_id"})
    terms = {name: term for name, term in DARWIN_CORE_TERMS.items() if term not in samples}
    write_tsv(directory / "Samples.tsv", samples.rename(columns=terms))


def _build_gbif_taxonomy(otus: pd.DataFrame) -> pd.DataFrame:
    is_prokaryote = otus["domain"].isin(["Bacteria", "Archaea"])
    columns = (otus[name].tolist() for name in ("taxon", "rank", "species", "genus"))
    names = [_get_scientific_name(*row) for row in zip(*columns, strict=True)]
    return pd.DataFrame(
        {
            "id": otus["id"],
            "DNA_sequence": otus["sequence"],
            "scientificName": [name for name, _ in names],
            "taxonRank": [rank for _, rank in names],
            "kingdom": otus["domain"].where(is_prokaryote, otus["kingdom"].replace(GBIF_KINGDOMS)),
            **{rank: otus[rank] for rank in GBIF_RANKS},
            "verbatimIdentification": otus["taxon"].replace({UNKNOWN: ""}),
            "identificationRemarks": np.where(otus["inferred"], INFERRED_REMARK, ""),
        }
    )


def _get_scientific_name(taxon: str, rank: str, species: str, genus: str) -> tuple[str, str]:
    """Return a name and rank. GBIF accepts neither `unknown` nor a name like `Gobio sp. 2`."""
    if species and not FORMAL_SPECIES_NAME.fullmatch(taxon):
        return (genus, "genus") if genus else ("", "")
    return ("", "") if taxon == UNKNOWN else (taxon, rank)


def write_obitools_fasta(path: Path, run: RunResults) -> None:
    """Write the uncurated sequences as `obiuniq -m sample` does, with each PCR as a sample."""
    keys = [_quote_for_obitools(label) for label in run.pcrs["label"].tolist()]
    ids, sequences = (run.uncurated.table[name].tolist() for name in ("id", "sequence"))
    records = zip(ids, sequences, iterate_rows(run.uncurated.pcr_counts), strict=True)
    with path.open("w", encoding="ascii", newline="\n") as file:
        for id_, sequence, (pcrs, reads) in records:
            counts = zip(pcrs.tolist(), reads.tolist(), strict=True)
            merged = ", ".join(f"{keys[pcr]}: {count}" for pcr, count in counts)
            file.write(f">{id_} count={reads.sum()}; merged_sample={{{merged}}}; \n")
            file.write(f"{sequence.lower()}\n")


def _quote_for_obitools(name: str) -> str:
    escaped = UNSAFE_OBITOOLS_BYTE.sub(lambda match: b"\\x%02x" % ord(match[0]), name.encode())
    return f"'{escaped.decode()}'"
