"""Per-sample calls and the flags `inferred` and `new_record` reach every table of the report."""

import html
import re
from dataclasses import replace

import pandas as pd
import pytest

from fyke.core.frames import read_parquet, write_parquet
from fyke.core.schemas import ASSIGNMENTS, DETECTIONS, REMOVED
from fyke.results.run_results import RunResults
from helpers.results import (
    make_lineage,
    make_pcr,
    make_taxon,
    read_tsv,
    write_run,
    write_test_report,
)

ALBA, BRUNA, NOVA, GENUS = (
    make_lineage("alba"),
    make_lineage("bruna"),
    make_lineage("nova"),
    "Fictidae;Fictus",
)


def add_calls(directory, method, lineages):
    """`lineages` is {sample: lineage} for the method's one sequence."""
    assignments = read_parquet(method.assignments)
    calls = [
        assignments.assign(sample=sample, **make_taxon(lineage), inferred=lineage == NOVA)
        for sample, lineage in lineages.items()
    ]
    write_parquet(directory / "calls.parquet", pd.concat(calls), ASSIGNMENTS)
    return replace(method, calls=directory / "calls.parquet")


def extract_text(page):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page.read_text("utf-8"))).split())


@pytest.mark.parametrize(
    ("lineages", "name"),
    [
        ({"a": ALBA, "b": GENUS}, "Fictus alba"),
        ({"a": BRUNA, "b": GENUS}, "Fictus"),
        ({"a": BRUNA, "b": NOVA}, "Fictus bruna"),
    ],
)
def test_a_motu_keeps_no_name_that_all_its_samples_reject(tmp_path, lineages, name):
    run, [method] = write_run(
        tmp_path, [make_pcr("a"), make_pcr("b")], {"m": {ALBA: {"a": 9, "b": 9}}}
    )
    results = RunResults(run, [add_calls(tmp_path, method, lineages)])
    assert results.curated.motus.table["taxon"].tolist() == [name]


def test_a_positive_control_is_checked_by_the_names_in_that_control(tmp_path):
    pcrs = [make_pcr("mock", control="positive"), make_pcr("a")]
    run, [method] = write_run(tmp_path, pcrs, {"m": {GENUS: {"mock": 9, "a": 9}}})
    (tmp_path / "expected.tsv").write_text("taxon\nFictus nova\nFictus alba\n")
    method = add_calls(tmp_path, method, {"mock": NOVA, "a": ALBA})
    write_test_report(tmp_path, replace(run, expected=tmp_path / "expected.tsv"), [method])
    table = read_tsv(tmp_path / "comparison/positive_controls.tsv")
    assert table[["status", "inferred"]].values.tolist() == [
        ["found", "true"],
        ["missing", "false"],
    ]


def test_the_remaining_reads_of_a_taxon_include_those_that_calls_refine(tmp_path):
    run, [method] = write_run(tmp_path, [make_pcr("a")], {"m": {GENUS: {"a": 900}}})
    detections = read_parquet(method.detections)
    write_parquet(method.detections, detections.assign(**make_taxon(ALBA)), DETECTIONS)
    removed = detections.assign(reads=7, reason="tag_jump", id="", folded_into="", folded_reads=0)
    write_parquet(method.removed, removed, REMOVED)
    page = write_test_report(tmp_path, run, [add_calls(tmp_path, method, {"a": ALBA})])
    assert "Fictus tag jump 7 1 900" in extract_text(page)


def test_an_inferred_species_is_marked_wherever_it_is_shown(tmp_path):
    methods = {"phylo": {("x", NOVA): {"a": 9}}, "ecotag": {("x", GENUS): {"a": 9}}}
    run, files = write_run(tmp_path, [make_pcr("a")], methods)
    for path, schema in ((files[0].assignments, ASSIGNMENTS), (files[0].detections, DETECTIONS)):
        write_parquet(path, read_parquet(path).assign(inferred=True), schema)
    text = extract_text(write_test_report(tmp_path, run, files))
    assert "The most reads come from Fictus nova (inferred)" in text
    assert "Fictus nova (inferred) (100%)" in text
    assert "Fictus nova (inferred)" in (tmp_path / "figures/heat_map.svg").read_text("utf-8")
    assert read_tsv(tmp_path / "comparison/species.tsv")["inferred"].tolist() == ["true"]
    assert read_tsv(tmp_path / "comparison/disagreements.tsv")["inferred"].tolist() == ["phylo"]


def test_a_species_listed_for_one_region_is_a_new_record_in_another(tmp_path):
    pcrs = [make_pcr(region, region=region) for region in ("North", "South", "East")]
    checklist = tmp_path / "checklist.csv"
    checklist.write_text("region,species\nNorth,Fictus alba\nSouth,Fictus cana\n")
    reads = {ALBA: {"North": 9, "South": 9}, BRUNA: {"East": 9}}
    run, [method] = write_run(tmp_path, pcrs, {"m": reads}, checklist)
    detections = read_parquet(method.detections)
    write_parquet(
        method.detections, detections.assign(new_record=detections["pcr"] == "South"), DETECTIONS
    )
    text = extract_text(write_test_report(tmp_path, run, [method]))
    assert "1 new record. The checklist lacks Fictus alba where" in text
    assert "New record for South." in text
