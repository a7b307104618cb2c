"""What a run leaves, and that it does not depend on how the work was done."""

import gzip
import hashlib
import json
import os
import pty
import random
import re
import shutil
import subprocess
from datetime import UTC, datetime
from importlib import metadata

from fyke.samplesheet.design import Primers
from helpers.commands import (
    FYKE,
    assert_same_tables,
    list_executed_jobs,
    make_run_arguments,
    read_result_table,
    run_fyke,
)
from helpers.fastq import INSERT, PRIMERS, draw_sequence, make_amplicon, make_read_pair, write_lane


def test_every_read_has_one_fate(campaign, baseline_output):
    fates = read_result_table(baseline_output / "reads.tsv")
    lines = sum(gzip.decompress(p.read_bytes()).count(b"\n") for p in campaign.glob("*_R1.*"))
    assert fates["reads"].sum() == lines // 4
    kept = fates.loc[fates["fate"] == "kept", "reads"].sum()
    variants = read_result_table(baseline_output / "variants.tsv")
    assert variants["reads"].sum() == kept
    assert variants.iloc[:, 3:].astype(int).sum(axis=1).equals(variants["reads"])
    curated = [
        read_result_table(baseline_output / f"ecotag/{name}.tsv")
        for name in ("detections", "removed")
    ]
    assert sum(part["reads"].sum() for part in curated) >= kept >= curated[0]["reads"].sum()


def test_binned_qualities_and_the_split_of_orientations_are_reported(baseline_output):
    page = (baseline_output / "report.html").read_text().partition("Reverse primer first")[2]
    _, reads, reversed_reads, *qualities = re.findall(r"<td[^>]*>([^<]*)", page)[:5]
    assert qualities == ["Phred+33", "yes"]
    assert 0.45 < int(reversed_reads.replace(",", "")) / int(reads.replace(",", "")) < 0.55


def test_inosine_in_the_sheet_serves_reads_and_reference(tmp_path):
    forward = "".join("I" if index % 3 == 2 else base for index, base in enumerate(PRIMERS.forward))
    lane = write_lane(tmp_path, [make_read_pair(make_amplicon())] * 20)
    (tmp_path / "samples.tsv").write_text(
        f"sample,r1,r2,forward_primer,reverse_primer\ns,{lane.r1},{lane.r2},{forward},{PRIMERS.reverse}"
    )
    record = make_amplicon(spacers=("GATTACA" * 9, "TTGACCA" * 9))
    (tmp_path / "reference.fasta").write_text(f">1 Fictidae;Fictus;Fictus unus\n{record}\n")
    run_fyke(*make_run_arguments(tmp_path, tmp_path / "out"), "--methods", "ecotag")
    assert read_result_table(tmp_path / "out/variants.tsv")["sequence"].tolist() == [INSERT]
    [call] = read_result_table(tmp_path / "out/ecotag/assignments.tsv").itertuples()
    assert (call.taxon, call.identity) == ("Fictus unus", "1")


def test_provenance_has_settings_versions_and_checksums(campaign, baseline_output):
    record = json.loads((baseline_output / "provenance.json").read_text())
    inputs = [*campaign.glob("*.fastq.gz"), campaign / "samples.tsv", campaign / "reference.fasta"]
    assert record["inputs"] == {str(p): hashlib.sha256(p.read_bytes()).hexdigest() for p in inputs}
    assert record["settings"]["seed"] == 0
    assert record["settings"]["denoising"]["min_count"] == 10
    assert datetime.fromisoformat(record["date"]) <= datetime.now(UTC)
    logs = [path for path in baseline_output.glob("logs/*.log") if ", with " in path.read_text()]
    stages = {path.stem for path in logs} - {"snakemake", "describe_run", "provenance"}
    assert {name.replace("inserts_", "sequence_") for name in record["jobs"]} == stages
    assert len(stages) == 15
    assert record["devices"] == [record["jobs"]["report"]["device"]]
    for name in ("snakemake", "numba", "isal", "jinja2", "biom-format", "scikit-bio", "pyyaml"):
        assert record["versions"][name] == metadata.version(name)
    assert "biom-format" not in record["jobs"]["prepare"]["versions"]
    assert not {"torch", "xgboost-cpu", "pytest"} & record["versions"].keys()


