import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score, roc_curve

from fyke.evaluation.datasets import cut_fragments, make_novelty_dataset, select_clade
from fyke.evaluation.group_traits import TRAITS, fit_trait_effects, measure_traits
from fyke.evaluation.novelty_metrics import compute_auroc, compute_miss_rate, fit_condition_effects
from helpers.commands import list_executed_jobs, run_fyke
from helpers.evaluation import make_reference
from helpers.references import draw_sequence, mutate_sequence, simulate_barcodes, write_reference

BARCODES = simulate_barcodes(100)


def make_haplotypes(counts):
    """Return `counts[i]` distinct make_haplotypes of the `i`th species."""
    pairs = zip(BARCODES.items(), counts, strict=True)
    return [
        (name, mutate_sequence(sequence, 2, n))
        for (name, sequence), count in pairs
        for n in range(count)
    ]


def count_records(dataset):
    """Return the numbers of training records, known queries and unknown queries."""
    is_known = dataset.describe_queries().query("noise == 0")["known"]
    return [len(dataset.training.ids), is_known.sum(), (~is_known).sum()]


def test_rare_species_are_the_unknown_ones_and_no_record_is_on_two_sides(tmp_path):
    reference = select_clade(make_reference(tmp_path, make_haplotypes([20] * 8 + [3] * 4)))
    whole, halved = (make_novelty_dataset(reference, halve, 1) for halve in (False, True))
    assert count_records(whole) == [8 * 14, 8 * 6, 4 * 3]
    assert sorted(whole.training.ids + whole.queries.ids) == sorted(reference.ids)
    assert not set(whole.queries.taxa[-4 * 3 :]) & set(whole.training.taxa)
    assert count_records(halved) == [8 * 7, 8 * 6, 4 * 3]
    assert halved.queries.ids == whole.queries.ids


@pytest.mark.parametrize("seed", range(5))
def test_no_copy_of_a_query_is_in_the_training_set(tmp_path, seed):
    reference = select_clade(make_reference(tmp_path, make_haplotypes([4] * 11 + [1]) * 15))
    dataset = make_novelty_dataset(reference, False, seed)
    assert not set(dataset.queries.sequences) & set(dataset.training.sequences)
    assert count_records(dataset)[1] >= 9 * 15


def test_a_fifth_is_unknown_where_all_species_are_rare(tmp_path):
    reference = select_clade(make_reference(tmp_path, make_haplotypes([2] * 12)))
    assert count_records(make_novelty_dataset(reference, False, 1)) == [10, 10, 4]


def test_fragments_are_the_same_region_of_records_of_different_lengths(tmp_path):
    sequence = draw_sequence(400, 1)
    sequences = [sequence, sequence, sequence[37:], sequence[90:380], sequence[:210]]
    reference = make_reference(tmp_path, zip(BARCODES, sequences, strict=False))
    reference = select_clade(reference)
    assert cut_fragments(reference, 100).sequences == [sequence[200:300]] * 4


def test_the_miss_rate_and_auroc_are_those_of_the_roc_curve():
    generator = np.random.default_rng(0)
    known = np.arange(500) < 300
    scores = generator.normal(2 * ~known).round(1)
    false_positives, true_positives, _ = roc_curve(known, -scores, drop_intermediate=False)
    assert compute_miss_rate(scores, known) == pytest.approx(
        false_positives[true_positives >= 0.95][0]
    )
    assert compute_auroc(scores, known) == pytest.approx(roc_auc_score(~known, scores))


def test_distances_within_and_between_species(tmp_path):
    left, right, middle = draw_sequence(30, 1), draw_sequence(30, 2), "AAAA"
    middles = [(middle, "AAAC"), ("CCCA",), ("GGGG",)]
    records = zip(BARCODES, middles, strict=False)
    group = make_reference(
        tmp_path, [(n, left + m + right) for n, variants in records for m in variants]
    )
    traits = measure_traits(select_clade(group))
    assert traits["within"] == pytest.approx(1 / 64)
    assert 3 / 64 <= traits["least_between"] <= traits["between"] <= 4 / 64
    assert (traits["species"], traits["records_a_species"]) == (3, 4 / 3)


