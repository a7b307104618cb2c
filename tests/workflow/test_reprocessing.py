"""After a change, only the jobs that it affects run again."""

import json
import os
import shutil
import tarfile
import time
from functools import partial

import pytest

from helpers.commands import (
    assert_same_tables,
    list_executed_jobs,
    list_executed_rules,
    list_result_files,
    make_run_arguments,
    make_snakemake_command,
    parse_planned_jobs,
    read_result_table,
    run_command,
    run_fyke,
)
from helpers.environment import ROOT
from helpers.fastq import PRIMERS, make_amplicon, make_read_pair, write_lane
from helpers.golden import RELEASED_MODELS, find_golden_differences

FINAL_RULES = {"describe_run", "report", "exports", "provenance", "finish", "all"}
FINAL_RULES |= {"store_digest", "check_records"}  # after any change
CURATION_RULES = {"curate", "calls"} | FINAL_RULES


class Project:
    """A copy of the demo survey with its results. `reset` returns it to its finished state."""

    def __init__(self, campaign, directory):
        self.directory, self._backup = directory / "project", directory / "backup"
        self.inputs = shutil.copytree(campaign, self.directory / "campaign")
        self.out = self.directory / "out"
        self.sheet, self.config = self.inputs / "samples.tsv", self.inputs / "config.yaml"
        self.config.touch()
        self.run()
        shutil.copytree(self.directory, self._backup)

    def reset(self):
        shutil.rmtree(self.directory)
        shutil.copytree(self._backup, self.directory)

    def run(self, *arguments, **options):
        run_arguments = make_run_arguments(self.inputs, self.out)
        return run_fyke(*run_arguments, "--config", self.config, *arguments, **options)

    def plan_jobs(self, *arguments, **options):
        return parse_planned_jobs(self.run(*arguments, "--dry-run", **options).stdout)

    def plan_rules(self, *arguments, **options):
        return {rule for rule, _ in self.plan_jobs(*arguments, **options)}


@pytest.fixture(scope="module")
def shared_project(campaign, tmp_path_factory):
    return Project(campaign, tmp_path_factory.mktemp("reprocessing"))


@pytest.fixture
def project(shared_project):
    shared_project.reset()
    return shared_project


def test_no_job_runs_if_nothing_changed(project):
    assert list_executed_jobs(project.out, lambda: project.run("--cores", 1)) == []


def test_deleted_results_are_written_again(project):
    names = "reads.tsv", "ecotag/taxa.tsv", "posterior/calls.tsv", "motus.tsv", "provenance.json"
    for name in names:
        (project.out / name).unlink()
    rules = list_executed_rules(project.out, project.run)
    assert not {"reads", "denoise", "train", "classify"} & rules
    assert find_golden_differences(project.out, "default") == {}
    assert (project.out / "provenance.json").exists()


def test_a_reference_added_later_leaves_no_obsolete_table(campaign, baseline_output, tmp_path):
    run_fyke("run", "--samples", campaign / "samples.tsv", "--out", tmp_path)
    assert (tmp_path / "removed.tsv").exists()
    run_fyke(*make_run_arguments(campaign, tmp_path))
    assert_same_tables(tmp_path, baseline_output)


def test_a_new_reference_rereads_no_fastq_even_if_its_file_is_older(project):
    reference = project.inputs / "reference.fasta"
    reference.write_text(reference.read_text().replace("Fictocharax", "Novocharax"))
    os.utime(reference, (0, 0))
    rules = list_executed_rules(project.out, project.run) | {"all"}
    expected = {"prepare", "denoise", "sequence_tables", "train", "classify", "assign"}
    assert rules == expected | CURATION_RULES
    assert "Novocharax" in (project.out / "ecotag/taxa.tsv").read_text()


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("curation: {min_reads: 40}", CURATION_RULES),
        ("ecotag: {species_identity: 1}", {"assign", "curate"} | FINAL_RULES),
        ("report: {title: Loire}", FINAL_RULES),
        ("cluster: {partition: long}", set()),
    ],
)
def test_a_changed_setting_reruns_its_rule_and_what_follows(project, setting, expected):
    project.config.write_text(setting)
    assert project.plan_rules() == expected


def test_edited_metadata_rereads_no_fastq(project):
    sheet = read_result_table(project.sheet)
    sheet = sheet.replace({"sample": {sheet["sample"][0]: "renamed"}})
    sheet.to_csv(project.sheet, sep="\t", index=False)
    rules = list_executed_rules(project.out, project.run) | {"all"}
    assert rules == {"sample_sheet", "sequence_tables"} | CURATION_RULES
    assert "renamed" in read_result_table(project.out / "ecotag/taxa.tsv")


def test_a_sheet_saved_under_another_name_rereads_no_fastq(project):
    copy = shutil.copy(project.sheet, project.inputs / "samples-2.tsv")
    assert project.plan_rules("--samples", copy) == FINAL_RULES


@pytest.mark.parametrize("change", ["older file", "primer"])
def test_a_changed_library_is_the_only_one_read_again(project, change):
    if change == "older file":
        os.utime(project.inputs / "lib2_R1.fastq.gz", (0, 0))
    else:
        sheet = read_result_table(project.sheet)
        is_changed = sheet["r1"].str.contains("lib2")
        sheet.loc[is_changed, "forward_primer"] = sheet["forward_primer"].str[1:]
        sheet.to_csv(project.sheet, sep="\t", index=False)
    [lines] = (lines for rule, lines in project.plan_jobs() if rule == "reads")
    assert "lib2_R1.fastq.gz" in lines


