import random

import numpy as np
import pandas as pd
import pytest

import fyke
from fyke.classifiers.posterior.hypotheses import Exclusions, build_hypotheses
from fyke.classifiers.posterior.neighbours import NeighbourSearch
from fyke.classifiers.posterior.prior import PRIOR
from fyke.classifiers.posterior.reference import PosteriorReference
from fyke.classifiers.posterior.regression import Alternatives, TrainingSet, fit_weights
from fyke.reference.prepare import load_reference
from fyke.sequence.alphabet import reverse_complement
from helpers.references import derive_haplotype, simulate_order, write_reference

BARCODES = simulate_order(8)
(LINEAGE, BARCODE), (SISTER_LINEAGE, _), *_ = BARCODES.items()


def train_posterior(directory, records):
    reference = write_reference(directory / "reference.fasta", records)
    return fyke.train("posterior", reference, directory / "model")


def dereplicate_records(directory, records):
    reference, _ = load_reference(write_reference(directory / "reference.fasta", records))
    return PosteriorReference.from_reference(reference)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return train_posterior(tmp_path_factory.mktemp("posterior"), BARCODES.items())


@pytest.mark.parametrize("size", [1, 2, 10])
def test_a_tiny_reference_assigns_its_own_barcodes_and_nothing_unrelated(tmp_path, size):
    records = list(BARCODES.items())[:size]
    unrelated = ["".join(random.Random(2).choices("ACGT", k=170)), "A" * 170, "ACG", "NNNN"]
    queries = [*(barcode for _, barcode in records), derive_haplotype(BARCODE, 15), *unrelated]
    table = fyke.classify(queries, train_posterior(tmp_path, records))
    assert table.lineage[:size].tolist() == [lineage for lineage, _ in records]
    assert table["rank"][size] != "species"
    assert table.novel[size]
    assert set(table.taxon[size + 1 :]) == {"unknown"}


def test_unreferenced_species_get_their_genus_or_family(tmp_path):
    barcodes = simulate_order(8, genera_per_family=3)
    held_out = [lineage for lineage in barcodes if lineage.endswith("spc") or "0x1" in lineage]
    queries = [barcodes.pop(lineage) for lineage in held_out]
    table = fyke.classify(queries, train_posterior(tmp_path, barcodes.items()))
    _, families, genera, _ = np.array([lineage.split(";") for lineage in held_out]).T
    is_new = genera == "Gen0x1"
    assert table.best_family.tolist() == families.tolist()
    assert table.family_probability.min() > 1 / 2
    assert table.taxon[~is_new].tolist() == genera[~is_new].tolist()
    assert table.genus_probability[is_new].max() < table.genus_probability[~is_new].min()
    assert (table.family_probability >= table.genus_probability).all()
    assert (table.genus_probability >= table.best_probability).all()


def test_record_counts_do_not_decide_between_sisters_that_share_a_barcode(tmp_path):
    records = [*BARCODES.items(), *[(LINEAGE, BARCODE)] * 30, (SISTER_LINEAGE, BARCODE)]
    [row] = fyke.classify([BARCODE], train_posterior(tmp_path, records)).itertuples()
    assert (row.taxon, row.candidates) == ("Gen0x0", "Gen0x0 spa;Gen0x0 spb")


def test_one_mislabelled_record_does_not_outweigh_many(tmp_path):
    records = [*BARCODES.items(), *[(LINEAGE, BARCODE)] * 30, (list(BARCODES)[-1], BARCODE)]
    [row] = fyke.classify([BARCODE], train_posterior(tmp_path, records)).itertuples()
    assert (row.lineage, row.candidates) == (LINEAGE, "Gen0x0 spa;Gen7x1 spc")


def test_the_sister_of_a_species_with_hundreds_of_haplotypes_is_a_neighbour(tmp_path):
    haplotypes = [(LINEAGE, derive_haplotype(BARCODE, 1, seed)) for seed in range(200)]
    reference = dereplicate_records(tmp_path, [*BARCODES.items(), *haplotypes])
    neighbours = NeighbourSearch(reference).find_neighbours([BARCODE], 1)
    taxon_ids = reference.taxon_ids[neighbours.entry_indices]
    assert SISTER_LINEAGE in map(reference.taxonomy.format_lineage, taxon_ids)


def test_ambiguity_codes_padding_and_the_reverse_strand_are_no_edits(model):
    ambiguous = f"{BARCODE[:40]}NN{BARCODE[42:]}NNNNNN"
    table = fyke.classify([ambiguous, reverse_complement(BARCODE)], model)
    assert table.lineage.tolist() == [LINEAGE, LINEAGE]
    assert table.edits.tolist() == [0, 0]
    assert table["reversed"].tolist() == [False, True]


def test_a_truncated_record_still_identifies_its_species(tmp_path):
    model = train_posterior(tmp_path, (BARCODES | {LINEAGE: BARCODE[14:]}).items())
    assert fyke.classify([BARCODE], model).lineage[0] == LINEAGE


