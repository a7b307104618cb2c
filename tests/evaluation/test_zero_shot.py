import pandas as pd
import pytest

from fyke.classifiers.auxiliary import AuxiliaryData
from fyke.classifiers.model import AuxiliaryInputs, TrainingContext
from fyke.evaluation.metrics import summarise_calibration, summarise_zero_shot
from fyke.evaluation.outcomes import Trial, is_correct
from fyke.evaluation.runner import run_trial
from fyke.evaluation.zero_shot import make_zero_shot_dataset
from fyke.reference.prepare import load_reference
from helpers.commands import run_fyke
from helpers.phylogeny import simulate_phylogeny


@pytest.fixture(scope="module")
def phylogeny(tmp_path_factory):
    return simulate_phylogeny(tmp_path_factory.mktemp("phylogeny"))


def test_nothing_held_out_reaches_training(phylogeny):
    reference, _ = load_reference(phylogeny.reference)
    data = AuxiliaryData.read(AuxiliaryInputs(phylogeny.tree, phylogeny.communities))
    codes = {site: site[:-1] for site in data.communities}  # 8 locations of 10 surveys
    dataset = make_zero_shot_dataset(reference, data, codes, seed=3)
    training_names, query_names = (
        [reference.taxonomy.names[taxon] for taxon in records.taxa]
        for records in (dataset.training, dataset.queries)
    )
    assert dataset.auxiliary_data.tip_names == data.tip_names
    assert len(set(training_names)) == 72 - 14
    is_known = dataset.describe_queries()["known"].tolist()
    assert is_known == [name in training_names for name in query_names]
    assert dataset.draw_noisy_queries() == [phylogeny.barcodes[name] for name in query_names]
    sites = list(data.communities)
    held_out_codes = {codes[sites[sample]] for sample in dataset.samples}
    assert len(held_out_codes) == 2
    assert not held_out_codes & {codes[site] for site in dataset.auxiliary_data.communities}


@pytest.mark.slow
def test_without_a_tree_a_held_out_species_can_still_get_the_correct_family(phylogeny):
    dataset = make_zero_shot_dataset(load_reference(phylogeny.reference)[0], AuxiliaryData(), {}, 3)
    outcomes = run_trial(Trial("phylo", "zero-shot", 3), dataset, {}, TrainingContext(3))
    unseen = outcomes[~outcomes["known"]]
    accuracy = is_correct(unseen).groupby(unseen["rank"]).mean()
    assert (accuracy["species"], accuracy["family"]) == (0, 1)


def test_scores_equal_those_calculated_by_hand():
    columns = {"species": [*"aaab"], "truth": [*"aaab"], "best": [*"aaba"]}
    outcomes = pd.DataFrame(columns | {"probability": [1.0, 0.9, 0.95, 0.25]})
    outcomes = outcomes.assign(model="m", weighed="alone", rank="species", seed=1, known=False)
    scores = summarise_zero_shot(outcomes).iloc[0]
    assert scores["by_occurrence"] == 0.5
    assert scores["by_species"] == pytest.approx(1 / 3)
    assert scores["calibration_error"] == pytest.approx((0.85 + 0.25) / 4)
    assert summarise_calibration(outcomes)["right"].tolist() == pytest.approx([0, 2 / 3])


@pytest.mark.slow
def test_evaluate_scores_unseen_species_and_draws_both_figures(phylogeny, tmp_path):
    files = [
        f"--{name}={getattr(phylogeny, name)}" for name in ("reference", "tree", "communities")
    ]
    run_fyke("evaluate", *files, "--methods=phylo", "--splits=1", "--cores=1", "--out", tmp_path)
    table = pd.read_csv(tmp_path / "zero_shot.tsv", sep="\t")
    accuracy = table.set_index(["queries", "rank", "weighed"])["by_occurrence"].sort_index()
    assert len(accuracy) == 3 * 4 * 2
    assert accuracy["unseen", "species", "in its sample"] > accuracy["unseen", "species", "alone"]
    assert accuracy["seen", "species"].min() >= 0.95
    points = pd.read_csv(tmp_path / "embedding.tsv", sep="\t").groupby("order")
    assert points["x"].std().mean() < points["x"].mean().std() + points["y"].mean().std()
    assert {"calibration", "embedding"} <= {path.stem for path in (tmp_path / "figures").iterdir()}
    assert "Species with no barcode" in (tmp_path / "evaluation.html").read_text()
