from dataclasses import replace

import pytest

from fyke.core.errors import DataError
from fyke.ecology.controls import check_controls, read_expected
from fyke.results.run_results import RunResults
from helpers.results import make_barcode, make_lineage, make_pcr, write_run

ALBA, BRUNA = make_lineage("alba"), make_lineage("bruna")


def run_check(directory, expected):
    pcrs = [make_pcr("mock", control="positive"), make_pcr("a")]
    reads = {ALBA: {"mock": 90, "a": 5}, BRUNA: {"mock": 7}, "Aliidae": {"mock": 3}}
    run, methods = write_run(directory, pcrs, {"ecotag": reads})
    (directory / "expected.csv").write_text(expected)
    table = check_controls(RunResults(replace(run, expected=directory / "expected.csv"), methods))
    return table[["sample", "status", "reads"]].to_numpy().tolist()


def test_a_control_is_compared_with_taxa_and_sequences(tmp_path):
    expected = f"taxon,sequence\nfictus_alba,\n,{make_barcode(BRUNA)}\nNullus nemo,\n"
    assert run_check(tmp_path, expected) == [
        ["mock", "found", 90],
        ["mock", "found", 7],
        ["mock", "missing", 0],
        ["mock", "unexpected", 3],
    ]


def test_the_control_of_another_marker_is_ignored(tmp_path):
    assert run_check(tmp_path, "sample,taxon\nmock of COI,Fictus alba\n") == []


def test_a_misspelt_control_is_rejected(tmp_path):
    (tmp_path / "expected.csv").write_text("sample,taxon\n,Fictus\nmock,Fictus\nmokc,Fictus\n")
    with pytest.raises(DataError, match=r"^.*row 4, column sample: the sheet has no sample 'mokc'"):
        read_expected(tmp_path / "expected.csv", {"mock", "a"})


def test_without_a_reference_no_taxon_is_reported_missing(tmp_path):
    run, _ = write_run(tmp_path, [make_pcr("m", control="positive")], {}, unnamed={ALBA: {"m": 9}})
    (tmp_path / "expected.csv").write_text(
        f"taxon,sequence\nFictus bruna,\n,{make_barcode(ALBA)}\n"
    )
    table = check_controls(RunResults(replace(run, expected=tmp_path / "expected.csv"), []))
    assert table["status"].tolist() == ["found"]
