"""Readers of reference records from FASTA, GenBank, a table or a QIIME 2 artifact."""

import io
import re
import zipfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from fyke.core.content import READ_ERRORS, Content, read_content
from fyke.core.errors import make_input_error, raise_together
from fyke.core.ranks import MAIN_RANKS
from fyke.core.table_reader import Table, find_header, find_misspelled_headings, parse_table
from fyke.reference.labels import Label, make_label, parse_header, parse_lineage, parse_taxid
from fyke.reference.names import ACCESSION, BINOMIAL, RANKS
from fyke.sequence.alphabet import IUPAC_SYMBOLS, find_invalid_characters, normalise_sequence

# Column keys, in order of preference.
SEQUENCE_KEYS = ("sequence", "nuc", "nucraw", "nucleotides", "aligned_sequence", "seq")
ID_KEYS = ("id", "feature_id", "accession", "processid", "sequenceid", "sequence_id", "seqid")
LINEAGE_KEYS = ("lineage", "taxonomy", "taxon")
RANK_KEYS = {rank: (rank, f"{rank}_name") for rank in RANKS} | {
    "domain": ("domain", "superkingdom"),
    "species": ("species", "species_name", "scientific_name", "scientificname"),
}
LABEL_KEYS = {*LINEAGE_KEYS, *(key for keys in RANK_KEYS.values() for key in keys)}

MIN_BARCODE_LENGTH, MAX_BARCODE_LENGTH = 10, 30_000
MAX_HEADER_LENGTH = 100_000
IUPAC_SEQUENCE = re.compile(f"[{IUPAC_SYMBOLS[1:]}]*")
FASTA_START = re.compile(r"(?:[ \t]*(?:[#;].*)?\n)*[ \t]*>")
GENBANK_START = re.compile(r"^LOCUS  ", re.MULTILINE)


class Record(NamedTuple):
    id: str
    sequence: str  # normalised, but not validated
    label: Label


def read_records(path: Path) -> list[Record]:
    """Read all records in file order. The format is detected from the content."""
    content = read_artifact_content(path)
    if is_fasta(content):
        return list(_parse_fasta_records(path, str(content)))
    if isinstance(content, str) and GENBANK_START.search(content[:1000]):
        return list(_parse_genbank_records(path, content))
    table = parse_sequence_table(path, content, {*LABEL_KEYS, *ID_KEYS})
    sequences = map(normalise_sequence, get_first_column(table, SEQUENCE_KEYS))
    columns = get_first_column(table, ID_KEYS), sequences, parse_table_labels(table)
    return [
        Record(record_id or f"row {number}", "" if bases == "NONE" else bases, label)
        for (number, _), record_id, bases, label in zip(table.rows, *columns, strict=True)
    ]


def read_artifact_content(path: Path) -> Content:
    """Read a file, or the single data file of a QIIME 2 artifact (`.qza`)."""
    if path.suffix.lower() != ".qza" or not path.is_file():
        return read_content(path)
    try:
        with zipfile.ZipFile(path) as archive:
            (member,) = filter(re.compile(r"[^/]+/data/[^/]+").fullmatch, archive.namelist())
            return io.TextIOWrapper(archive.open(member), encoding="utf-8-sig").read()
    except (zipfile.BadZipFile, ValueError, *READ_ERRORS):
        cause = "the file is not a QIIME 2 artifact with one text file"
        remedy = "Provide a complete FeatureData[Sequence] or FeatureData[Taxonomy] artifact"
        raise make_input_error(path, cause, remedy) from None


def describe_invalid_bases(sequence: str) -> str:
    """Return why a normalised sequence is unusable, as a `reason` of the rejection table, or ""."""
    if not IUPAC_SEQUENCE.fullmatch(sequence):
        return f"it holds characters that are no DNA: {find_invalid_characters(sequence)[:20]}"
    return "" if sequence else "it has no sequence"


def is_fasta(content: Content) -> bool:
    return isinstance(content, str) and bool(FASTA_START.match(content[:10_000]))


