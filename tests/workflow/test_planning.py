"""How a campaign is split into jobs, and what the jobs request."""

import os
from pathlib import Path

import pytest

from fyke.core.cores import count_usable_cores
from fyke.pipeline.batches import assign_batches
from fyke.pipeline.resources import get_slurm_resources, scale_resource
from fyke.pipeline.settings import ClusterSettings
from fyke.samplesheet.design import Lane, Library, TagPair
from helpers.commands import make_run_arguments, parse_planned_jobs, run_fyke
from helpers.fastq import PRIMERS
from helpers.golden import RELEASED_MODELS


@pytest.fixture
def make_library(tmp_path):
    def make(name, pcr_count=1):
        (tmp_path / name).write_bytes(bytes(1000))
        tag_pairs = tuple(TagPair(str(pcr), PRIMERS) for pcr in range(pcr_count))
        return Library(name, (Lane(tmp_path / name),), tag_pairs)

    return make


def get_batch_by_library(batches):
    return {library.name: batch for batch, libraries in batches.items() for library in libraries}


def test_jobs_follow_libraries_and_size_and_never_pcrs(make_library):
    libraries = [make_library(f"s{n:03}") for n in range(100)] + [make_library("tagged", 5000)]
    assert list(map(len, assign_batches(libraries, 0.0405, {}, {}).values())) == [40, 40, 20, 1]


def test_new_per_sample_files_leave_earlier_jobs_alone(make_library):
    before = get_batch_by_library(assign_batches(list(map(make_library, "bcd")), 0.0025, {}, {}))
    libraries = list(map(make_library, "abcde"))
    after = get_batch_by_library(assign_batches(libraries, 0.0025, before, {}))
    assert after.items() > before.items()
    assert after["a"] == after["e"] not in before.values()
    # A cluster job plans the run again, after this assignment has been stored.
    assert get_batch_by_library(assign_batches(libraries, 0.0025, after, {})) == after


def test_per_sample_files_of_two_markers_never_share_a_job(make_library):
    markers = {"a": "12S", "b": "COI", "c": "12S", "d": "COI"}
    batches = get_batch_by_library(assign_batches(list(map(make_library, markers)), 1, {}, markers))
    assert batches["a"] == batches["c"] != batches["b"] == batches["d"]


def test_memory_follows_the_input_and_doubles_on_retry(tmp_path):
    (tmp_path / "model").mkdir()
    for name in ("table", "model/weights"):
        (tmp_path / name).write_bytes(bytes(10_000))
    inputs, get_memory = [tmp_path / "table", tmp_path / "model"], scale_resource(800, 10_000)
    assert [get_memory(None, inputs, attempt) for attempt in (1, 2, 3)] == [1000, 2000, 4000]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, {"slurm_partition": "gpu", "gpu": 1}),
        ({"gpu_model": "a100"}, {"slurm_partition": "gpu", "gpu": 1, "gpu_model": "a100"}),
        (
            {"gpu_request": "gres", "gpu_model": "a100"},
            {"slurm_partition": "gpu", "gres": "gpu:a100:1"},
        ),
        ({"gpu_request": "none"}, {"slurm_partition": "cpu"}),
    ],
)
def test_forms_of_the_gpu_request(settings, expected):
    cluster = ClusterSettings(partition="cpu", gpu_partition="gpu", **settings)
    assert get_slurm_resources(cluster, uses_gpu=True) == expected
    assert get_slurm_resources(cluster) == {"slurm_partition": "cpu"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("config", "expected"),
    [
        (
            "methods: all\ncnn-raw: {device: cpu}",
            {
                (rule, m)
                for rule in ("train_network", "classify_network")
                for m in ("cnn", "protopnet")
            }
            | {("train_network", "phylo")},
        ),
        (
            f"methods: phylo\nmodels: {{phylo: '{RELEASED_MODELS}/phylo-embedding'}}",
            {("classify_network", "phylo")},
        ),
    ],
    ids=["trained", "given"],
)
def test_only_jobs_that_use_a_gpu_request_one(campaign, tmp_path, config, expected):
    (tmp_path / "config.yaml").write_text(f"{config}\ncluster: {{gpu_partition: a100s}}")
    arguments = [*make_run_arguments(campaign, tmp_path / "out"), "--dry-run"]
    jobs = parse_planned_jobs(run_fyke(*arguments, "--config", tmp_path / "config.yaml").stdout)
    for resource in ("gpu=1", "slurm_partition=a100s"):
        assert expected == {
            (rule, lines.partition("method=")[2].split()[0].rstrip(","))
            for rule, lines in jobs
            if resource in lines
        }


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("0::/a", {"a/cpu.max": "max 100000"}, 64),
        (
            "5:cpuset:/\n4:cpu,cpuacct:/docker/1",
            {"cpu/cpu.cfs_quota_us": "200000", "cpu/cpu.cfs_period_us": "100000"},
            2,
        ),
        ("4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_a_cgroup_cpu_quota_limits_the_cores(tmp_path, monkeypatch, membership, files, expected):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    contents = {Path("sys/fs/cgroup", name): text for name, text in files.items()}
    for path, text in (contents | {"proc/self/cgroup": membership}).items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(f"{text}\n")
    assert count_usable_cores(tmp_path) == expected
