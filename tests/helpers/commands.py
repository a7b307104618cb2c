"""Runs `fyke` and `snakemake` as a user would, and reads what they leave."""

import re
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd

from helpers.environment import ROOT

FYKE = [sys.executable, "-m", "fyke"]
SNAKEMAKE = [sys.executable, "-m", "snakemake"]


def run_command(command, status=0, **options):
    words = list(map(str, command))
    process = subprocess.run(words, capture_output=True, text=True, check=False, **options)
    assert process.returncode == status, process.stdout + process.stderr
    return process


def run_fyke(*arguments, **options):
    return run_command([*FYKE, *arguments], **options)


def make_snakemake_command(config_file, profile="local"):
    """Return the plain Snakemake command of the manual, for any working directory."""
    paths = ["--snakefile", ROOT / "Snakefile", "--profile", ROOT / "profiles" / profile]
    return [*SNAKEMAKE, "--configfile", config_file, *paths]


def make_run_arguments(campaign, out):
    """Return the arguments of `fyke run` for a survey laid out as the demo's."""
    inputs = ["--samples", campaign / "samples.tsv", "--reference", campaign / "reference.fasta"]
    return ["run", *map(str, inputs), "--out", str(out)]


def read_result_table(path):
    frame = pd.read_csv(path, sep="\t", dtype=str, keep_default_na=False)
    return frame.astype({"reads": int}) if "reads" in frame else frame


def list_result_files(out):
    """Return the relative paths of the TSV and FASTA results."""
    paths = (path.relative_to(out) for path in out.rglob("*") if path.suffix in (".tsv", ".fasta"))
    return sorted(p for p in paths if not {"logs", "campaign", "work", ".snakemake"} & {*p.parts})


def assert_same_tables(actual, expected):
    first, second = (
        {path: (out / path).read_bytes() for path in list_result_files(out)}
        for out in (actual, expected)
    )
    assert Path("reads.tsv") in first
    assert [path for path in first | second if first.get(path) != second.get(path)] == []


def list_executed_jobs(out, action):
    """Return the jobs that `action` runs in `out`, named as their logs are."""

    def get_benchmark_times():
        return {path: path.stat().st_mtime_ns for path in out.rglob("*.benchmark.tsv")}

    before = get_benchmark_times()
    action()
    changed = (path for path, mtime in get_benchmark_times().items() if before.get(path) != mtime)
    return sorted(path.name.removesuffix(".benchmark.tsv") for path in changed)


def list_executed_rules(out, action):
    return {job.partition(".")[0] for job in list_executed_jobs(out, action)}


def parse_planned_jobs(dry_run_output):
    """Return the rule and the indented lines of each job that a dry run lists."""
    return re.findall(r"rule (\w+):\n((?:    .*\n)+)", dry_run_output)


def take_snapshot(directory):
    """Return the modification time of every path under `directory`, but Snakemake's own."""
    paths = (path for path in directory.rglob("*") if ".snakemake" not in path.parts)
    return {path: path.stat().st_mtime_ns for path in paths}


def wait_until(condition, process, timeout=300):
    """Wait for a condition that `process` is to bring about, and return its value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert process.poll() is None, "the run ended first"
        assert time.monotonic() < deadline, "the run is stuck"
        time.sleep(0.01)
    return value
