import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import fyke
from fyke.classifiers.model import SampleOccurrences
from fyke.classifiers.model_directory import load_model
from fyke.classifiers.phylo.species_index import SpeciesIndex
from fyke.classifiers.stages import load_classifier
from fyke.sequence.alphabet import reverse_complement
from helpers.phylogeny import simulate_phylogeny

pytestmark = pytest.mark.slow
each_model = pytest.mark.parametrize("model_fixture", ["alignment_model", "embedding_model"])


@pytest.fixture(scope="module")
def phylogeny(tmp_path_factory):
    return simulate_phylogeny(tmp_path_factory.mktemp("phylogeny"))


def train_model(phylogeny, name, **options):
    options = {"tree": phylogeny.tree, "communities": phylogeny.communities} | options
    return Path(fyke.train("phylo", phylogeny.reference, phylogeny.tree.parent / name, **options))


@pytest.fixture(scope="module")
def alignment_model(phylogeny):
    return train_model(phylogeny, "alignment")


@pytest.fixture(scope="module")
def embedding_model(phylogeny):
    return train_model(phylogeny, "embedding", settings={"model": "embedding"})


@pytest.fixture
def queries(phylogeny):
    """The barcode of every species, in one of three samples of its region."""
    barcodes, regions = phylogeny.barcodes, phylogeny.regions
    return pd.DataFrame(
        {"id": name, "sequence": barcodes[name], "sample": f"{regions[name]}{index % 3}"}
        for index, name in enumerate(sorted(barcodes, key=barcodes.get))
    )


def classify_table(queries, model, tmp_path, **options):
    queries.to_csv(tmp_path / "queries.tsv", sep="\t", index=False)
    return fyke.classify(tmp_path / "queries.tsv", model, **options)


def test_rescoring_identifies_species_that_the_sequence_alone_cannot(
    phylogeny, queries, alignment_model, tmp_path
):
    assignments = classify_table(queries, alignment_model, tmp_path)
    unbarcoded = assignments[assignments["id"].isin(phylogeny.unbarcoded)]
    assert (unbarcoded["best_species"] == unbarcoded["id"]).mean() >= 0.95
    assert (unbarcoded["taxon"] == unbarcoded["id"]).mean() >= 0.25
    assert (unbarcoded["rank_alone"] != "species").all()
    assert unbarcoded["inferred"].all()
    assert unbarcoded["novel"].all()
    barcoded = assignments.drop(unbarcoded.index)
    assert (barcoded["taxon"] == barcoded["id"]).all()
    assert not barcoded["inferred"].any()


def test_an_inferred_species_is_assigned_only_above_the_threshold(
    queries, alignment_model, tmp_path
):
    assignments = classify_table(queries, alignment_model, tmp_path)
    median = assignments.loc[assignments["inferred"], "best_probability"].median()
    assignments = classify_table(queries, alignment_model, tmp_path, settings={"threshold": median})
    inferred = assignments[assignments["inferred"]]
    passes_threshold = inferred["best_probability"] >= median - 1e-6
    assert 0 < passes_threshold.mean() < 1
    assert ((inferred["rank"] == "species") == passes_threshold).all()


def test_an_exact_match_outside_its_region_keeps_its_genus_and_gets_no_other_species(
    phylogeny, queries, alignment_model, tmp_path
):
    name = next(name for name in phylogeny.list_species("west") if name not in phylogeny.unbarcoded)
    queries.loc[queries["id"] == name, "sample"] = "east0"
    assignment = classify_table(queries, alignment_model, tmp_path).set_index("id").loc[name]
    assert assignment["genus"] == name.split()[0]
    assert assignment["species"] in (name, "")


def test_assignments_are_independent_of_order_threads_duplicates_and_other_samples(
    queries, alignment_model, tmp_path
):
    sample = queries[queries["sample"] == "east1"]
    expected = classify_table(queries, alignment_model, tmp_path).loc[sample.index]
    duplicated = pd.concat([sample[::-1], sample])
    actual = classify_table(duplicated, alignment_model, tmp_path, threads=2)[len(sample) :]
    pd.testing.assert_frame_equal(actual.set_axis(sample.index), expected, atol=1e-5)


