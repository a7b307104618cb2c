"""`fyke check` lists every error at once, from the sheet and the first reads."""

import random
import shutil

import pytest

from fyke.cli.main import main
from fyke.core.errors import UsageError
from fyke.pipeline.output_directory import check_output_directory
from helpers.fastq import PRIMERS, draw_sequence, make_amplicon, make_read_pair, write_lane

HEADER = "sample\tr1\tr2\tforward_primer\treverse_primer\tmarker"


@pytest.fixture
def check(capsys):
    def check(directory, *extra_arguments, status):
        assert (
            main(["check", "--samples", str(directory / "samples.tsv"), *map(str, extra_arguments)])
            == status
        )
        return "".join(capsys.readouterr())

    return check


def write_sheet(directory, lanes, get_marker=lambda _: ""):
    rows = [
        "\t".join(map(str, [n, *lane.files, PRIMERS.forward, PRIMERS.reverse, get_marker(n)]))
        for n, lane in enumerate(lanes)
    ]
    (directory / "samples.tsv").write_text("\n".join([HEADER, *rows]))


@pytest.mark.parametrize("further_error", ["", "a missing tree", "an invalid sheet"])
def test_errors_in_reads_reference_and_checklist_come_at_once(
    campaign, tmp_path, check, further_error
):
    campaign_copy = shutil.copytree(campaign, tmp_path / "campaign")
    files = {"reference": "reference.fasta", "checklist": "checklist.tsv", "tree": "tree.nwk"}
    arguments = [f"--{role}={campaign_copy / name}" for role, name in files.items()]
    assert "No faults found" in check(campaign_copy, *arguments, status=0)
    (campaign_copy / "lib1_R1.fastq.gz").write_text(">not\nFASTQ\n")
    (campaign_copy / "reference.fasta").write_text("no records\n")
    (campaign_copy / "checklist.tsv").write_text("nothing\tof use\n1\t2\n")
    invalid_files = {"lib1_R1.fastq.gz", "reference.fasta", "checklist.tsv"}
    if further_error == "a missing tree":
        (campaign_copy / "tree.nwk").unlink()
        invalid_files.add("tree.nwk")
    elif further_error:
        sheet = campaign_copy / "samples.tsv"
        sheet.write_text(sheet.read_text().replace("negative", "perhaps"))
        invalid_files ^= {"lib1_R1.fastq.gz", "samples.tsv"}
    stderr = check(campaign_copy, *arguments, "--out", tmp_path / "out", status=1)
    assert {
        file.name for file in campaign.iterdir() if f"{campaign_copy / file.name}" in stderr
    } == invalid_files
    assert not (tmp_path / "out").exists()


def test_any_one_bad_file_among_hundreds_is_found(tmp_path, check):
    lanes = [
        write_lane(tmp_path, [make_read_pair(make_amplicon())] * 2, f"s{n:03}") for n in range(300)
    ]
    write_sheet(tmp_path, lanes)
    assert "Libraries: 300" in check(tmp_path, status=0)
    lanes[101].r2.write_text("@another\nACGT\n+\nIIII\n")
    lanes[202].r1.write_text("<html>Not found</html>")
    lanes[203].r2.write_text("")
    lanes[299].r1.write_bytes(lanes[299].r1.read_bytes()[:20])
    causes = {"s101": "out of step", "s202": "not FASTQ", "s203": "ends, but", "s299": "cut off"}
    lines = check(tmp_path, status=1).splitlines()
    for line, (name, cause) in zip(lines, causes.items(), strict=True):
        assert name in line
        assert cause in line


def test_wrong_primers_for_one_of_two_markers(tmp_path, check):
    templates = [make_amplicon(), draw_sequence(random.Random(1), 120)]
    lanes = [write_lane(tmp_path, [make_read_pair(templates[n])] * 1200, f"s{n}") for n in range(2)]
    write_sheet(tmp_path, lanes, get_marker=["12S", "COI"].__getitem__)
    assert "library s1: only 0 of 1,200 reads" in check(tmp_path, status=1)


