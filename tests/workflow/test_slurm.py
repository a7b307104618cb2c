"""Runs on a real one-node SLURM, which these tests start and stop."""

import json
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from helpers.commands import (
    FYKE,
    assert_same_tables,
    make_snakemake_command,
    read_result_table,
    run_command,
    run_fyke,
    wait_until,
)
from helpers.environment import ROOT, skip_unless
from helpers.golden import find_golden_differences, make_scenario_config

pytestmark = pytest.mark.timeout(1500)  # the first conda test builds both environments

SCRIPT = Path(__file__).with_name("local-slurm.sh")
CLUSTER = {"account": "root", "partition": "cpu", "gpu_partition": "gpu"}


@pytest.fixture(scope="module")
def cluster():
    """The environment in which SLURM's commands reach that cluster."""
    skip_unless(os.geteuid() == 0, "only root can start a local SLURM")
    skip_unless(shutil.which("slurmctld", path="/usr/sbin"), f"no SLURM: run `{SCRIPT} install`")
    with tempfile.TemporaryDirectory() as state:  # a short path, since it holds sockets
        Path(state).chmod(0o755)
        environment = os.environ | {"LOCAL_SLURM_DIR": state, "LOCAL_SLURM_CPUS": "8"}
        subprocess.run([SCRIPT, "up"], env=environment, check=True)
        yield environment | {
            "SLURM_CONF": f"{state}/etc/slurm.conf",
            "PATH": f"{state}/bin:{os.environ['PATH']}",
            "USER": "root",
        }
        subprocess.run([SCRIPT, "down"], env=environment, check=True)


def run_slurm(cluster, *command):
    return run_command(command, env=cluster).stdout


@contextmanager
def set_min_job_age(cluster, seconds):
    path = Path(cluster["SLURM_CONF"])
    original = path.read_text()
    path.write_text(f"{original}MinJobAge={seconds}\n")
    run_slurm(cluster, "scontrol", "reconfigure")
    try:
        assert f"= {seconds} sec" in run_slurm(
            cluster, "sh", "-c", "scontrol show config | grep MinJ"
        )
        yield
    finally:
        path.write_text(original)
        run_slurm(cluster, "scontrol", "reconfigure")


def list_submitted_jobs(cluster, skipped_count=0):
    """Return the rule, state, partition and resources of each job but the first few."""
    fields = "Comment,State,Partition,ReqTRES,TimelimitRaw"
    lines = run_slurm(cluster, "sacct", "-XnP", "--starttime=now-1days", "-o", fields).splitlines()
    rows = (line.split("|") for line in lines[skipped_count:])
    return [
        {"rule": comment.removeprefix("rule_").partition("_wildcards")[0], "minutes": minutes}
        | {"state": state.split()[0], "partition": partition}
        | dict(part.split("=") for part in resources.split(","))
        for comment, state, partition, resources, minutes in rows
    ]


def list_queued_jobs(cluster, rule):
    lines = run_slurm(cluster, "squeue", "--noheader", "--format=%i %k").splitlines()
    return [line.split()[0] for line in lines if f" rule_{rule}" in line]


def write_config(directory, scenario, campaign, **settings):
    config = make_scenario_config(scenario, campaign) | {"cluster": CLUSTER, "out": "out"}
    (directory / "config.json").write_text(json.dumps(config | settings))
    return directory / "config.json"


def test_a_default_run_in_conda_environments_gives_the_golden_tables(cluster, campaign, tmp_path):
    skip_unless(shutil.which("conda"), "conda is not on PATH")
    config = write_config(tmp_path, "default", campaign)
    run_fyke("run", "--config", config, "--profile", "slurm", "--conda", env=cluster)
    assert find_golden_differences(tmp_path / "out", "default") == {}
    records = json.loads((tmp_path / "out/provenance.json").read_text())["jobs"]
    assert all("/conda/" in record["executable"] for record in records.values())