def test_a_query_without_a_sample_or_alone_in_one_is_not_rescored(
    queries, alignment_model, tmp_path
):
    queries = queries[:6].assign(sample=["", "", "single", "a", "a", "a"])
    actual = classify_table(queries, alignment_model, tmp_path)
    expected = fyke.classify(queries["sequence"], alignment_model)
    assert actual["best_probability"][:3].tolist() == pytest.approx(
        expected["best_probability"][:3], 1e-4
    )
    assert actual["taxon_alone"].tolist() == expected["taxon"].tolist()


@each_model
def test_unrelated_sequences_are_unknown_even_in_a_known_community(
    queries, model_fixture, request, tmp_path
):
    rng = np.random.default_rng(1)
    sequences = ["A" * 60, "AC" * 30, "ACG", "N" * 64]
    sequences += ["".join(rng.choice(list("ACGT"), length)) for length in [64] * 20 + [900]]
    decoys = pd.DataFrame({"id": "decoy", "sequence": sequences, "sample": "east0"})
    model = request.getfixturevalue(model_fixture)
    assignments = classify_table(pd.concat([decoys, queries]), model, tmp_path)
    assert set(assignments["taxon"][: len(decoys)]) == {"unknown"}


def test_the_reverse_complement_gets_the_same_taxon(phylogeny, alignment_model):
    forward = list(phylogeny.barcodes.values())[:20]
    assignments = fyke.classify([*forward, *map(reverse_complement, forward)], alignment_model)
    assert assignments["taxon"][:20].tolist() == assignments["taxon"][20:].tolist()


@each_model
def test_rescoring_is_independent_of_the_strand_of_each_query(
    phylogeny, queries, model_fixture, request, tmp_path
):
    # Haplotypes on opposite strands must not compete for their species.
    queries = queries[~queries["id"].isin(phylogeny.unbarcoded)]
    haplotypes = queries.assign(sequence=queries["sequence"].str[:-1])
    reversed_haplotypes = haplotypes.assign(sequence=haplotypes["sequence"].map(reverse_complement))
    model = request.getfixturevalue(model_fixture)
    expected, actual = (
        classify_table(pd.concat([queries, variants]), model, tmp_path)
        for variants in (haplotypes, reversed_haplotypes)
    )
    pd.testing.assert_frame_equal(actual, expected, atol=1e-4)


def test_without_tree_and_communities_unbarcoded_species_are_not_assigned(phylogeny):
    model = train_model(phylogeny, "reference-only", tree=None, communities=None)
    assignments = fyke.classify(phylogeny.barcodes, model).set_index("id")
    barcoded = assignments.drop(phylogeny.unbarcoded)
    assert (barcoded["best_species"] == barcoded.index).all()
    assert (barcoded["rank"] == "species").mean() >= 0.95
    assert (assignments.loc[phylogeny.unbarcoded, "rank"] != "species").all()
    assert not assignments["inferred"].any()


@pytest.mark.parametrize("model_name", ["alignment", "embedding"])
def test_a_reference_of_one_family_gives_other_families_no_wrong_taxon(
    phylogeny, model_name, tmp_path
):
    reference = tmp_path / "one-family.fasta"
    reference.write_text("".join(phylogeny.reference.read_text().splitlines(keepends=True)[:10]))
    model = fyke.train("phylo", reference, tmp_path / "model", settings={"model": model_name})
    assignments = fyke.classify(phylogeny.barcodes, model)
    assert (assignments["taxon"] == assignments["id"]).sum() == 5
    for name, taxon in zip(assignments["id"], assignments["taxon"], strict=True):
        assert taxon in ("unknown", *phylogeny.lineages[name])


def assert_runs_without_pytorch(code, *arguments):
    script = f"import sys\n{code}\nassert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script, *arguments], check=True)


def test_the_alignment_model_classifies_and_rescores_without_pytorch(
    queries, alignment_model, tmp_path
):
    queries.to_csv(tmp_path / "queries.tsv", sep="\t", index=False)
    code = "import fyke; fyke.classify(*sys.argv[1:])"
    assert_runs_without_pytorch(code, tmp_path / "queries.tsv", alignment_model)