def test_mates_that_neither_merge_nor_join_serve_raw_reads_alone(campaign, tmp_path, check):
    mates = make_read_pair(make_amplicon(draw_sequence(random.Random(1), 400)))
    pair = tuple((read, "I" * 120 + "#" * 30) for read in mates)
    write_sheet(tmp_path, [write_lane(tmp_path, [pair] * 1200)])
    reference = ["--reference", campaign / "reference.fasta"]
    assert "or use --methods cnn-raw" in check(tmp_path, *reference, status=1)
    assert "100% give a sequence" in check(tmp_path, *reference, "--methods", "cnn-raw", status=0)


def test_a_long_run_is_checked_before_its_first_job(campaign, tmp_path, capsys):
    (tmp_path / "checklist.tsv").write_text("nothing\tof use\n")
    arguments = [f"--samples={campaign}/samples.tsv", f"--reference={campaign}/reference.fasta"]
    arguments += [f"--checklist={tmp_path}/checklist.tsv", f"--out={tmp_path}/out"]
    for option in ("--methods=cnn", "--profile=slurm"):
        assert main(["run", *arguments, option, "--dry-run"]) == 1
        assert "checklist.tsv: no header row" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("words", ["--reference a.fa b.fa", "--reads a.fq b.fq c.fq d.fq"])
def test_a_pattern_that_matched_too_many_files_is_refused(campaign, check, words):
    assert "unexpected extra argument" in check(campaign, *words.split(), status=2)


def test_what_a_run_would_not_read_or_could_not_write(campaign, tmp_path, check):
    options = ["--reference", campaign / "reference.fasta", "--tree", campaign / "tree.nwk"]
    assert f"No method of this run reads {options[-1]}" in check(campaign, *options, status=0)
    assert "No method" not in check(campaign, *options, "--methods", "phylo", status=0)
    assert "cnn needs a reference" in check(
        campaign, "--preset=obitools", "--methods=cnn", status=2
    )
    assert "is a file" in check(campaign, "--out", options[-1], status=2)
    (tmp_path / "report.html").touch()
    assert "already holds report.html" in check(campaign, "--out", tmp_path, status=2)


def test_results_of_one_marker_are_not_left_above_those_of_several(tmp_path):
    (tmp_path / "work").mkdir()
    (tmp_path / "work/fyke-format").write_text("1\n")
    check_output_directory(tmp_path, ["12S", "COI"])
    (tmp_path / "report.html").touch()
    check_output_directory(tmp_path, [""])
    with pytest.raises(UsageError, match="a run with one marker"):
        check_output_directory(tmp_path, ["12S", "COI"])


def test_a_reference_that_no_primers_can_cut_is_pointed_out(campaign, tmp_path, check):
    options = ["--reference", campaign / "reference.fasta"]
    (tmp_path / "a.fq").write_text(f"@a\n{'ACGT' * 9}\n+\n{'I' * 36}\n")
    (tmp_path / "samples.tsv").write_text("sample\tr1\na\ta.fq\n")
    assert "no primers to cut" in check(tmp_path, *options, status=0)
    assert "no primers to cut" not in check(campaign, *options, status=0)


def test_a_marker_that_gets_no_read_of_a_shared_file_is_named(tmp_path, check):
    write_sheet(
        tmp_path, [write_lane(tmp_path, [make_read_pair(make_amplicon())] * 1200)], lambda _: "12S"
    )
    sheet = tmp_path / "samples.tsv"
    wrong_row = sheet.read_text().splitlines()[1].replace(PRIMERS.reverse, "GGGTATCTAATCCCAGTTTG")
    sheet.write_text(f"{sheet.read_text()}\n{wrong_row.removesuffix('12S')}COI")
    assert "PCR. None is of the marker COI:" in check(tmp_path, status=0)
