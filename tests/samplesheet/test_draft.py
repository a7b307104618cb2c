import random
import shutil

import pytest
import typer
import yaml
from typer.testing import CliRunner

from fyke.cli.init import init
from fyke.core.errors import DataError, UsageError
from fyke.demo.simulate import simulate_survey
from fyke.samplesheet.draft import draft_sample_sheet
from fyke.samplesheet.fastq_preview import load_primer_presets
from fyke.samplesheet.sheet import read_sample_sheet
from fyke.sequence.alphabet import encode_sequence

PRESETS = {preset.name: preset.primers for preset in load_primer_presets()}
TELEO = PRESETS["teleo"]


def resolve_ambiguity_codes(primer, rng):
    return "".join(
        rng.choice([base for base in "ACGT" if encode_sequence(base)[0] & code])
        for code in encode_sequence(primer)
    )


def write_reads(directory, pattern, primers=(TELEO,), prefixes=("",), mates="12", read_count=200):
    rng = random.Random(pattern)
    for direction, mate in zip(["forward", "reverse"], mates, strict=False):
        records = []
        for number in range(read_count):
            primer = getattr(primers[number % len(primers)], direction) if primers else ""
            read = resolve_ambiguity_codes(rng.choice(prefixes) + primer + "N" * 40, rng)
            records.append(f"@{pattern}:{number}/{mate}\n{read}\n+\n{'I' * len(read)}\n")
        file = directory / pattern.format(mate)
        file.parent.mkdir(exist_ok=True, parents=True)
        file.write_text("".join(records))


def draft_and_read(directory):
    notes = "\n".join(draft_sample_sheet(directory, directory))
    return read_sample_sheet(directory / "samples.tsv"), notes


def get_file_names(sample_sheet):
    return {each.name: [file.name for file in each.files] for each in sample_sheet.libraries}


def test_mates_of_h03_and_h03_1_are_not_mixed_up(tmp_path):
    for sample in ["H03", "H03_1", "H03_2", "H03_R1", "H03_R2"]:
        write_reads(tmp_path, sample + "_{}.fq")
    sample_sheet, _ = draft_and_read(tmp_path)
    assert len(sample_sheet.pcrs) == 5
    assert get_file_names(sample_sheet) == {
        pcr.library: [f"{pcr.sample}_1.fq", f"{pcr.sample}_2.fq"] for pcr in sample_sheet.pcrs
    }


def test_single_read_replicates_are_not_taken_for_mates(tmp_path):
    for name in ["x_1.fq", "x_2.fq"]:
        write_reads(tmp_path, name, mates="1")
    sample_sheet, notes = draft_and_read(tmp_path)
    assert get_file_names(sample_sheet) == {"x_1": ["x_1.fq"], "x_2": ["x_2.fq"]}
    assert "no mate: x_1.fq, x_2.fq" in notes


def test_mates_in_directories_of_their_own_are_paired(tmp_path):
    write_reads(tmp_path, "R{0}/x_R{0}.fq")
    assert get_file_names(draft_and_read(tmp_path)[0]) == {"x": ["x_R1.fq", "x_R2.fq"]}


def test_illumina_directory_with_lanes_index_reads_and_an_empty_blank(tmp_path):
    for name in ["001_S1_L001_R", "001_S1_L002_R", "001_S1_L001_I", "Undetermined_S0_L001_R"]:
        write_reads(tmp_path, name + "{}_001.fastq")
    write_reads(tmp_path, "Blank-1_S2_L001_R{}_001.fastq", read_count=0)
    sample_sheet, notes = draft_and_read(tmp_path)
    samples = [(pcr.sample, pcr.control) for pcr in sample_sheet.pcrs]
    assert samples == [("001", ""), ("Blank-1", "negative")]
    assert [len(library.lanes) for library in sample_sheet.libraries] == [2, 1]
    assert sample_sheet.libraries[1].tag_pairs[0].primers == TELEO
    assert "No primers were seen in Blank-1_S2" in notes


def test_files_of_one_name_in_two_runs_stay_two_libraries(tmp_path):
    for run in ["spring", 'the "autumn"']:
        write_reads(tmp_path, run + "/a_S1_L001_R{}_001.fastq")
    sample_sheet, notes = draft_and_read(tmp_path)
    assert list(get_file_names(sample_sheet)) == ["spring_a_S1_L001", 'the "autumn"_a_S1_L001']
    assert "replicates" in notes


