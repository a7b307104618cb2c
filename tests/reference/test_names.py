import random
import tarfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fyke.core.errors import DataError
from fyke.reference.prepare import load_reference
from fyke.reference.settings import ReferenceSettings

BARCODES = ["".join(random.Random(seed).choices("ACGT", k=60)) for seed in range(4)]
UNCUT = ReferenceSettings(cut=False)


def write_fasta(path, *records):
    """Each record is a header and an index into BARCODES."""
    path.write_text("".join(f">{header}\n{BARCODES[index]}\n" for header, index in records))
    return path


def list_names(reference):
    return [reference.taxonomy.names[node] for node in reference.taxa]


def list_lineages(reference):
    return [reference.taxonomy.format_lineage(node) for node in reference.taxa]


@pytest.mark.parametrize(
    "name",
    [
        "Mammalia sp.",
        "Teleostei sp. QX-2021",
        "Actinopterygii environmental sample",
        "Synthetic construct",
        "Cloning vector pUC19",
        "Eukaryota;Chordata;Mammalia;Mammalia sp.",
        "Eukaryota;Chordata;Teleostei;Teleostei sp.",
        "p__Chordata;c__Mammalia;s__Mammalia_sp",
    ],
)
def test_a_placeholder_of_a_higher_taxon_never_becomes_a_genus(tmp_path, name):
    path = write_fasta(tmp_path / "r.fasta", ("a Capreolus capreolus", 0), (f"b {name}", 0))
    reference, rejected = load_reference(path)
    assert reference.taxonomy.names == ["root", "Capreolus", "Capreolus capreolus"]
    assert [row.id for row in rejected] == ["b"]


def test_a_placeholder_is_placed_where_other_records_or_the_taxonomy_show_its_rank(tmp_path):
    headers = ["a Balaenoptera musculus", "b Balaenoptera sp.", "c Cervinae sp.", "d Dama sp."]
    path = write_fasta(tmp_path / "r.fasta", *zip(headers, range(4), strict=True))
    taxonomy = tmp_path / "taxa.csv"
    taxonomy.write_text("family,subfamily,genus\nCervidae,Cervinae,Dama\n")
    assert list_lineages(load_reference(path, taxonomy)[0])[1:] == [
        "Balaenoptera;Balaenoptera sp.",
        "Cervidae;Cervinae sp.",
        "Cervidae;Dama;Dama sp.",
    ]


@pytest.mark.parametrize(
    ("name", "barcode_indices", "is_merged"),
    [
        ("Alba cf. una", [0], True),
        ("Alba cf una QX-2021", [0, 1], True),
        ("Alba cf. una", [1], False),
        ("Alba aff. una", [0], True),
        ("Alba aff. una", [0, 1], False),
        ("Alba una type A", [1], False),
        ("Alba Una", [1], True),
        ("Alba cf. duo", [0], False),
    ],
)
def test_a_qualified_name_does_not_cost_a_species_its_barcode(
    tmp_path, name, barcode_indices, is_merged
):
    records = [(f"b Albidae;Alba;{name}", index) for index in barcode_indices]
    path = write_fasta(tmp_path / "r.fasta", ("a Albidae;Alba;Alba una", 0), *records)
    reference, _ = load_reference(path, settings=UNCUT)
    assert reference.taxonomy.names[3:] == sorted({"Alba una", "Alba una" if is_merged else name})
    unmerged, _ = load_reference(path, settings=ReferenceSettings(merge_qualified_names=False))
    assert len(set(unmerged.taxa)) == 2


BACTERIUM = "Bacteria;Bacillota;Bacilli;Bacillales;Bacillaceae;Bacillus"
INSECT = "Animalia,Arthropoda,Insecta,Diptera,Albidae"


