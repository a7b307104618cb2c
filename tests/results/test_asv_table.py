from dataclasses import replace

import pandas as pd
import pytest

from fyke.core.frames import read_parquet, write_parquet
from fyke.core.schemas import ASSIGNMENTS, VARIANTS
from fyke.results.asv_table import write_asvs
from fyke.results.run_results import RunResults
from fyke.sequence.alphabet import compute_sequence_id
from fyke.sequence.joined import JOIN_SPACER
from helpers.results import (
    make_barcode,
    make_lineage,
    make_pcr,
    make_taxon,
    read_tsv,
    write_run,
    write_test_report,
)

ALBA, BRUNA = make_lineage("alba"), make_lineage("bruna")
PCRS = [make_pcr("a1", "a"), make_pcr("a2", "a"), make_pcr("b"), make_pcr("c")]
READS = {("major", ALBA): {"a1": 50, "a2": 40, "b": 100}, ("minor", ALBA): {"b": 7}}
MAJOR, MINOR = map(make_barcode, ["major", "minor"])
MAJOR_ID, MINOR_ID = map(compute_sequence_id, [MAJOR, MINOR])
FASTA = f">{MAJOR_ID}\n{MAJOR}\n>{MINOR_ID}\n{MINOR}\n"


def write_and_read_asvs(directory, run, methods):
    write_asvs(directory / "asvs.tsv", directory / "asvs.fasta", RunResults(run, methods))
    table = read_tsv(directory / "asvs.tsv")
    assert " ".join(table) == "id sequence taxon rank lineage reads a b c"
    return table.to_numpy().tolist(), (directory / "asvs.fasta").read_text()


@pytest.mark.parametrize("first_method", [{}, {"cnn-raw": {BRUNA: {"b": 9}}}], ids=["", "raw"])
def test_haplotypes_of_one_species_keep_their_own_rows(tmp_path, first_method):
    methods = first_method | {"ecotag": READS, "cnn": {("major", BRUNA): {"b": 100}}}
    rows, fasta = write_and_read_asvs(tmp_path, *write_run(tmp_path, PCRS, methods))
    assert rows == [
        [MAJOR_ID, MAJOR, "Fictus alba", "species", ALBA, "190", "90", "100", "0"],
        [MINOR_ID, MINOR, "Fictus alba", "species", ALBA, "7", "0", "7", "0"],
    ]
    assert fasta == FASTA


def test_an_asv_with_another_name_in_one_sample_has_a_row_for_each_name(tmp_path):
    run, [method] = write_run(tmp_path, PCRS, {"posterior": READS})
    assignments, calls = read_parquet(method.assignments), tmp_path / "calls.parquet"
    renamed = assignments[assignments["id"] == MAJOR_ID].assign(sample="a", **make_taxon(BRUNA))
    write_parquet(calls, pd.concat([renamed, assignments.assign(sample="b")]), ASSIGNMENTS)
    rows, fasta = write_and_read_asvs(tmp_path, run, [replace(method, calls=calls)])
    assert rows == [
        [MAJOR_ID, MAJOR, "Fictus alba", "species", ALBA, "100", "0", "100", "0"],
        [MAJOR_ID, MAJOR, "Fictus bruna", "species", BRUNA, "90", "90", "0", "0"],
        [MINOR_ID, MINOR, "Fictus alba", "species", ALBA, "7", "0", "7", "0"],
    ]
    assert fasta == FASTA


def test_a_run_without_a_reference_has_unknown_asvs(tmp_path):
    rows, fasta = write_and_read_asvs(tmp_path, *write_run(tmp_path, PCRS, {}, unnamed=READS))
    assert rows[1] == [MINOR_ID, MINOR, "unknown", "", "", "7", "0", "7", "0"]
    assert fasta == FASTA


def test_windows_of_unmerged_reads_are_not_listed_as_asvs(tmp_path):
    assert write_and_read_asvs(tmp_path, *write_run(tmp_path, PCRS, {"cnn-raw": READS})) == ([], "")


def test_an_asv_of_mates_that_do_not_overlap_is_marked(tmp_path):
    run, [method] = write_run(tmp_path, PCRS, {"ecotag": READS})
    variants = read_parquet(method.variants).replace({MINOR: MINOR + JOIN_SPACER + MAJOR})
    write_parquet(method.variants, variants, VARIANTS)
    write_asvs(tmp_path / "asvs.tsv", tmp_path / "asvs.fasta", RunResults(run, [method]))
    assert read_tsv(tmp_path / "asvs.tsv")["joined"].tolist() == ["false", "true"]
    assert "For 1 ASV, the mates" in write_test_report(tmp_path, run, [method]).read_text()