@pytest.mark.parametrize("prefixes", [("",), ("NNNNNN",), ("ACGTTGCA",), ("", "TC", "GATCGTA")])
@pytest.mark.parametrize("name", PRESETS)
def test_preset_is_recognised_and_spacers_are_no_tags(tmp_path, name, prefixes):
    write_reads(tmp_path, "a_R{}.fq", [PRESETS[name]], prefixes)
    (library,) = draft_and_read(tmp_path)[0].libraries
    assert [each.primers for each in library.tag_pairs] == [PRESETS[name]]


def test_two_markers_in_one_file_get_a_row_each(tmp_path):
    write_reads(tmp_path, "a_R{}.fq", [TELEO, PRESETS["Leray"]])
    assert [pcr.marker for pcr in draft_and_read(tmp_path)[0].pcrs] == ["COI", "teleo"]


def test_draft_with_unknown_primers_is_rejected_until_filled_in(tmp_path):
    write_reads(tmp_path, "a_R{}.fq", primers=())
    with pytest.raises(DataError, match="forward_primer: this is still to be filled in"):
        draft_and_read(tmp_path)


def test_tagged_libraries_are_noticed(tmp_path):
    simulate_survey(tmp_path / "reads", pairs=2000)
    notes = "\n".join(draft_sample_sheet(tmp_path / "reads", tmp_path))
    assert "tags before the primers in lib1, lib2" in notes
    with pytest.raises(DataError, match="forward_tag: this is still to be filled in"):
        read_sample_sheet(tmp_path / "samples.tsv")


@pytest.mark.parametrize("name", ["samples.tsv", "config.yaml"])
def test_nothing_is_overwritten(tmp_path, name):
    write_reads(tmp_path, "reads/a_R{}.fq")
    (tmp_path / name).write_text("mine")
    with pytest.raises(UsageError, match="exists"):
        draft_and_read(tmp_path)
    assert [file.read_text() for file in tmp_path.glob("*.*")] == ["mine"]


def test_directory_without_reads_or_with_a_broken_file_is_rejected(tmp_path):
    with pytest.raises(DataError, match="no FASTQ files"):
        draft_and_read(tmp_path)
    (tmp_path / "a.fq.gz").write_bytes(b"\x1f\x8b\x08")
    with pytest.raises(DataError, match=r"a\.fq\.gz: the file cannot be read"):
        draft_and_read(tmp_path)


def test_command_writes_a_config_that_finds_its_sheet(tmp_path):
    write_reads(tmp_path, "a_R{}.fq")
    app = typer.Typer()
    app.command()(init)
    assert "Primers recognised: teleo" in CliRunner().invoke(app, [str(tmp_path)]).output
    config = yaml.safe_load((tmp_path / "config.yaml").read_text())
    assert len(read_sample_sheet(tmp_path / config["samples"]).pcrs) == 1


def test_real_mifish_draft_equals_its_written_sheet(data, tmp_path):
    draft_sample_sheet(data / "mifish", tmp_path)
    assert read_sample_sheet(tmp_path / "samples.tsv") == read_sample_sheet(
        data / "mifish/samples.tsv"
    )


@pytest.mark.parametrize(
    ("name", "preset"), [("wolf", "12S-V5 (inner"), ("coi-leray", "Leray-XT.")]
)
def test_real_tagged_runs_are_recognised(data, tmp_path, name, preset):
    notes = "\n".join(draft_sample_sheet(data / name, tmp_path))
    assert f"Primers recognised: {preset}" in notes
    assert "tags before the primers" in notes


@pytest.mark.parametrize("pattern", ["R{}.fq", "{}.fq"])
def test_files_that_are_named_only_by_their_mate_take_their_directory_name(tmp_path, pattern):
    for sample in ["lake", "pond"]:
        write_reads(tmp_path, f"{sample}/{pattern}")
    assert [pcr.sample for pcr in draft_and_read(tmp_path)[0].pcrs] == ["lake", "pond"]