@pytest.mark.parametrize(
    ("header", "lineage"),
    [
        (
            "AB1.1.1800 Eukaryota;Amorphea;Metazoa;Animalia;Chordata;Tetrapoda;Mammalia;"
            "Rattus norvegicus (Norway rat)",
            "Eukaryota;Metazoa;Chordata;Mammalia;Rattus;Rattus norvegicus",
        ),
        (f"AB1.1.1500 {BACTERIUM};Bacillus subtilis BSn5", f"{BACTERIUM};Bacillus subtilis"),
        (f"AB1.1.1500 {BACTERIUM};uncultured bacterium", BACTERIUM),
        (f"AB1.1.1500 {BACTERIUM};Zea mays", BACTERIUM),
        (
            "AB1.1.1500 Bacteria;Cyanobacteria;Cyanobacteriia;Chloroplast;Zea mays",
            "Bacteria;Cyanobacteria;Cyanobacteriia;Chloroplast",
        ),
        (
            "AB1.1.1800 Eukaryota;Fungi;Eurotiales;Aspergillaceae;Aspergillus;Aspergillus niger",
            "Eukaryota;Fungi;Eurotiales;Aspergillaceae;Aspergillus;Aspergillus niger",
        ),
        (
            f"AAASF001-17|COI-5P|Costa Rica|{INSECT},Albinae,None,Alba,Alba una,None",
            f"{INSECT.replace(',', ';')};Alba;Alba una",
        ),
        (
            f"AAASF001-17|COI-5P|Mexico|{INSECT},Albinae,Alba,Alba una,None",
            f"{INSECT.replace(',', ';')};Alba;Alba una",
        ),
        (f"AAASF001-17|COI-5P|None|{INSECT},None,None,None,None,None", INSECT.replace(",", ";")),
    ],
)
def test_silva_and_bold_headers_give_their_lineages(tmp_path, header, lineage):
    reference, _ = load_reference(write_fasta(tmp_path / "r.fasta", (header, 0)))
    assert list_lineages(reference) == [lineage]
    assert reference.ids[0] in ("AB1.1.1800", "AB1.1.1500", "AAASF001-17")


@pytest.fixture
def mitofish(tmp_path):
    """MitoFish's FASTA file, and the directory of its tables."""
    tables = {
        "seq_taxonid": {"accession": ["OR134897", "OR134896"], "taxon_id": ["13", "4"]},
        "taxonid_speciesid": {"taxon_id": ["13", "4"], "species_id": [3, 4]},
        "speciesid_lineageid": {"species_id": list("333444"), "lineage_id": list("321124")},
        "taxonid_name": {
            "lineage_id": list("1234"),
            "lineage_rank": ["family", "genus", "species", "species"],
            "lineage_name": ["Albidae", "Alba", "Alba una", "Alba duo"],
        },
    }
    directory = tmp_path / "tables"
    directory.mkdir()
    for name, columns in tables.items():
        pq.write_table(pa.table(columns), directory / f"{name}.parquet")
    return write_fasta(tmp_path / "r.fa", ("OR134897;OR134896", 0), ("NC_001960", 1)), directory


@pytest.mark.parametrize("is_archive", [False, True])
def test_mitofish_accessions_get_their_names_from_its_tables(tmp_path, mitofish, is_archive):
    path, tables = mitofish
    if is_archive:
        with tarfile.open(tmp_path / "tables.tar", "w") as archive:
            archive.add(tables, "tables")
    reference, rejected = load_reference(path, tmp_path / "tables.tar" if is_archive else tables)
    assert reference.ids == ["OR134897", "OR134896"]
    assert list_lineages(reference) == ["Albidae;Alba;Alba una", "Albidae;Alba;Alba duo"]
    assert [(row.id, row.reason) for row in rejected] == [("NC_001960", "not in the taxonomy")]


def test_mitofish_without_all_its_tables_is_refused(mitofish):
    path, tables = mitofish
    with pytest.raises(DataError, match="for 3: an accession needs --taxonomy"):
        load_reference(path)
    (tables / "taxonid_name.parquet").unlink()
    with pytest.raises(DataError, match=r"taxonid_name\.parquet is missing"):
        load_reference(path, tables)