def test_the_embedding_model_rescores_without_pytorch(phylogeny, embedding_model, tmp_path):
    sequences = np.array(sorted(phylogeny.barcodes.values())[:10], object)
    predictions = load_classifier(embedding_model, {}).predict_proba(sequences.tolist(), 1)
    occurrences = SampleOccurrences(np.arange(10), np.zeros(10, np.int64), sequences)
    (tmp_path / "arguments").write_bytes(pickle.dumps((embedding_model, predictions, occurrences)))
    code = (
        "import pathlib, pickle; from fyke.classifiers.stages import load_classifier\n"
        "model, *arguments = pickle.loads(pathlib.Path(sys.argv[1]).read_bytes())\n"
        "load_classifier(model, {'device': 'cuda'}).rescore_by_sample(*arguments)"
    )
    assert_runs_without_pytorch(code, tmp_path / "arguments")


def test_the_encoder_predicts_with_deterministic_algorithms(phylogeny, embedding_model):
    classifier, modes = load_classifier(embedding_model, {}), []
    classifier.model.predictor.encoder.register_forward_pre_hook(
        lambda *_: modes.append(torch.are_deterministic_algorithms_enabled())
    )
    classifier.predict_proba(list(phylogeny.barcodes.values()) * 2, threads=2)
    assert modes == [True, True]
    assert not torch.are_deterministic_algorithms_enabled()


def test_the_embedding_reproduces_the_distances_of_the_tree(phylogeny, embedding_model):
    _, state = load_model(embedding_model)
    index, vectors = SpeciesIndex.from_arrays(state.taxonomy, state.arrays), state.arrays["vectors"]
    assert vectors.shape == (len(phylogeny.barcodes), 64)
    distances = 1 - vectors @ vectors.T
    same_genus, same_family, same_order = (taxa[:, None] == taxa for taxa in index.groups)
    pairs_by_age = {28: same_family & ~same_genus, 58: same_order & ~same_family, 118: ~same_order}
    for age, pairs in pairs_by_age.items():
        assert distances[pairs].mean() == pytest.approx(age / 118, abs=0.03)


def test_rescoring_improves_the_embedding_model(phylogeny, queries, embedding_model, tmp_path):
    assignments = classify_table(queries, embedding_model, tmp_path)
    expected, rescored, alone = (
        assignments[column] for column in ("id", "best_species", "best_species_alone")
    )
    is_unbarcoded = expected.isin(phylogeny.unbarcoded)
    assert (rescored == expected)[~is_unbarcoded].mean() >= 0.8
    assert assignments.loc[is_unbarcoded, "best_family"].tolist() == [
        phylogeny.lineages[name][1] for name in expected[is_unbarcoded]
    ]
    rescored_region_accuracy, alone_region_accuracy = (
        (species.map(phylogeny.regions) == expected.map(phylogeny.regions)).mean()
        for species in (rescored, alone)
    )
    assert rescored_region_accuracy > max(alone_region_accuracy, 0.9)
    assert (rescored == expected).mean() > (alone == expected).mean()


def test_the_embedding_model_is_calibrated(phylogeny, embedding_model):
    assignments = fyke.classify(phylogeny.barcodes, embedding_model).set_index("id")
    unbarcoded = assignments.loc[phylogeny.unbarcoded]
    for subset in (assignments.drop(phylogeny.unbarcoded), unbarcoded):
        accuracy = (subset["best_species"] == subset.index).mean()
        assert subset["best_probability"].mean() == pytest.approx(accuracy, abs=0.2)
    assert (unbarcoded["rank"] != "species").all()
    assert unbarcoded["novel"].all()


def test_calibration_keeps_the_best_species_and_sums_to_at_most_one(phylogeny, embedding_model):
    classifier = load_classifier(embedding_model, {})
    predictions = classifier.predict_proba(list(phylogeny.barcodes.values()), 1)
    table = pd.DataFrame(predictions.taxon_probabilities)
    species = table[classifier.index.is_species_taxon[table["node"]]]
    expected = species["node"][species.groupby("query")["uncalibrated"].idxmax()]
    assert predictions.query_statistics["best_species"].tolist() == expected.tolist()
    assert table.groupby("query")["probability"].sum().max() == pytest.approx(1)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
def test_the_encoder_gives_the_same_probabilities_on_a_gpu(phylogeny, embedding_model):
    cpu, cuda = (
        fyke.classify(phylogeny.barcodes, embedding_model, settings={"device": device})
        for device in ("cpu", "cuda")
    )
    expected = cpu["best_probability"].tolist()
    assert cuda["best_probability"].tolist() == pytest.approx(expected, abs=1e-3)