def test_site_i1_is_no_index_read(tmp_path):
    for sample in ["site_I1", "site_I3"]:
        write_reads(tmp_path, sample + ".R{}.fq")
    assert [pcr.sample for pcr in draft_and_read(tmp_path)[0].pcrs] == ["site_I1", "site_I3"]


def test_linked_directories_are_searched_once(tmp_path):
    for name in ["reads/own/a", "store/b", "unrelated/c"]:
        write_reads(tmp_path, name + "_R{}.fq")
    for link, target in {"run": "../store", "again": "own", "up": "..", "here": "."}.items():
        (tmp_path / "reads" / link).symlink_to(target)
    assert [pcr.sample for pcr in draft_and_read(tmp_path / "reads")[0].pcrs] == ["a", "b"]


def test_a_copy_of_a_file_is_pointed_out(tmp_path):
    for directory in ["spring", "autumn"]:
        write_reads(tmp_path, directory + "/a_R{}.fq")
    shutil.copytree(tmp_path / "spring", tmp_path / "backup")
    assert "To do: backup_a, spring_a start with the same read" in draft_and_read(tmp_path)[1]


def test_a_file_name_that_is_not_utf_8_is_rejected(tmp_path):
    (tmp_path / "R\udcedo.fq").touch()
    with pytest.raises(DataError, match="not UTF-8"):
        draft_and_read(tmp_path)


@pytest.mark.parametrize(
    ("patterns", "lane_count"),
    [
        (["pond_R{0}_val_{0}.fq"], 1),
        (["pond_{0}_val_{0}.fq"], 1),
        (["pond_val_{0}.fq"], 1),
        (["pond_S3_L001_R{0}_001_val_{0}.fq", "pond_S3_L002_R{0}_001_val_{0}.fq"], 2),
        (["pond_R{0}_val_{0}.fq", "pond_R{0}_unpaired_{0}.fq", "pond_R{0}.fq"], 1),
        (["pond_{}P.fq", "pond_{}U.fq"], 1),
        (["pond_R{}_paired.fq", "pond_R{}_unpaired.fq"], 1),
        (["pond_L01_{}.fq", "pond_L02_{}.fq", "run_L01_undecoded_{}.fq"], 2),
        ([f"pond_S1_L00{lane}_R{{}}_00{chunk}.fq" for lane in "12" for chunk in "12"], 4),
        (["pond_R{}_001.fq", "pond_R{}_002.fq"], 2),
        (["pond_R{}.fq", "Unassigned_R{}.fq", "unknown_R{}.fq"], 1),
        (["pond_{}.fq", "pond.fq"], 1),
    ],
)
def test_files_of_trimmers_sequencers_and_sra_are_paired_pooled_or_left_out(
    tmp_path, patterns, lane_count
):
    for pattern in patterns:
        write_reads(tmp_path, pattern, read_count=10)
    sample_sheet, _ = draft_and_read(tmp_path)
    assert [pcr.sample for pcr in sample_sheet.pcrs] == ["pond"]
    assert [len(lane.files) for lane in sample_sheet.libraries[0].lanes] == [2] * lane_count


@pytest.mark.parametrize(("lanes", "samples"), [("12", ["x"]), ("33", ["x_L1", "x_L2"])])
def test_read_names_distinguish_lanes_from_samples_named_like_lanes(tmp_path, lanes, samples):
    for number, lane in enumerate(lanes, 1):
        record = f"@M1:7:FC:{lane}:1101:{number}:9\n{'A' * 30}\n+\n{'I' * 30}\n"
        (tmp_path / f"x_L{number}.fq").write_text(record)
    draft_sample_sheet(tmp_path, tmp_path)
    rows = (tmp_path / "samples.tsv").read_text().splitlines()[1:]
    assert sorted({row.split("\t")[0] for row in rows}) == samples


def test_index_read_between_the_mates_is_left_out(tmp_path):
    write_reads(tmp_path, "SRR1_{}.fq", mates="13")
    (tmp_path / "SRR1_2.fq").write_text("@SRR1_{}.fq:0/2\nACGTACGT\n+\nIIIIIIII\n")
    assert get_file_names(draft_and_read(tmp_path)[0]) == {"SRR1": ["SRR1_1.fq", "SRR1_3.fq"]}
