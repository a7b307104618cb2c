import subprocess
import sys
from dataclasses import replace

import biom
import h5py
import openpyxl
import pandas as pd
import pytest

from fyke.core.frames import read_parquet, write_parquet
from fyke.core.schemas import ASSIGNMENTS
from fyke.results.exports import workbook
from fyke.results.obitools_import import read_variants
from helpers.results import (
    SPECIAL_NAMES,
    make_barcode,
    make_lineage,
    make_pcr,
    make_taxon,
    read_tsv,
    write_run,
    write_test_exports,
)

SAMPLES = [*SPECIAL_NAMES, "Ø empty", "Øø blank"]
ALBA, WORKING_NAME = make_lineage("alba"), make_lineage("sp. 2")
READS = {
    ALBA: {name: 100 + number for number, name in enumerate(SPECIAL_NAMES)},
    WORKING_NAME: {"001": 30},
    "": {"NA": 20},
    "Hominidae": {SAMPLES[-1]: 10},
}
ALBA_ROW = [*READS[ALBA].values(), 0, 0]


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    directory = tmp_path_factory.mktemp("exports")
    metadata = {"latitude": 4.5, "longitude": -53.25, "eventDate": "2024-05-01", "mg/l": "=2"}
    metadata |= {"Taxonomy": "fish", ".": "x", "id": "7"}
    pcrs = [
        make_pcr(name, control="negative" * (name == SAMPLES[-1]), **metadata) for name in SAMPLES
    ]
    return write_test_exports(
        directory, *write_run(directory, pcrs, {"ecotag": READS, "cnn-raw": READS})
    )


def test_names_that_look_like_formulas_or_numbers_stay_text_in_the_workbook(exported):
    book = openpyxl.load_workbook(exported / "results.xlsx")
    assert book.sheetnames == [
        *("Taxa ecotag", "Taxa cnn-raw", "MOTUs", "Samples", "Reads", "About")
    ]
    header, first, *_ = book["Taxa ecotag"].values
    assert list(header[5:]) == SAMPLES
    assert (first[0], list(first[5:])) == ("Fictus alba", ALBA_ROW)
    assert [cell.value for cell in book["Samples"]["A"]] == ["sample", *SAMPLES]
    cells = [cell for sheet in book for row in sheet.iter_rows() for cell in row]
    assert not [cell.value for cell in cells if cell.data_type == "f" or cell.hyperlink]


def test_a_table_too_wide_for_excel_is_left_out_with_a_note(tmp_path, monkeypatch):
    monkeypatch.setattr(workbook, "MAX_EXCEL_COLUMNS", 8)
    write_test_exports(
        tmp_path, *write_run(tmp_path, list(map(make_pcr, SAMPLES)), {"ecotag": READS})
    )
    book = openpyxl.load_workbook(tmp_path / "results.xlsx")
    assert "Taxa ecotag" not in book.sheetnames
    assert "Too large" in dict(book["About"].values)["Taxa ecotag"]


@pytest.mark.slow
def test_biom_format_validates_and_reads_the_table(exported):
    path = exported / "exports" / "ecotag" / "table.biom"
    command = [
        sys.executable,
        "-c",
        "from biom.cli import cli; cli()",
        "validate-table",
        "-i",
        path,
    ]
    assert "is a valid BIOM" in subprocess.run(command, capture_output=True, text=True).stdout
    table = biom.load_table(path)
    first, *_, last = table.ids("observation")
    assert table.ids().tolist() == SAMPLES
    assert table.data(first, "observation").tolist() == ALBA_ROW
    assert table.metadata(last, "observation")["taxonomy"] == ["f__Hominidae", "g__", "s__"]
    assert table.metadata(SAMPLES[-1])["control"] == "negative"
    assert table.metadata("001")["mg/l"] == "=2"
    with h5py.File(path) as file:
        assert file.attrs["format-version"].tolist() == [2, 1]


def test_the_phyloseq_tables_share_their_ids_and_keep_names_as_given(exported):
    directory = exported / "exports" / "ecotag" / "phyloseq"
    otus, taxa = read_tsv(directory / "otu_table.tsv"), read_tsv(directory / "tax_table.tsv")
    assert (
        list(otus.columns[1:])
        == read_tsv(directory / "sample_data.tsv")["sample"].tolist()
        == SAMPLES
    )
    assert otus["id"].tolist() == taxa["id"].tolist()
    assert otus.iloc[0, 1:].astype(int).tolist() == ALBA_ROW
    assert f">{otus['id'][0]}\n{make_barcode(ALBA)}\n" in (directory / "refseq.fasta").read_text()