@pytest.mark.extended
def test_the_demo_in_conda_environments_gives_the_golden_tables(cluster, campaign, tmp_path):
    skip_unless(shutil.which("conda"), "conda is not on PATH")
    config = write_config(tmp_path, "demo", campaign)
    arguments = ["run", "--config", config, "--profile", "slurm", "--conda"]
    earlier_count = len(list_submitted_jobs(cluster))
    run_fyke(*arguments, "--", "--conda-create-envs-only", env=cluster)
    assert list_submitted_jobs(cluster, earlier_count) == []
    run_fyke(*arguments, env=cluster)
    assert find_golden_differences(tmp_path / "out", "demo") == {}

    jobs = list_submitted_jobs(cluster, earlier_count)
    on_gpu = [(job["rule"], job["partition"]) for job in jobs if "gres/gpu" in job]
    assert on_gpu == [("classify_network", "gpu")] * 3  # phylo's default model needs none
    on_cpu = {(job["rule"], job["partition"]) for job in jobs if "gres/gpu" not in job}
    assert on_cpu >= {(rule, "cpu") for rule in ("reads", "denoise", "train", "classify", "report")}
    assert {partition for _, partition in on_cpu} == {"cpu"}

    records = json.loads((tmp_path / "out/provenance.json").read_text())["jobs"]
    assert all("/conda/" in record["executable"] for record in records.values())
    assert f"- pandas ={records['report']['versions']['pandas']}\n" in (
        (ROOT / "envs/base.yaml").read_text()
    )
    with_torch = {name for name, record in records.items() if "torch" in record["versions"]}
    networks = {f"classify.{method}.0" for method in ("cnn", "cnn-raw", "protopnet")}
    assert with_torch == networks | {"explain.protopnet"}


@pytest.mark.extended
def test_evaluate_runs_in_conda_environments(cluster, campaign, tmp_path):
    skip_unless(shutil.which("conda"), "conda is not on PATH")
    (tmp_path / "config.json").write_text(json.dumps({"cluster": CLUSTER, "cnn": {"epochs": 1}}))
    earlier_count = len(list_submitted_jobs(cluster))
    run_fyke(
        *("evaluate", "--reference", campaign / "reference.fasta", "--out", tmp_path / "out"),
        *("--config", tmp_path / "config.json", "--methods", "ecotag,cnn", "--splits", 1),
        *("--profile", "slurm", "--conda"),
        env=cluster,
    )
    assert set(read_result_table(tmp_path / "out/accuracy.tsv")["method"]) == {"ecotag", "cnn"}
    jobs = list_submitted_jobs(cluster, earlier_count)
    assert {(job["partition"], "gres/gpu" in job) for job in jobs} == {
        ("cpu", False),
        ("gpu", True),
    }
    assert len(jobs) < len(list((tmp_path / "out/logs").glob("trials.*.log")))


def test_cancelled_starved_and_killed_runs_finish_with_a_short_min_job_age(
    cluster, campaign, baseline_output, tmp_path
):
    earlier_count = len(list_submitted_jobs(cluster))
    config = write_config(tmp_path, "default", campaign, sharding={"shards": 2})
    command = make_snakemake_command(config, "slurm")
    command += ["--set-resources", "prepare:mem_mb=20 if attempt == 1 else 1000"]
    with set_min_job_age(cluster, 3):
        with subprocess.Popen(command, cwd=tmp_path, env=cluster, start_new_session=True) as run:
            try:
                job = wait_until(lambda: list_queued_jobs(cluster, "reads"), run)[0]
                run_slurm(cluster, "scancel", job)
                wait_until(lambda: list_queued_jobs(cluster, "classify"), run)
            finally:
                os.killpg(run.pid, signal.SIGKILL)
        run_command(command, cwd=tmp_path, env=cluster)
    assert_same_tables(tmp_path / "out", baseline_output)

    jobs = list_submitted_jobs(cluster, earlier_count)
    *first_attempts, retry = (job for job in jobs if job["rule"] == "reads")
    [cancelled] = (job for job in first_attempts if job["state"] == "CANCELLED")
    assert int(retry["mem"][:-1]) > 1.9 * int(cancelled["mem"][:-1])
    assert int(retry["minutes"]) > 1.9 * int(cancelled["minutes"])
    attempts = [(j["mem"], j["state"] == "COMPLETED") for j in jobs if j["rule"] == "prepare"]
    assert attempts == [("20M", False), ("1000M", True)]


def wrap_sbatch(script, cluster, directory):
    """Return an environment in which `script` runs in place of sbatch."""
    sbatch = shutil.which("sbatch", path=cluster["PATH"])
    (directory / "sbatch").write_text(script.format(directory=directory, sbatch=sbatch))
    (directory / "sbatch").chmod(0o755)
    return cluster | {"PATH": f"{directory}:{cluster['PATH']}"}


def make_slurm_arguments(directory, campaign):
    return ["run", "--config", write_config(directory, "unnamed", campaign), "--profile", "slurm"]


