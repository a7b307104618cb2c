import pandas as pd
import pytest

from fyke.classifiers.model import AuxiliaryInputs
from fyke.evaluation.baselines import CLASSIFIERS
from fyke.evaluation.experiments import plan_experiments
from fyke.evaluation.outcomes import BASELINES, Trial
from fyke.evaluation.runner import run_trials
from fyke.report.evaluation.page import write_evaluation
from helpers.evaluation import make_reference, make_request
from helpers.references import mutate_sequence, simulate_barcodes

BARCODES = simulate_barcodes()
RECORDS = [
    (name, mutate_sequence(barcode, n, n)) for name, barcode in BARCODES.items() for n in range(2)
]


def run_experiments(directory, experiments, trials, settings):
    """Run `trials`, report them as each of `experiments`, and return the page."""
    prepared, page = directory / "reference.json", directory / "evaluation.html"
    make_reference(directory, RECORDS).save(prepared)
    first, *others = outcomes = [directory / name / "outcomes.parquet" for name in experiments]
    run_trials(trials, settings, prepared, AuxiliaryInputs(), 1, directory / "checkpoints", first)
    for path in others:
        path.parent.mkdir()
        first.copy(path)
    write_evaluation(outcomes, prepared, [], 1, page)
    return page.read_text()


@pytest.mark.slow
def test_every_baseline_learns_and_is_reported(tmp_path):
    trial = Trial(BASELINES, "fold", 0, fold_count=2, setting="k", value=5)
    page = run_experiments(tmp_path, ["baselines"], [trial], {})
    scores = pd.read_csv(tmp_path / "baselines.tsv", sep="\t").set_index(["test_noise", "model"])
    assert all(name in page for name in CLASSIFIERS)
    assert (scores["accuracy"][0] > 0.5).all()
    assert scores["accuracy"][0]["logistic regression"] == 1
    assert scores["accuracy"][2].mean() < scores["accuracy"][0].mean()


@pytest.mark.slow
def test_a_sweep_trains_with_each_value_and_reports_them(tmp_path):
    trials = [
        Trial("protopnet", "fold", 0, fold_count=2, setting="prototype_length", value=length)
        for length in (1, 5)
    ]
    settings = {"effort": 0.05, "latent_weight": 0}
    page = run_experiments(tmp_path, ["sweeps", "noise-grid"], trials, settings)
    scores = pd.read_csv(tmp_path / "sweeps.tsv", sep="\t").set_index(["test_noise", "value"])
    assert scores["accuracy"][2][1] < 0.5 < 0.9 < scores["accuracy"][2][5]
    assert page.count("<svg") == 2


def test_each_value_and_fold_is_a_trial(tmp_path):
    request = make_request(make_reference(tmp_path, RECORDS), ["protopnet"], split_count=2)
    planned = plan_experiments(request, ["baselines", "noise-grid", "sweeps"])
    assert [len(trials) for trials in planned.values()] == [18, 6, 30]


def test_species_with_one_barcode_each_make_no_folds(tmp_path):
    assert make_request(make_reference(tmp_path, [*BARCODES.items()] * 2), []).folds == []
