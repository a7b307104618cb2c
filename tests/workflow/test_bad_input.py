"""Bad input stops a run with one message, and leaves nothing that looks finished."""

import gzip
import random
import shutil

import pytest

from helpers.commands import make_run_arguments, run_fyke
from helpers.fastq import PRIMERS, draw_sequence, make_read_pair, write_lane


@pytest.fixture
def campaign_copy(campaign, tmp_path):
    return shutil.copytree(campaign, tmp_path / "campaign")


def get_error_message(campaign, *extra_arguments, status=1):
    out = campaign.parent / "out"
    stderr = run_fyke(*make_run_arguments(campaign, out), *extra_arguments, status=status).stderr
    assert all(line.startswith("fyke: error: ") for line in stderr.splitlines()), stderr
    assert not [
        path for name in ("report.html", "reads.tsv", "taxa.tsv") for path in out.rglob(name)
    ]
    return stderr


def replace_text(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_a_cut_off_download_and_its_repair(campaign_copy):
    path = campaign_copy / "lib2_R1.fastq.gz"
    content = path.read_bytes()
    path.write_bytes(content[: len(content) // 2])
    [line] = get_error_message(campaign_copy).splitlines()
    assert f"{path}, record " in line
    assert "copy the file again" in line
    assert (campaign_copy.parent / "out/UNFINISHED.txt").exists()
    path.write_bytes(content)
    run_fyke(*make_run_arguments(campaign_copy, campaign_copy.parent / "out"))
    assert not (campaign_copy.parent / "out/UNFINISHED.txt").exists()


def test_mates_out_of_step(campaign_copy):
    path = campaign_copy / "lib1_R2.fastq.gz"
    lines = gzip.decompress(path.read_bytes()).splitlines(keepends=True)
    path.write_bytes(b"".join(lines[:400] + lines[404:]))
    [line] = get_error_message(campaign_copy).splitlines()
    assert f"lib1_R1.fastq.gz and {path}, record 101: the mates are out of step" in line


def test_primers_that_match_almost_nothing(campaign_copy):
    replace_text(campaign_copy / "samples.tsv", PRIMERS.forward, "GTCGGTAAAACTCGTGCCAGC")
    replace_text(campaign_copy / "samples.tsv", PRIMERS.reverse, "CATAGTGGGGTATCTAATCCCAGTTTG")
    stderr = get_error_message(campaign_copy)
    assert "lib1_R1.fastq.gz, library lib1: only 0 of" in stderr
    assert "Check the primers in the sheet" in stderr


def test_pairs_that_neither_overlap_nor_have_both_primers(campaign_copy):
    rng = random.Random(1)
    templates = [PRIMERS.forward + draw_sequence(rng, 400) for _ in range(1200)]
    lane = write_lane(campaign_copy, list(map(make_read_pair, templates)))
    header = "sample\tr1\tr2\tforward_primer\treverse_primer\n"
    row = "\t".join(map(str, ["long", *lane.files, PRIMERS.forward, PRIMERS.reverse]))
    (campaign_copy / "samples.tsv").write_text(header + row)
    assert "ended as unmerged" in get_error_message(campaign_copy)


def test_missing_files_and_clashing_tags_are_reported_together(campaign_copy):
    (campaign_copy / "lib2_R2.fastq.gz").unlink()
    (campaign_copy / "reference.fasta").unlink()
    header, first, second, *rest = (campaign_copy / "samples.tsv").read_text().splitlines()
    cells = second.split("\t")
    for column in map(header.split("\t").index, ("forward_tag", "reverse_tag")):
        cells[column] = first.split("\t")[column]
    (campaign_copy / "samples.tsv").write_text("\n".join([header, first, "\t".join(cells), *rest]))
    stderr = get_error_message(campaign_copy)
    assert all(part in stderr for part in ("lib2_R2.fastq.gz", "reference.fasta", "tags", "row 3"))
    assert not (campaign_copy.parent / "out").exists()


@pytest.mark.parametrize(
    ("extra_arguments", "expected"),
    [
        (["--methods", "ecotg"], "Did you mean ecotag?"),
        (["--model", "folder"], "name the method too"),
        (["--profile", "nowhere"], "give local, slurm or"),
        (["--preset", "dada2"], "'obitools'"),
    ],
)
def test_bad_usage(campaign_copy, extra_arguments, expected):
    assert expected in get_error_message(campaign_copy, *extra_arguments, status=2)


def test_the_users_own_files_in_the_result_directory_are_safe(campaign_copy):
    user_file = campaign_copy.parent / "out/figures/thesis.svg"
    user_file.parent.mkdir(parents=True)
    user_file.write_text("years of work")
    assert "already holds figures" in get_error_message(campaign_copy, status=2)
    assert user_file.read_text() == "years of work"


def test_an_input_among_the_results_is_refused(campaign, baseline_output):
    arguments = [
        *make_run_arguments(campaign, baseline_output),
        "--reference",
        baseline_output / "variants.fasta",
    ]
    assert "lies among the results" in run_fyke(*arguments, status=2).stderr