BUSY_SBATCH = """#!/bin/sh
case "$*" in *rule_denoise*)
    if [ -s {directory}/rejections ]; then
        sed -i 1d {directory}/rejections
        echo "sbatch: error: Socket timed out on send/recv operation" >&2; exit 1
    fi
esac
exec {sbatch} "$@"
"""


def test_a_scheduler_that_is_busy_for_a_moment_or_for_long(cluster, campaign, tmp_path):
    (rejections := tmp_path / "rejections").write_text("no\n" * 4)  # a job has three attempts
    arguments = [*make_slurm_arguments(tmp_path, campaign), "--", "--until", "denoise"]
    environment = wrap_sbatch(BUSY_SBATCH, cluster, tmp_path)
    earlier_count = len(list_submitted_jobs(cluster))
    [message] = run_fyke(*arguments[:-3], env=environment, status=1).stderr.splitlines()
    assert "SLURM refused a job: sbatch: error: Socket timed out" in message
    run_fyke(*arguments, env=environment)
    assert rejections.read_text() == ""
    rules = [job["rule"] for job in list_submitted_jobs(cluster, earlier_count)]
    assert rules == ["reads", "reads", "denoise"]


FAIL_THEN_REJECT = """#!/bin/sh
mkdir {directory}/once 2>/dev/null && exec {sbatch} "$@" --wrap=false
exec {sbatch} "$@" --mem=1T
"""


def test_a_rejected_retry_points_to_the_failure_behind_it(cluster, campaign, tmp_path):
    environment = wrap_sbatch(FAIL_THEN_REJECT, cluster, tmp_path)
    arguments = [*make_slurm_arguments(tmp_path, campaign), "--", "--jobs", 1]
    stderr = run_fyke(*arguments, env=environment, status=1).stderr
    assert "Memory specification can not be satisfied. A job had failed before" in stderr


def test_a_user_site_install_cancels_the_jobs_of_a_killed_run_and_finishes(
    cluster, campaign, tmp_path
):
    arguments = make_slurm_arguments(tmp_path, campaign)
    holding = wrap_sbatch('#!/bin/sh\nexec {sbatch} --hold "$@"', cluster, tmp_path)
    with subprocess.Popen([*FYKE, *arguments], env=holding, start_new_session=True) as run:
        try:
            wait_until(lambda: len(list_queued_jobs(cluster, "reads")) == 2, run)
        finally:
            os.killpg(run.pid, signal.SIGKILL)
    submit = ["sbatch", "--hold", "--parsable", "--comment=rule_reads", "--wrap=true"]
    unrelated = run_slurm(cluster, *submit, "--chdir", tmp_path / "out").strip()
    run_fyke(*arguments, "--dry-run", env=cluster)
    assert len(list_queued_jobs(cluster, "reads")) == 3

    # The libraries are in the user's site directory, and Fyke is on PYTHONPATH.
    user_base = {"userbase": str(tmp_path / "user")}
    (user_site := Path(sysconfig.get_path("purelib", "posix_user", user_base))).mkdir(parents=True)
    (user_site / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    variables = {"PYTHONUSERBASE": user_base["userbase"], "PYTHONPATH": str(ROOT / "workflow")}
    python = Path(sys.executable).resolve()
    run_command([python, "-m", "fyke", *arguments], env=cluster | variables)
    assert list_queued_jobs(cluster, "reads") == [unrelated]
    run_slurm(cluster, "scancel", unrelated)
    assert find_golden_differences(tmp_path / "out", "unnamed") == {}


def test_a_cancelled_job_is_noticed_where_the_executor_falls_back_to_sacct(
    cluster, campaign, tmp_path
):
    arguments = [*make_slurm_arguments(tmp_path, campaign), "--", "--retries", "0", "--jobs", "1"]
    slow = wrap_sbatch('#!/bin/sh\nexec {sbatch} "$@" --wrap="sleep 300"', cluster, tmp_path)
    with set_min_job_age(cluster, 2), subprocess.Popen([*FYKE, *arguments], env=slow) as run:
        try:
            run_slurm(
                cluster, "scancel", *wait_until(lambda: list_queued_jobs(cluster, "reads"), run)
            )
            assert run.wait(timeout=200) == 1
        finally:
            run.kill()
    assert "status is: 'CANCELLED'" in (tmp_path / "out/logs/snakemake.log").read_text()