def test_the_regressions_find_planted_effects():
    generator = np.random.default_rng(0)
    groups = pd.DataFrame(generator.random((20, 6)) * [50, 0.02, 0.2, 0.1, 0, 40], columns=TRAITS)
    groups["missed"] = 0.3 - 2 * groups["least_between"] + generator.normal(0, 0.002, 20)
    coefficients = fit_trait_effects(groups, ["missed"]).iloc[0]
    assert coefficients["least_between"] == pytest.approx(-2, abs=0.1)
    assert (coefficients[TRAITS] * groups[TRAITS].std()).drop("least_between").abs().max() < 0.002
    constants = dict.fromkeys(["group", "method", "detector", "length", "database"], "a")
    trials = pd.DataFrame({**constants, "noise": [0, 0, 2, 2], "missed": [0.1, 0.2, 0.3, 0.4]})
    effect = fit_condition_effects(trials, ["missed"]).iloc[0]
    assert effect.tolist() == ["noise 2", pytest.approx(0.2), pytest.approx(0.1 / 2**0.5)]


@pytest.mark.slow
def test_a_reference_of_one_barcode_a_species_is_tested_whole_and_in_fragments(tmp_path):
    config, out = tmp_path / "config.yaml", tmp_path / "out"
    config.write_text("cnn: {epochs: 100, batch_size: 32}")
    reference = write_reference(tmp_path / "reference.fasta", BARCODES.items())
    command = ["evaluate", "--reference", reference, "--out", out, "--config", config, "--cores", 1]
    command += ["--experiments", "novelty", "--fragment", 60, "--splits", 1]
    stdout = run_fyke(*command).stdout
    assert "cnn gives 0% of its sequences the name of another species.\n" in stdout
    calls = pd.read_csv(out / "unknown_calls.tsv", sep="\t")
    assert set(calls.method) == {"posterior", "ecotag", "cnn"}
    assert set(calls.length) == {"whole", "60"}


@pytest.mark.slow
def test_evaluate_reports_how_often_unknown_species_are_missed(tmp_path):
    """In one of five genera, the unknown species has the same barcode as a known one."""
    records = []
    for genus in range(5):
        name, ancestor = "Alba" + "x" * genus, draw_sequence(64, genus)
        *known, unknown = (mutate_sequence(ancestor, 8, species) for species in range(6))
        species_records = [[mutate_sequence(seq, n % 2, n) for n in range(15)] for seq in known]
        if genus == 0:  # a species' only barcode is never held out
            species_records[0], unknown = [known[0]] * 15, known[0]
        for character, sequences in zip("abcdef", [*species_records, [unknown]], strict=True):
            lineage = f"Piscia;Albidae;{name};{name} {character * 3}"
            records += [(lineage, sequence) for sequence in sequences]
    config, out = tmp_path / "config.yaml", tmp_path / "out"
    config.write_text("cnn: {epochs: 100, batch_size: 32}")
    reference = write_reference(tmp_path / "reference.fasta", records)
    command = ["evaluate", "--reference", reference, "--out", out, "--config", config, "--cores", 1]
    command += ["--methods", "cnn", "--experiments", "novelty", "--groups", "genus", "--splits", 1]

    stdout = run_fyke(*command).stdout
    assert len(list((out / "work/trials/novelty").iterdir())) == 5  # a job for each genus
    assert "cnn gives 20% of its sequences the name of another species" in stdout
    assert "20% are identical to a barcode of another" in stdout
    detectors = pd.read_csv(out / "detectors.tsv", sep="\t").query("noise == 0")
    missed = detectors.groupby("detector").missed.mean()
    assert missed[["divergence", "k2p", "distance", "perfect"]].tolist() == pytest.approx([0.2] * 4)
    assert 0.2 <= missed["vote"] <= 0.3
    assert pd.read_csv(out / "groups.tsv", sep="\t").missed.tolist() == [1, 0, 0, 0, 0]
    assert pd.read_csv(out / "lasso.tsv", sep="\t").response.tolist() == ["accuracy", "missed"]
    assert not (out / "UNFINISHED.txt").exists()
    assert list_executed_jobs(out, lambda: run_fyke(*command)) == []
