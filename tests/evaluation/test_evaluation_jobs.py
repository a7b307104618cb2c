"""The jobs of `fyke evaluate`: how trials are packed, what they request, and when they rerun."""

import re
import subprocess
import sys

import pytest

from fyke.cli.main import main
from fyke.core import extras
from fyke.evaluation.experiments import parse_experiments, plan_experiments
from fyke.pipeline.config import load_config
from fyke.pipeline.evaluation import build_evaluation_config
from helpers.commands import list_executed_jobs, run_fyke
from helpers.evaluation import make_reference, make_request
from helpers.references import draw_sequence, mutate_sequence, simulate_barcodes, write_reference

BARCODES = simulate_barcodes(100)
STATE_RULES = ("initialize", "store_digest", "check_records")
RECORDS = [
    (name, mutate_sequence(barcode, 2, n)) for name, barcode in BARCODES.items() for n in range(2)
]


@pytest.fixture
def command(tmp_path):
    reference = write_reference(tmp_path / "reference.fasta", RECORDS)
    return ["evaluate", "--reference", str(reference), "--out", str(tmp_path / "out")]


@pytest.fixture
def without_extras(monkeypatch):
    for extra in extras.EXTRA_MODULES:
        monkeypatch.setitem(extras.EXTRA_MODULES, extra, "a_module_that_is_not_installed")


def plan_jobs(directory, species_count, methods):
    records = [
        (f"Piscia;Albidae;Alba;Alba una{n // 2}", draw_sequence(60, n))
        for n in range(2 * species_count)
    ]
    request = make_request(make_reference(directory, records), methods)
    config = load_config(None, {"reference": directory / "reference.fasta"})
    return build_evaluation_config(
        config, (), request, plan_experiments(request, parse_experiments(None))
    )


def count_cluster_jobs(evaluation, shards):
    sizes = dict(word.split("=") for word in evaluation.list_group_arguments(shards)[1:])
    groups = [job.group for jobs in evaluation.jobs.values() for job in jobs.values()]
    return {group: -(-groups.count(group) // int(size)) for group, size in sizes.items()}


def test_small_trials_share_processes_and_cluster_jobs(tmp_path):
    evaluation = plan_jobs(tmp_path, 12, ["ecotag", "cnn"])
    assert [*evaluation.jobs["accuracy"]] == ["ecotag.all", "cnn.seed0", "cnn.seed1", "cnn.seed2"]
    assert count_cluster_jobs(evaluation, "auto") == {"trials": 1, "gpu_trials": 1}
    assert count_cluster_jobs(evaluation, 2) == {"trials": 2, "gpu_trials": 2}


def test_trials_on_a_large_reference_run_in_parallel(tmp_path):
    evaluation = plan_jobs(tmp_path, 2000, ["ecotag", "cnn"])
    assert [len(jobs) for jobs in evaluation.jobs.values()] == [3 + 4, 3 + 6]
    assert count_cluster_jobs(evaluation, "auto") == {"trials": 1, "gpu_trials": 10}


@pytest.mark.slow
def test_only_trials_that_use_a_gpu_request_one_and_a_dry_run_writes_nothing(command, tmp_path):
    config = tmp_path / "config.yaml"
    config.write_text("{methods: [ecotag, cnn, cnn-raw], cnn-raw: {device: cpu}}")
    stdout = run_fyke(*command, "--config", config, "--profile", "slurm", "--dry-run").stdout
    jobs = re.findall(r"rule (\w+):.*?log: (\S+).*?resources: (.*?)$", stdout, re.S | re.M)
    requests = {(rule, ".cnn." in log, "gpu=1" in resources) for rule, log, resources in jobs}
    assert requests == {
        *((rule, False, False) for rule in STATE_RULES),
        *((rule, False, False) for rule in ("prepare", "trials", "page", "finish")),
        ("network_trials", True, True),
        ("network_trials", False, False),
    }
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_a_rerun_repeats_only_the_trials_whose_settings_changed_or_outcomes_are_missing(
    command, tmp_path
):
    out, config = tmp_path / "out", tmp_path / "config.yaml"

    def list_rerun_jobs(settings):
        config.write_text(settings)
        options = "--config", config, "--methods", "posterior,ecotag", "--experiments", "accuracy"
        jobs = list_executed_jobs(out, lambda: run_fyke(*command, *options, "--splits", 1))
        return [job for job in jobs if job not in STATE_RULES]

    ecotag, posterior = (f"trials.accuracy.{method}.all" for method in ("ecotag", "posterior"))
    assert list_rerun_jobs("{}") == ["page", "prepare", ecotag, posterior]
    assert list_rerun_jobs("ecotag: {species_identity: 0.9}") == ["page", ecotag]
    for path in ("work/trials/accuracy/posterior.all.parquet", "accuracy.tsv"):
        (out / path).unlink()
    assert list_rerun_jobs("ecotag: {species_identity: 0.9}") == ["page", posterior]
    assert (out / "accuracy.tsv").exists()


@pytest.mark.slow
def test_the_default_methods_are_evaluated_without_torch_or_xgboost(tmp_path):
    make_reference(tmp_path, RECORDS).save(tmp_path / "reference.json")
    code = """if True:
        import sys
        from pathlib import Path
        import fyke.cli.evaluate, fyke.evaluation.experiments, fyke.pipeline.evaluation
        from fyke.pipeline.evaluation_jobs import run_evaluation_page, run_trials

        prepared, outcomes = Path("reference.json"), Path("novelty/outcomes.parquet")
        for method in ("posterior", "ecotag"):
            trials = [{"method": method, "scheme": "novelty", "seed": 0, "length": 60}]
            run_trials(trials, {}, prepared, None, None, None, 1, outcomes)
        run_evaluation_page([outcomes], prepared, [0], 1, None, Path("evaluation.html"))
        assert not {"torch", "xgboost"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


@pytest.mark.slow
def test_the_default_methods_are_the_installed_ones(command, without_extras, capfd):
    assert main([*command, "--dry-run"]) == 0
    stdout = capfd.readouterr().out
    assert "Skipping cnn: the extra 'networks' is not installed" in stdout
    assert "network_trials" not in stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--groups", "genus"], "no genus of the reference has 5 species"),
        (["--fragment", "500"], "fewer than the marker's 100"),
        (["--experiments", "novelties"], "choose among accuracy"),
        (["--experiments", "novelty", "--splits", "0"], "nothing to measure"),
        (["--experiments", "baselines"], "The experiment baselines needs the extra 'evaluate'"),
        (["--experiments", "sweeps"], "The experiment sweeps needs the extra 'networks'"),
        (["--methods", "cnn"], "The method cnn needs the extra 'networks'"),
    ],
)
def test_an_experiment_that_cannot_be_run_is_rejected_immediately(
    command, without_extras, tmp_path, capsys, options, message
):
    assert main([*command, *options]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