def test_a_reference_without_species_gives_genera(tmp_path):
    rows = [(*lineage.split(";")[1:3], barcode) for lineage, barcode in BARCODES.items()]
    path = tmp_path / "reference.csv"
    pd.DataFrame(rows, columns=["family", "genus", "sequence"]).to_csv(path, index=False)
    [row] = fyke.classify([BARCODE], fyke.train("posterior", path, tmp_path / "model")).itertuples()
    assert (row.taxon, row.best_species) == ("Gen0x0", "")


@pytest.mark.parametrize("settings", [{"threshold": 0.995}, {"Threshold": "0,995"}])
def test_a_threshold_that_the_user_sets_applies_to_every_assignment(model, settings):
    queries = [derive_haplotype(barcode, n) for barcode in BARCODES.values() for n in (0, 2, 9)]
    table = fyke.classify(queries, model, settings=settings)
    assert table.confidence.min() >= 0.995 - 1e-6 > fyke.classify(queries, model).confidence.min()


def test_an_assignment_depends_on_neither_other_queries_nor_record_order(model, tmp_path):
    queries = [derive_haplotype(barcode, n) for barcode in BARCODES.values() for n in (0, 1, 6, 40)]
    table = fyke.classify(queries, model, threads=2).drop(columns="id")
    reordered_model = train_posterior(tmp_path, reversed(BARCODES.items()))
    for rows in (slice(5, 6), slice(None, None, -7)):
        subset = fyke.classify(queries[rows], reordered_model).drop(columns="id")
        pd.testing.assert_frame_equal(subset, table[rows].reset_index(drop=True), check_exact=True)


def test_equidistant_haplotypes_give_the_same_probabilities_in_any_batch(tmp_path):
    records = [
        (lineage, derive_haplotype(barcode, 3, seed))
        for lineage, barcode in BARCODES.items()
        for seed in range(6)
    ]
    model = train_posterior(tmp_path, records)
    queries = [derive_haplotype(text[n // 10 :], n) for text in BARCODES.values() for n in (9, 50)]
    expected = fyke.classify(queries, model).drop(columns="id")[::3].reset_index(drop=True)
    subset = fyke.classify(queries[::3], model).drop(columns="id")
    pd.testing.assert_frame_equal(subset, expected, check_exact=True)


def test_excluding_a_species_gives_the_features_of_a_reference_without_it(tmp_path):
    def build_ranks(records, excluded_name):
        reference = dereplicate_records(tmp_path, records)
        clade = reference.taxonomy.names.index(excluded_name)
        exclusions = Exclusions(np.array([clade]), np.array([-1]))
        neighbours = NeighbourSearch(reference).find_neighbours([BARCODE], 1)
        return build_hypotheses(reference, neighbours, np.array([len(BARCODE)]), exclusions)

    records = [*simulate_order(2).items(), (SISTER_LINEAGE, BARCODE)]
    ranks = zip(build_ranks(records, "Gen0x0 spa"), build_ranks(records[1:], "root"), strict=True)
    for actual, expected in ranks:
        assert actual.feature_names == tuple(PRIOR)
        assert np.allclose(actual.alternatives.features, expected.alternatives.features)


def test_the_regression_agrees_with_scikit_learn_on_binary_choices():
    from sklearn.linear_model import LogisticRegression

    rng = np.random.default_rng(0)
    features = rng.normal(size=(3, 2000))
    is_correct = rng.logistic(size=2000) < np.array([1, -2, 0.5]) @ features
    sample_weights = rng.random(2000)
    alternatives = Alternatives(0, np.arange(2000), features)
    training_set = TrainingSet([alternatives], [is_correct], sample_weights)
    expected = LogisticRegression(fit_intercept=False)
    expected.fit(features.T, is_correct, sample_weights)
    assert fit_weights([training_set], np.zeros((1, 3)), 1) == pytest.approx(
        expected.coef_, abs=0.01
    )


@pytest.mark.slow
def test_probabilities_are_calibrated_on_held_out_real_records(data, tmp_path):
    ranks = ["order", "family", "genus", "species"]
    records = pd.read_csv(data / "fish-12s/teleo.tsv.gz", sep="\t")[[*ranks, "sequence"]].dropna()
    held_out = records.sample(frac=0.15, random_state=1)
    records.drop(held_out.index).to_csv(tmp_path / "reference.tsv", sep="\t", index=False)
    model = fyke.train("posterior", tmp_path / "reference.tsv", tmp_path / "model")
    table = fyke.classify(held_out.sequence.tolist(), model)
    table["species_probability"] = table.best_probability
    for rank in ranks:
        probabilities = table[f"{rank}_probability"]
        residuals = probabilities - (table[f"best_{rank}"] == held_out[rank].to_numpy())
        assert residuals.groupby(probabilities.round(1)).sum().abs().sum() / len(table) < 0.05