def test_one_core_tiny_chunks_shards_and_row_order_change_nothing(
    campaign, baseline_output, tmp_path
):
    moved = shutil.copytree(campaign, tmp_path / 'it\'s a "folder" {with} $HOME')
    header, *rows = (moved / "samples.tsv").read_text().splitlines()
    (moved / "samples.tsv").write_text("\n".join([header, *reversed(rows)]))
    (moved / "config.yaml").write_text("reading: {chunk_reads: 7}\nsharding: {shards: 3}")
    out = tmp_path / "out of {place} 'too'"
    arguments = [*make_run_arguments(moved, out), "--cores", 1, "--config", moved / "config.yaml"]
    jobs = list_executed_jobs(out, lambda: run_fyke(*arguments))
    assert {"denoise.inserts.2", "classify.ecotag.2"} <= set(jobs)
    assert_same_tables(out, baseline_output)


def test_a_terminal_shows_progress_and_a_summary(campaign, tmp_path):
    terminal, child_terminal = pty.openpty()
    arguments = ["run", "--samples", campaign / "samples.tsv", "--out", tmp_path]
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(
        [*FYKE, *arguments], stdout=child_terminal, stderr=child_terminal, env=environment
    ) as run:
        os.close(child_terminal)
        terminal_output = b""
        while b"report.html" not in terminal_output:
            terminal_output += os.read(terminal, 4096)
    os.close(terminal)
    assert run.returncode == 0
    assert b"FASTQ read" in terminal_output
    assert b"in 40 PCRs of 14 samples" in terminal_output


def test_a_run_in_which_every_sample_is_empty(campaign, tmp_path):
    lane = write_lane(tmp_path, [])
    (tmp_path / "samples.tsv").write_text(f"sample\tr1\tr2\nonly\t{lane.r1}\t{lane.r2}\n")
    shutil.copy(campaign / "reference.fasta", tmp_path)
    run_fyke(*make_run_arguments(tmp_path, tmp_path / "out"))
    assert read_result_table(tmp_path / "out/ecotag/taxa.tsv").columns[-1] == "only"
    assert read_result_table(tmp_path / "out/reads.tsv")["reads"].tolist() == [0]


def test_two_markers_in_one_library_of_two_lanes(tmp_path):
    rng = random.Random(2)
    primers = {"12S": PRIMERS, "CO I": Primers(draw_sequence(rng, 22), draw_sequence(rng, 24))}
    barcodes = {"12S": draw_sequence(rng, 60), "CO I": draw_sequence(rng, 180)}
    rows = ["library\tsample\tpcr\tmarker\tr1\tr2\tforward_tag\tforward_primer\treverse_primer"]
    for lane_name in ("L001", "L002"):
        templates = [
            make_amplicon(barcodes[m], "ACGTTGCA", "", primers[m]) for m in ["12S", "12S", "CO I"]
        ]
        lane = write_lane(tmp_path, list(map(make_read_pair, templates * 30)), lane_name)
        rows += [
            f"lib\tpond\t{m}\t{m}\t{lane.r1}\t{lane.r2}\tACGTTGCA\t{pair.forward}\t{pair.reverse}"
            for m, pair in primers.items()
        ]
    (tmp_path / "samples.tsv").write_text("\n".join(rows))
    species = {"12S": "Fictus unus", "CO I": "Fictus duo"}
    for marker, name in species.items():
        (tmp_path / f"{marker}.fasta").write_text(
            f">1 O;Fictidae;Fictus;{name}\n{barcodes[marker]}\n"
        )
    markers = {marker: {"reference": f"{marker}.fasta"} for marker in primers}
    config = {"samples": "samples.tsv", "out": "out", "markers": markers}
    (tmp_path / "config.yaml").write_text(json.dumps(config))
    run_fyke("run", "--config", tmp_path / "config.yaml")
    for marker, reads in {"12S": 120, "CO I": 60}.items():
        found = read_result_table(tmp_path / "out" / marker / "ecotag/detections.tsv")
        assert found[["taxon", "reads"]].to_numpy().tolist() == [[species[marker], reads]]
        fates = read_result_table(tmp_path / "out" / marker / "reads.tsv").set_index("fate")[
            "reads"
        ]
        assert fates.to_dict() == {"kept": reads, "other_marker": 180 - reads}
        assert (tmp_path / "out" / marker / "report.html").exists()