def test_an_input_dated_in_the_future_is_read_once(project):
    tomorrow = time.time() + 86_400
    os.utime(project.inputs / "reference.fasta", (tomorrow, tomorrow))
    assert "prepare" in list_executed_rules(project.out, project.run)
    assert project.plan_rules() == set()


def test_a_model_is_reused_from_the_results_and_from_elsewhere(project, tmp_path):
    model = project.out / "ecotag/model"
    weights = (model / "weights.safetensors").read_bytes()
    copy = shutil.copytree(model, tmp_path / "model")
    for source, expected in ((model, set()), (copy, {"adopt_model"})):
        option = f"--model=ecotag={source}"
        rules = list_executed_rules(project.out, partial(project.run, option))
        assert rules & {"train", "adopt_model"} == expected
        assert (model / "weights.safetensors").read_bytes() == weights


def test_a_model_replaced_in_place_classifies_again(project):
    model = project.out / "ecotag/model"
    project.run(f"--model=ecotag={model}")
    for file in (RELEASED_MODELS / "ecotag").iterdir():
        shutil.copyfile(file, model / file.name)
    expected = {"classify", "assign", "curate"} | FINAL_RULES
    assert project.plan_rules(f"--model=ecotag={model}") == expected


def test_a_new_library_is_the_only_one_read(project, baseline_output):
    lines = project.sheet.read_text().splitlines(keepends=True)
    project.sheet.write_text("".join(line for line in lines if "lib1_R" not in line))
    shutil.rmtree(project.out)
    project.run()
    project.sheet.write_text("".join(lines))
    jobs = list_executed_jobs(project.out, project.run)
    [job] = [job for job in jobs if job.startswith(("reads", "prepare", "train"))]
    assert "lib1" in job
    assert_same_tables(project.out, baseline_output)


def test_new_per_sample_files_are_the_only_ones_read(tmp_path):
    rows = ["sample,r1,r2,forward_primer,reverse_primer"]
    for name in ("b", "a"):
        lane = write_lane(tmp_path, [make_read_pair(make_amplicon())] * 20, name)
        rows.append(f"{name},{lane.r1},{lane.r2},{PRIMERS.forward},{PRIMERS.reverse}")
        (tmp_path / "samples.csv").write_text("\n".join(rows))
        arguments = ["run", "--samples", tmp_path / "samples.csv", "--out", tmp_path / "out"]
        jobs = list_executed_jobs(tmp_path / "out", partial(run_fyke, *arguments))
        assert [job.split("-")[0] for job in jobs if "reads" in job] == [f"reads.inserts.{name}"]
    assert read_result_table(tmp_path / "out/variants.tsv")["reads"].tolist() == [40]
    assert "Nothing to be done" in run_fyke(*arguments, "--dry-run").stdout


def test_an_upgrade_reruns_a_stage_only_if_its_version_changed(project, tmp_path):
    for directory in ("workflow", "profiles", "envs"):
        shutil.copytree(ROOT / directory, tmp_path / directory)
    shutil.copy(ROOT / "Snakefile", tmp_path)
    package = tmp_path / "workflow/fyke"
    upgraded = {"env": os.environ | {"PYTHONPATH": str(package.parent)}}
    with (package / "denoising/obiclean.py").open("a") as source:
        source.write("# A reworded comment.\n")
    assert project.plan_rules(**upgraded) == set()
    with (package / "pipeline/versions.py").open("a") as source:
        source.write('STAGE_VERSIONS["denoise"] += 1\n')
    expected = {"denoise", "sequence_tables", "classify", "assign"} | CURATION_RULES
    assert project.plan_rules(**upgraded) == expected


@pytest.mark.parametrize(
    "cause",
    [
        ".snakemake",
        *(
            pytest.param(c, marks=pytest.mark.extended)
            for c in ("work", "another working directory")
        ),
    ],
)
def test_a_changed_setting_applies_without_the_records_of_earlier_jobs(project, cause, tmp_path):
    project.config.write_text(
        "samples: samples.tsv\nreference: reference.fasta\nout: ../out\ncuration: {enabled: false}"
    )
    if (project.out / cause).exists():
        shutil.rmtree(project.out / cause)
        project.run()
    else:
        run_command(make_snakemake_command(project.config), cwd=tmp_path)
    assert read_result_table(project.out / "ecotag/removed.tsv").empty


def test_plain_snakemake_stops_once_if_it_has_lost_its_records(project):
    project.config.write_text(
        "samples: samples.tsv\nreference: reference.fasta\nout: ../out\ncuration: {enabled: false}"
    )
    shutil.rmtree(project.out / ".snakemake")
    command = [*make_snakemake_command(project.config), "--directory", project.out]
    assert "Run the same command again" in run_command(command, status=1).stderr
    assert (project.out / "UNFINISHED.txt").exists()
    run_command(command)
    assert read_result_table(project.out / "ecotag/removed.tsv").empty


def test_a_result_directory_of_the_release_is_continued(campaign, tmp_path):
    with tarfile.open(ROOT / "tests/released/results.tar.xz") as archive:
        archive.extractall(tmp_path)
    out = tmp_path / "results"
    released_tables = list_result_files(out)
    released_keys = json.loads((out / "provenance.json").read_text()).keys()
    run_fyke(*make_run_arguments(campaign, out), "--model", f"ecotag={out / 'ecotag/model'}")
    assert set(list_result_files(out)) >= set(released_tables)
    assert find_golden_differences(out, "default") == {}
    assert json.loads((out / "provenance.json").read_text()).keys() >= released_keys
