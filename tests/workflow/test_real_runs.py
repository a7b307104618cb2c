"""Real sequencing runs, from their raw files to tables."""

import gzip
import re

import pandas as pd
import pytest
from Bio import SeqIO

from helpers.commands import read_result_table, run_fyke


def run_wolf(data, out, *extra_arguments):
    wolf = data / "wolf"
    run_fyke(
        *("run", "--samples", wolf / "wolf_diet_ngsfilter.txt", "--out", out),
        *("--reads", wolf / "wolf_F.fastq.gz", wolf / "wolf_R.fastq.gz", *extra_arguments),
    )
    return out


@pytest.fixture(scope="module")
def wolf(data, tmp_path_factory):
    reference = ["--reference", data / "wolf/db_v05_r117.fasta.gz"]
    taxonomy = ["--taxonomy", data / "wolf/taxdump_derived"]
    return run_wolf(data, tmp_path_factory.mktemp("wolf"), *reference, *taxonomy)


def find_top_taxa(out, method="ecotag"):
    observed = (
        read_result_table(out / method / "detections.tsv")
        .groupby(["sample", "taxon"])["reads"]
        .sum()
    )
    return dict(observed.groupby("sample").idxmax().tolist())


def count_assigned_reads(fates):
    return fates.loc[fates["pcr"] != "", "reads"].sum()


@pytest.mark.parametrize("method", ["ecotag", "posterior"])
def test_the_wolves_diet(wolf, method):
    assert find_top_taxa(wolf, method) == {
        "13a_F730603": "Cervus elaphus",
        "15a_F730814": "Capreolus capreolus",
        "26a_F040644": "Marmota",
        "29a_F260619": "Capreolus capreolus",
    }


def test_the_wolves_ate_no_deer_but_red_and_roe(wolf):
    observed = read_result_table(wolf / "posterior/detections.tsv")
    deer = observed[observed["family"] == "Cervidae"]
    assert set(deer["species"]) - {""} == {"Cervus elaphus", "Capreolus capreolus"}
    assert set(deer["genus"]) - {""} == {"Cervus", "Capreolus"}


def test_wolf_pairs_are_assigned_and_accounted_for(wolf):
    fates = read_result_table(wolf / "reads.tsv")
    assert fates["reads"].sum() == 45_276
    assert count_assigned_reads(fates) >= 38_000


def test_no_species_below_98_percent_identity(wolf):
    names = read_result_table(wolf / "ecotag/assignments.tsv").astype({"identity": float})
    distant = names[names["identity"] < 0.98]
    assert distant["ecotag_rank"].isin(["species", "subspecies"]).any()
    assert not distant["rank"].isin(["species", "subspecies"]).any()


def test_the_preset_gives_the_tutorials_commonest_sequences_and_taxa(data, tmp_path):
    expected = data / "wolf/expected_obitools1"
    (tmp_path / "tutorial.yaml").write_text("reading: {min_length: 80}")
    out = run_wolf(
        *(data, tmp_path / "out", "--preset", "obitools", "--config", tmp_path / "tutorial.yaml"),
        *("--reference", expected / "db.fasta.gz", "--taxonomy", expected / "taxdump.tar.gz"),
    )
    with gzip.open(expected / "phred33/7_ecotag_nocache.fasta.gz", "rt") as file:
        records = list(SeqIO.parse(file, "fasta"))
    records.sort(key=lambda record: -int(re.search(r" count=(\d+)", record.description)[1]))
    expected_taxa = {
        str(record.seq).upper(): re.search(" scientific_name=([^;]*)", record.description)[1]
        for record in records[:5]
    }
    top_variants = read_result_table(out / "variants.tsv").merge(
        read_result_table(out / "ecotag/assignments.tsv"), on="id"
    )[:5]
    assert dict(zip(top_variants["sequence"], top_variants["taxon"], strict=True)) == expected_taxa
    assert read_result_table(out / "ecotag/removed.tsv").empty
    detected = read_result_table(out / "ecotag/detections.tsv")["reads"].sum()
    assert detected == read_result_table(out / "variants.tsv")["reads"].sum()
    assert not (out / "posterior").exists()


def test_the_mock_community(data, tmp_path):
    directory = data / "coi-mock"
    (tmp_path / "c.yaml").write_text(
        f"curation: {{expected: {directory}/mock_composition_mfzr.csv}}"
    )
    run_fyke(
        *("run", "--samples", directory / "samples.tsv", "--out", tmp_path),
        *("--reference", directory / "COInr_reduced.fasta.gz", "--config", tmp_path / "c.yaml"),
        *("--taxonomy", directory / "taxonomy_reduced.tsv"),
    )
    mock = pd.read_csv(directory / "mock_composition_mfzr.csv")
    expected = mock[["asv", "taxon"]].set_axis(["sequence", "true"], axis=1)
    observed = expected.merge(read_result_table(tmp_path / "variants.tsv"))
    observed = observed.merge(read_result_table(tmp_path / "ecotag/assignments.tsv"), on="id")
    assert len(observed) == 6
    assert (observed[["tpos1_1", "tpos1_2"]].astype(int) > 50).all(axis=None)
    species = observed[observed["rank"] == "species"]
    assert all(map(str.startswith, species["taxon"], species["true"], strict=True))
    detections = read_result_table(tmp_path / "ecotag/detections.tsv")
    in_mock = set(detections.loc[detections["sample"] == "tpos1", "taxon"])
    assert in_mock >= {"Caenis pusilla", *observed["taxon"]}
    assert len(read_result_table(tmp_path / "rejected_references.tsv")) >= 287

    checked = read_result_table(tmp_path / "comparison/positive_controls.tsv")["status"].tolist()
    assert (checked.count("found"), checked.count("missing")) == (6, 0)
    assert checked.count("unexpected") <= 7
    motus = read_result_table(tmp_path / "motus.tsv")
    assert set(motus["tnegtag"]) == {"0"}
    assert motus.merge(expected)["stop_codon"].tolist() == ["false"] * 6


def test_demultiplexed_mifish_samples(data, tmp_path):
    directory = data / "mifish"
    run_fyke(
        *("run", "--samples", directory / "samples.tsv", "--out", tmp_path),
        *("--reference", directory / "12S.fasta.gz"),
    )
    assert find_top_taxa(tmp_path)["sample-01"] == "Lepomis gibbosus"
    assert find_top_taxa(tmp_path)["sample-06"] == "Acipenser fulvescens"
    assert read_result_table(tmp_path / "reads.tsv")["reads"].sum() == 100_000


def test_degenerate_primers_and_no_reference(data, tmp_path):
    directory = data / "coi-leray"
    run_fyke(
        *("run", "--samples", directory / "ngsfilter_ULO1.tsv", "--out", tmp_path),
        *("--reads", directory / "ULO1_R1.fastq.gz", directory / "ULO1_R2.fastq.gz"),
    )
    fates = read_result_table(tmp_path / "reads.tsv")
    assert fates["reads"].sum() == 25_658
    assert count_assigned_reads(fates) >= 5_499
    assert (tmp_path / "report.html").exists()
    assert not (tmp_path / "ecotag").exists()
