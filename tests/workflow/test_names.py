"""Names come back as given, and every declared sample stands in every table."""

import json
import random

import biom
import openpyxl
import pytest

from helpers.commands import (
    assert_same_tables,
    make_run_arguments,
    make_snakemake_command,
    read_result_table,
    run_command,
    run_fyke,
)
from helpers.fastq import INSERT, PRIMERS, draw_sequence, make_amplicon, make_read_pair, write_lane

NAMES = ["001", "1e5", "NA", "A-1", "Río Negro", "a/b", "taxon", "empty", "junk"]


@pytest.fixture(scope="module")
def per_sample(tmp_path_factory):
    """One file pair a sample, each with its own species, but for one empty and one of junk."""
    directory, rng = tmp_path_factory.mktemp("per-sample"), random.Random(1)
    rows, records = ["sample\tr1\tr2\tforward_primer\treverse_primer"], []
    for number, name in enumerate(NAMES):
        barcode = draw_sequence(rng, 60)
        templates = {"empty": [], "junk": [draw_sequence(rng, 120)] * 1500}.get(
            name, [make_amplicon(barcode)] * 200
        )
        lane = write_lane(directory, list(map(make_read_pair, templates)), f"file{number}")
        rows.append("\t".join(map(str, [name, *lane.files, PRIMERS.forward, PRIMERS.reverse])))
        records.append(
            f">{number} Fictiformes;Fictidae;Fictus;Fictus {'abcdefghi'[number] * 4}\n{barcode}\n"
        )
    (directory / "samples.tsv").write_text("\n".join(rows))
    (directory / "reference.fasta").write_text("".join(records))
    run_fyke(*make_run_arguments(directory, directory / "out"))
    return directory


def test_sample_names_come_back_unchanged(per_sample):
    detections = read_result_table(per_sample / "out/ecotag/detections.tsv")
    assert dict(zip(detections["sample"], detections["taxon"], strict=True)) == {
        name: f"Fictus {character * 4}"
        for name, character in zip(NAMES[:7], "abcdefg", strict=True)
    }
    out = per_sample / "out"
    assert sorted(biom.load_table(str(out / "exports/ecotag/table.biom")).ids()) == sorted(NAMES)
    book = openpyxl.load_workbook(out / "results.xlsx")
    assert any(set(next(sheet.values)) >= set(NAMES) for sheet in book)
    page = (out / "report.html").read_text(encoding="utf-8")
    assert [name for name in NAMES if f">{name}</td>" not in page] == []


def test_empty_samples_stay_with_zeros_and_a_reason(per_sample):
    for name in (
        "ecotag/taxa.tsv",
        "variants.tsv",
        "motus.tsv",
        "exports/ecotag/phyloseq/otu_table.tsv",
    ):
        header = (per_sample / "out" / name).read_text().splitlines()[0].split("\t")
        assert sorted(header[-len(NAMES) :]) == sorted(NAMES)
        assert (read_result_table(per_sample / "out" / name)[["empty", "junk"]] == "0").all(
            axis=None
        )
    pcrs = read_result_table(per_sample / "out/ecotag/pcrs.tsv")
    assert set(pcrs.loc[pcrs["failed"] == "true", "sample"]) == {"empty", "junk"}
    fates = read_result_table(per_sample / "out/reads.tsv")
    assert fates.loc[fates["pcr"] == "empty", ["fate", "reads"]].to_numpy().tolist() == [
        ["kept", 0]
    ]
    assert fates.loc[fates["fate"] == "no_primer", "reads"].tolist() == [1500]


def test_per_sample_files_share_jobs_and_any_batching_gives_the_same(per_sample, tmp_path):
    assert len(list((per_sample / "out/logs").glob("reads.*.log"))) == 1
    (tmp_path / "config.yaml").write_text("sharding: {batch_mb: 0.012, shards: 2}")
    run_fyke(
        *make_run_arguments(per_sample, tmp_path / "out"), "--config", tmp_path / "config.yaml"
    )
    assert len(list((tmp_path / "out/logs").glob("reads.*.log"))) > 1
    assert_same_tables(tmp_path / "out", per_sample / "out")


def test_runs_that_reuse_names_under_markers_that_yaml_would_respell(tmp_path):
    """Through plain Snakemake. The reads of the second marker have their primers cut."""
    rng = random.Random(3)
    contaminants = {"spring": draw_sequence(rng, 60), "autumn": draw_sequence(rng, 60)}
    rows = ["sample,marker,control,r1,r2,forward_primer,reverse_primer"]
    for run, contaminant in contaminants.items():
        (tmp_path / run).mkdir()
        lane = write_lane(
            tmp_path / run, [make_read_pair(make_amplicon(contaminant))] * 20, "blank"
        )
        rows.append(f"blank,001,negative,{lane.r1},{lane.r2},{PRIMERS.forward},{PRIMERS.reverse}")
    lane = write_lane(tmp_path, [make_read_pair(INSERT, 50)] * 30)
    rows.append(f"pond,no,,{lane.r1},{lane.r2},none,none")
    (tmp_path / "samples.csv").write_text("\n".join(rows))
    (tmp_path / "one.fasta").write_text(f">1 Fictidae;Fictus;Fictus unus\n{INSERT}\n")
    (tmp_path / "config.yaml").write_text(
        "samples: samples.csv\nout: 010\nmethods: ecotag\nreport: {title: 1.10}\n"
        "markers: {001: {}, no: {reference: one.fasta}}"
    )
    command = [*make_snakemake_command(tmp_path / "config.yaml"), "--config", "seed=4"]
    run_command(command, cwd=tmp_path / "spring")
    out = tmp_path / "010"
    variants = read_result_table(out / "001/variants.tsv").set_index("sequence")
    for run, contaminant in contaminants.items():
        assert variants[f"{run}_blank/blank"].to_dict() == dict.fromkeys(
            contaminants.values(), "0"
        ) | {contaminant: "20"}
    detections = read_result_table(out / "no/ecotag/detections.tsv")
    assert detections[["taxon", "reads"]].to_numpy().tolist() == [["Fictus unus", 30]]
    settings = json.loads((out / "provenance.json").read_text())["settings"]
    assert (settings["report"]["title"], settings["seed"]) == ("1.10", 4)