def parse_fasta(text: str) -> Iterator[tuple[str, str]]:
    """Yield each header and its normalised sequence. Unlike in Biopython, `>` may be indented."""
    for entry in re.split(r"\n[ \t]*>", "\n" + text)[1:]:
        header, _, lines = entry.partition("\n")
        yield header.strip(), normalise_sequence(lines)


def parse_sequence_table(path: Path, content: Content, other_keys: set[str]) -> Table:
    """Parse a table that must have a sequence column. `other_keys` help to locate its header."""
    header = find_header(content, {*SEQUENCE_KEYS, *other_keys})
    table = parse_table(path, content, header) if header else None
    if table is None or not any(key in table for key in SEQUENCE_KEYS):
        cause = "the file is neither FASTA nor a table with a column 'sequence'"
        raise make_input_error(path, cause, "Start each FASTA record with '>', or add that column")
    return table


def get_first_column(table: Table, keys: tuple[str, ...]) -> list[str]:
    """Return the column of the first of `keys` that `table` has, or empty strings."""
    return table.get_column(table.find_key(keys))


def parse_table_labels(table: Table) -> list[Label]:
    """Parse each row's label from the rank columns, or else a lineage column, and the taxid."""
    ranks = [rank for rank, keys in RANK_KEYS.items() if any(key in table for key in keys)]
    absent_ranks = [rank for rank in MAIN_RANKS if rank not in ranks]
    raise_together(find_misspelled_headings(table, absent_ranks, LABEL_KEYS))

    @cache
    def parse_row(lineage: str, taxid: str, *names: str) -> Label:
        taxa = list(zip(ranks, names, strict=True))
        if ranks and "species" not in ranks and ";" not in lineage and BINOMIAL.match(lineage):
            taxa.append(("species", lineage))
        label = make_label(taxa)
        if lineage and (not label.lineage or (";" in lineage and len(ranks) < 3)):
            label = parse_lineage(lineage)
        return label._replace(taxid=parse_taxid(taxid))

    # BOLD has its own taxids, which would identify other taxa in NCBI's taxonomy.
    is_bold = "processid" in table
    taxids = [""] * len(table) if is_bold else get_first_column(table, ("taxid", "tax_id"))
    lineages = get_first_column(table, LINEAGE_KEYS)
    rank_columns = [get_first_column(table, RANK_KEYS[rank]) for rank in ranks]
    return list(map(parse_row, lineages, taxids, *rank_columns, strict=True))


def _parse_fasta_records(path: Path, text: str) -> Iterator[Record]:
    for number, (header, sequence) in enumerate(parse_fasta(text), 1):
        if len(header) > MAX_HEADER_LENGTH:
            cause = f"the header is longer than {MAX_HEADER_LENGTH:,} characters"
            raise make_input_error(path, cause, "Check the file's line endings", f"record {number}")
        record_id, label = parse_header(header)
        # MitoFish joins the accessions of identical sequences, which may be of several species.
        if ";" in record_id and all(map(ACCESSION.fullmatch, accessions := record_id.split(";"))):
            yield from (Record(accession, sequence, label) for accession in accessions)
        else:
            yield Record(record_id or f"record {number}", sequence, label)


def _parse_genbank_records(path: Path, text: str) -> Iterator[Record]:
    from Bio import SeqIO

    remedy = "Download the file again, in GenBank's full format"
    # Biopython would silently merge a truncated record with the next one.
    if not text.rstrip().endswith("//") or len(GENBANK_START.findall(text)) > text.count("\n//"):
        raise make_input_error(path, "a GenBank record is truncated", remedy)
    try:
        for entry in SeqIO.parse(io.StringIO(text), "genbank"):
            names = [*entry.annotations.get("taxonomy", []), entry.annotations.get("organism", "")]
            sources = [feature for feature in entry.features if feature.type == "source"]
            links = sources[0].qualifiers.get("db_xref", []) if sources else []
            taxid = next((parse_taxid(link) for link in links if link.startswith("taxon:")), "")
            sequence = normalise_sequence(str(entry.seq)) if entry.seq.defined else ""
            yield Record(entry.id, sequence, parse_lineage(";".join(names))._replace(taxid=taxid))
    except (ValueError, AssertionError, IndexError) as error:
        raise make_input_error(path, f"the GenBank file cannot be read ({error})", remedy) from None