def test_a_motu_takes_the_name_that_all_its_samples_give_it(tmp_path):
    genus = "Fictidae;Fictus"
    reads = {(key, genus): {"a": 9 - index, "b": 1} for index, key in enumerate("xyz")}
    run, [method] = write_run(tmp_path, [make_pcr("a"), make_pcr("b")], {"posterior": reads})
    assignments, calls = read_parquet(method.assignments), tmp_path / "calls.parquet"
    in_a = assignments.assign(sample="a", **make_taxon(ALBA), inferred=[False, False, True])
    in_b = pd.concat([in_a.iloc[[0, 2]], assignments.iloc[[1]]]).assign(sample="b")
    write_parquet(calls, pd.concat([in_a, in_b]), ASSIGNMENTS)
    write_test_exports(tmp_path, run, [replace(method, calls=calls)])
    # The second has two names, and the third that of a species with no barcode.
    flags = ["false", "false", "true"]
    for name in ("motus.tsv", "exports/posterior/phyloseq/tax_table.tsv"):
        table = read_tsv(tmp_path / name)
        assert table["taxon"].tolist() == ["Fictus alba", "Fictus", "Fictus alba"]
        assert table["inferred"].tolist() == flags
    metadata = biom.load_table(tmp_path / "exports/posterior/table.biom").metadata(
        axis="observation"
    )
    assert [item["inferred"] for item in metadata] == flags


def test_the_gbif_taxonomy_marks_inferred_species(tmp_path):
    run, [method] = write_run(tmp_path, [make_pcr("a")], {"phylo": {ALBA: {"a": 9}, "": {"a": 5}}})
    names = read_parquet(method.assignments).assign(inferred=True)
    write_parquet(method.assignments, names, ASSIGNMENTS)
    taxonomy = read_tsv(
        write_test_exports(tmp_path, run, [method]) / "exports/phylo/gbif/Taxonomy.tsv"
    )
    assert [remark[:8] for remark in taxonomy["identificationRemarks"]] == ["Inferred", ""]


def test_the_gbif_tables_follow_the_toolkit_s_rules(exported):
    directory = exported / "exports" / "ecotag" / "gbif"
    taxonomy, samples = read_tsv(directory / "Taxonomy.tsv"), read_tsv(directory / "Samples.tsv")
    assert (directory / "OTU_table.tsv").read_text().startswith("\t")  # an empty corner
    otus = read_tsv(directory / "OTU_table.tsv")
    assert taxonomy.columns[0] == samples.columns[0] == "id"
    assert list(otus.columns[1:]) == samples["id"].tolist() == SAMPLES[:-1]
    assert otus.iloc[:, 0].tolist() == taxonomy["id"].tolist()
    names = taxonomy[["scientificName", "taxonRank", "verbatimIdentification"]]
    assert names.to_numpy().tolist() == [
        ["Fictus alba", "species", "Fictus alba"],
        ["Fictus", "genus", "Fictus sp. 2"],
        ["", "", ""],
    ]
    assert taxonomy["DNA_sequence"][0] == make_barcode(ALBA)
    location = samples.loc[0, ["decimalLatitude", "decimalLongitude", "eventDate"]]
    assert location.tolist() == ["4.5", "-53.25", "2024-05-01"]


def test_coordinates_keep_all_their_digits(tmp_path):
    pcrs = [make_pcr("001", latitude=-12.3456789, longitude=143.1234567)]
    write_test_exports(tmp_path, *write_run(tmp_path, pcrs, {"ecotag": {ALBA: {"001": 5}}}))
    for file in ("gbif/Samples.tsv", "phyloseq/sample_data.tsv"):
        assert "-12.3456789\t143.1234567" in (tmp_path / "exports" / "ecotag" / file).read_text()


def test_raw_reads_are_exported_as_taxa_and_never_as_barcodes(exported):
    directory = exported / "exports" / "cnn-raw"
    assert read_tsv(directory / "phyloseq" / "otu_table.tsv")["id"][0] == "Fictus alba"
    assert not (directory / "gbif").exists()


def test_any_name_survives_the_obitools_fasta(exported, tmp_path):
    text = (exported / "exports" / "variants.obitools.fasta").read_text(encoding="ascii")
    named = tmp_path / "named.fasta"
    named.write_text(text.replace(" count=", " scientific_name=root; count="))
    first = read_variants(named)[0]
    assert (first.sequence, first.reads) == (make_barcode(ALBA), READS[ALBA])


@pytest.mark.parametrize("reads", [READS, {}], ids=["some reads", "no reads"])
def test_a_run_without_a_reference_exports_its_sequences(tmp_path, reads):
    write_test_exports(
        tmp_path, *write_run(tmp_path, list(map(make_pcr, SAMPLES)), {}, unnamed=reads)
    )
    table = biom.load_table(tmp_path / "exports" / "unnamed" / "table.biom")
    assert table.shape[0] == len(reads)
    assert openpyxl.load_workbook(tmp_path / "results.xlsx")["MOTUs"].max_row == len(reads) + 1


def test_a_rerun_gives_the_same_bytes_and_drops_the_exports_of_a_removed_method(tmp_path):
    run, methods = write_run(tmp_path, list(map(make_pcr, SAMPLES)), {"ecotag": READS})
    first = write_test_exports(tmp_path / "first", run, methods)
    second = write_test_exports(tmp_path / "second", run, [replace(methods[0], name="old")])
    write_test_exports(second, run, methods)
    one, two = ({p.relative_to(f): p.read_bytes() for p in f.rglob("*.*")} for f in (first, second))
    assert one == two
