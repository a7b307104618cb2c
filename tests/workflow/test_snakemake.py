"""Fyke is an ordinary Snakemake workflow: on its own, as a module and for Snakemake's tools."""

import json
import os
import re
import shutil
import zipfile

import pytest

from helpers.commands import (
    SNAKEMAKE,
    make_run_arguments,
    make_snakemake_command,
    parse_planned_jobs,
    run_command,
    run_fyke,
    take_snapshot,
)
from helpers.environment import ROOT
from helpers.golden import find_golden_differences, make_scenario_config

HOST_SNAKEFILE = """
configfile: "config.json"

rule all:
    input: "{out}/work/finished", "greeting.txt"

module fyke:
    snakefile: "{snakefile}"
    config: config
    {prefix}

use rule * from fyke as fyke_*

onsuccess:
    shell("touch succeeded")

rule report:
    input: "{out}/posterior/taxa.tsv"
    output: "greeting.txt"
    shell: "echo {{config[greeting]}} > {{output}}"
"""


def write_config(campaign, directory):
    inputs = os.path.relpath(campaign, directory)
    path = directory / "config.yaml"
    path.write_text(f"samples: {inputs}/samples.tsv\nreference: {inputs}/reference.fasta\nout: out")
    return path


def test_plain_snakemake_gives_the_golden_tables_and_a_report(campaign, tmp_path):
    (working_directory := tmp_path / "elsewhere").mkdir()
    command = make_snakemake_command(write_config(campaign, tmp_path))
    run_command(command, cwd=working_directory)
    assert find_golden_differences(tmp_path / "out", "default") == {}
    assert "Nothing to be done" in run_command([*command, "-n"], cwd=working_directory).stdout
    run_command([*command, "--report", tmp_path / "report.zip"], cwd=working_directory)
    with zipfile.ZipFile(tmp_path / "report.zip") as archive:
        names = {name.rpartition("/")[2] for name in archive.namelist()}
    assert names >= {"taxa.tsv", "motus.tsv", "reads.tsv", "results.xlsx", "provenance.json"}
    assert names >= {"asvs.tsv", "asvs.fasta"}


@pytest.mark.parametrize(
    ("scenario", "snakefile", "prefix"),
    [
        pytest.param("demo", "Snakefile", "", marks=pytest.mark.extended),
        ("default", "workflow/Snakefile", "survey"),
    ],
)
def test_a_module_gives_the_golden_tables_and_leaves_its_host_alone(
    campaign, tmp_path, scenario, snakefile, prefix
):
    out = tmp_path / prefix / "edna"
    (tmp_path / "Snakefile").write_text(
        HOST_SNAKEFILE.format(
            snakefile=ROOT / snakefile,
            prefix=f'prefix: "{prefix}"' if prefix else "",
            out=out.relative_to(tmp_path),
        )
    )
    config = make_scenario_config(scenario, campaign) | {"out": "edna", "greeting": "hello"}
    (tmp_path / "config.json").write_text(json.dumps(config | {"chekclist": "a.tsv"}))
    command = [*SNAKEMAKE, "--cores", 2, "--scheduler", "greedy"]
    stderr = run_command(command, cwd=tmp_path).stderr
    assert find_golden_differences(out, scenario) == {}
    assert (tmp_path / "greeting.txt").read_text() == "hello\n"
    expected = {"Snakefile", "config.json", ".snakemake", "greeting.txt", "succeeded"}
    assert {path.name for path in tmp_path.iterdir()} == expected | {prefix or "edna"}
    assert re.findall(r"fyke: warning: (\w+) .* (\w+)\?", stderr) == [("chekclist", "checklist")]
    assert "Nothing to be done" in run_command([*command, "-n"], cwd=tmp_path).stdout


def test_a_workflow_as_snakedeploy_writes_it_makes_every_result(campaign, tmp_path):
    (tmp_path / "Snakefile").write_text(
        f'configfile: "config.yaml"\nmodule fyke:\n    snakefile: "{ROOT}/workflow/Snakefile"\n'
        "    config: config\nuse rule * from fyke\n"
    )
    write_config(campaign, tmp_path)
    jobs = dict(parse_planned_jobs(run_command([*SNAKEMAKE, "-n"], cwd=tmp_path).stdout))
    assert "out/report.html" in jobs["all"]


def test_an_output_directory_that_looks_like_an_option(campaign, tmp_path):
    (tmp_path / "config.yaml").write_text(f"samples: {campaign}/samples.tsv\nout: -results")
    run_command(make_snakemake_command(tmp_path / "config.yaml"), cwd=tmp_path)
    assert find_golden_differences(tmp_path / "-results", "unnamed") == {}


def test_parsing_and_dry_runs_write_nothing(campaign, finished_output, tmp_path):
    config = write_config(campaign, tmp_path)
    (finished_output / "UNFINISHED.txt").touch()
    (finished_output / "motus.tsv").unlink()
    before = take_snapshot(tmp_path)
    for out in (finished_output, tmp_path / "new"):
        assert "rule exports" in run_fyke(*make_run_arguments(campaign, out), "--dry-run").stdout
    run_fyke(*make_run_arguments(campaign, tmp_path / "new"), "--", "-np")
    command = [*make_snakemake_command(config), "--config", "out=new"]
    assert "new/report.html" in run_command([*command, "--dry-run"], cwd=tmp_path).stdout
    assert "assign" in run_command([*command, "--list-rules"], cwd=tmp_path).stdout
    assert take_snapshot(tmp_path) == before


def test_printed_commands_can_be_pasted_into_a_shell(campaign, finished_output):
    arguments = make_run_arguments(campaign, finished_output)
    stdout = run_fyke(*arguments, "--", "--dry-run", "--printshellcmds", "--forceall").stdout
    commands = re.findall(r"^Shell command: (?!None)(.*)", stdout, re.MULTILINE)
    for path in list(finished_output.rglob("*")):
        if path.is_file():
            path.unlink()
    script = "\n".join(commands)
    run_command(["bash", "-ec", script], cwd=finished_output, env={"PATH": os.defpath})
    assert find_golden_differences(finished_output, "default") == {}


def test_every_input_and_result_is_declared(campaign, baseline_output, tmp_path):
    stdout = run_fyke(*make_run_arguments(campaign, tmp_path / "new"), "--dry-run").stdout
    jobs = [(rule, lines) for rule, lines in parse_planned_jobs(stdout) if rule != "all"]
    assert all("log: " in lines and "benchmark: " in lines for _, lines in jobs)
    declared = {"input": set(), "output": set()}
    for _, lines in jobs:
        for kind, paths in re.findall(r"    (input|output): (.*)", lines):
            declared[kind].update(path.split(" (")[0] for path in paths.split(", "))
    inputs = [*campaign.glob("*.fastq.gz"), campaign / "reference.fasta"]
    assert declared["input"] >= set(map(str, inputs))
    files = [p.relative_to(baseline_output) for p in baseline_output.rglob("*") if p.is_file()]
    undeclared = [
        path
        for path in files
        if path.parts[0] not in ("logs", "work", ".snakemake")
        and not declared["output"] & set(map(str, (path, *path.parents)))
    ]
    assert undeclared == []


def test_another_workflows_default_profile_is_ignored(campaign, tmp_path):
    (profile := tmp_path / "profiles/default").mkdir(parents=True)
    (profile / "config.yaml").write_text("executor: no-such-executor")
    shutil.copy(profile / "config.yaml", profile / "profile.yaml")
    run_fyke("run", "--samples", campaign / "samples.tsv", "--out", "out", cwd=tmp_path)
    assert find_golden_differences(tmp_path / "out", "unnamed") == {}
