import random

import pandas as pd
import pytest

import fyke
from helpers.references import derive_haplotype, simulate_order, write_reference

BARCODES = simulate_order(10)
SAMPLES = [f"s{number}" for number in range(8)]
(FIRST_LINEAGE, FIRST_BARCODE), *_ = BARCODES.items()
SECOND_HAPLOTYPES = {
    lineage: derive_haplotype(barcode, 1, "second") for lineage, barcode in [*BARCODES.items()][::2]
}
NEW_HAPLOTYPE = derive_haplotype(FIRST_BARCODE, 3, "new")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    directory = tmp_path_factory.mktemp("cooccurrence")
    records = [*BARCODES.items(), *SECOND_HAPLOTYPES.items()]
    reference = write_reference(directory / "reference.fasta", records)
    return fyke.train("posterior", reference, directory / "model")


def simulate_occurrences(haplotypes_cooccur):
    """Put the barcodes of every species but the first into three samples each."""
    rng, occurrences = random.Random(3), []
    for lineage in list(BARCODES)[1:]:
        samples = rng.sample(SAMPLES, 3)
        second_samples = samples if haplotypes_cooccur else rng.sample(SAMPLES, 3)
        occurrences += [(sample, BARCODES[lineage]) for sample in samples]
        if lineage in SECOND_HAPLOTYPES:
            occurrences += [(sample, SECOND_HAPLOTYPES[lineage]) for sample in second_samples]
    return occurrences


COOCCURRING, INDEPENDENT = simulate_occurrences(True), simulate_occurrences(False)


def classify_occurrences(model, directory, occurrences):
    table = pd.DataFrame(occurrences, columns=["sample", "sequence"])
    table.to_csv(directory / "queries.csv", index_label="id")
    return fyke.classify(directory / "queries.csv", model)


def classify_new_haplotype(model, directory, background, samples):
    known = [(sample, FIRST_BARCODE) for sample in SAMPLES[:3]]
    new = [(sample, NEW_HAPLOTYPE) for sample in samples]
    return classify_occurrences(model, directory, [*background, *known, *new]).tail(len(new))


def test_cooccurrence_separates_a_new_haplotype_from_a_new_species(model, tmp_path):
    together = classify_new_haplotype(model, tmp_path, COOCCURRING, SAMPLES[:4])
    apart = classify_new_haplotype(model, tmp_path, COOCCURRING, SAMPLES[4:])
    assert set(together.lineage) == {FIRST_LINEAGE}
    assert set(apart.taxon) == {"Gen0x0"}
    alone = apart.best_probability_alone.max()
    assert apart.best_probability.max() < alone / 2 < alone < together.best_probability.min()


@pytest.mark.parametrize("background", [INDEPENDENT, COOCCURRING[:30], []])
def test_a_run_without_evidence_of_cooccurrence_is_not_rescored(model, tmp_path, background):
    table = classify_new_haplotype(model, tmp_path, background, SAMPLES[4:])
    assert table.best_probability.tolist() == table.best_probability_alone.tolist()


def test_known_barcodes_are_not_rescored(model, tmp_path):
    occurrences = [*COOCCURRING, *COOCCURRING[:3]]
    table = classify_occurrences(model, tmp_path, occurrences)
    expected = fyke.classify([sequence for _, sequence in occurrences], model).drop(columns="id")
    pd.testing.assert_frame_equal(table[expected.columns], expected)


def test_rescoring_does_not_depend_on_the_order_of_rows(model, tmp_path):
    forward, backward = (
        classify_new_haplotype(model, tmp_path, background, SAMPLES[2:5])
        for background in (COOCCURRING, COOCCURRING[::-1])
    )
    pd.testing.assert_frame_equal(forward, backward, check_exact=True)
