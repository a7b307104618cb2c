import re
import sys
from typing import get_args

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.spatial.distance import cdist

import fyke
from fyke.classifiers.model_directory import load_model
from fyke.classifiers.neural.classes import OutputClasses
from fyke.classifiers.neural.cnn.architectures import build_network
from fyke.classifiers.neural.cnn.attribution import compute_attribution
from fyke.classifiers.neural.novelty.activations import ClassGaussians, compute_network_scores
from fyke.classifiers.neural.settings import Architecture, DetectorName
from fyke.classifiers.stages import load_classifier
from fyke.cli.main import main
from fyke.pipeline.config import load_config
from fyke.sequence.alphabet import reverse_complement
from fyke.sequence.batches import to_batch
from helpers.references import (
    draw_sequence,
    get_species_name,
    mutate_sequence,
    simulate_barcodes,
    write_reference,
)

pytestmark = pytest.mark.slow

BARCODES = simulate_barcodes(120)
SPECIES = [get_species_name(lineage) for lineage in BARCODES]
DETECTORS = [name for name in get_args(DetectorName) if name != "none"]
NO_FLOORS = {f"{rank}_identity": 0 for rank in ("species", "genus", "family", "any")}
BACKGROUND_DNA = [
    *(draw_sequence(size, seed) for size in (20, 120, 400) for seed in range(30)),
    *("G" * 120, "AT" * 60, "ACG" * 40, "N" * 120, "A"),
]


def train_model(directory, method, records):
    reference = write_reference(directory / "reference.fasta", records)
    fyke.train(method, reference, directory / "model", settings={"epochs": 500, "batch_size": 64})
    return directory / "model"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """A model of one barcode per species."""
    return train_model(tmp_path_factory.mktemp("novelty"), "cnn", BARCODES.items())


@pytest.fixture(scope="module")
def raw_model(tmp_path_factory):
    return train_model(tmp_path_factory.mktemp("novelty"), "cnn-raw", BARCODES.items())


def classify_without_floors(model, queries, **novelty):
    return fyke.classify(queries, model, settings=NO_FLOORS | {"novelty": novelty})


@pytest.mark.parametrize("detector", DETECTORS)
def test_each_detector_tells_haplotypes_from_relatives_with_one_barcode_per_species(
    model, detector
):
    haplotypes = classify_without_floors(
        model, [mutate_sequence(barcode, 1, 7) for barcode in BARCODES.values()], detector=detector
    )
    relatives = classify_without_floors(
        model, [mutate_sequence(barcode, 24, 7) for barcode in BARCODES.values()], detector=detector
    )
    assert haplotypes.taxon.tolist() == SPECIES
    assert relatives.novel.mean() >= (0.5 if detector == "mahalanobis" else 1)
    assert set(relatives.species[relatives.novel]) == {""}


@pytest.mark.parametrize("detector", DETECTORS)
def test_an_exact_match_is_never_novel(model, detector):
    table = classify_without_floors(model, BARCODES.values(), detector=detector, accept=0.01)
    assert table.taxon.tolist() == SPECIES
    assert not table.novel.any()


def test_a_relative_is_novel_by_default_with_its_genus_and_nearest_reference(model, raw_model):
    relatives = [mutate_sequence(barcode, 4, 3) for barcode in BARCODES.values()]
    for directory in (model, raw_model):
        table = fyke.classify([*relatives, *map(reverse_complement, relatives)], directory)
        assert table.novel.all()
        assert table.nearest.tolist() == SPECIES * 2
        assert table.taxon.tolist() == [name.split()[0] for name in SPECIES] * 2


def test_accepting_less_flags_more_and_detection_can_be_switched_off(model):
    queries = [
        mutate_sequence(barcode, n % 6, n) for barcode in BARCODES.values() for n in range(12)
    ]
    strict, lenient = (
        classify_without_floors(model, queries, accept=fraction).novel for fraction in (0.3, 0.99)
    )
    assert (strict >= lenient).all()
    assert strict.sum() > lenient.sum()
    assert not classify_without_floors(model, queries, detector="none").novel.any()


def test_the_top_level_setting_reaches_every_network():
    config = load_config(None, {"novelty": {"accept": 0.9}, "cnn": {"novelty": {"accept": 0.8}}})
    assert [config.get_method_settings(name).novelty.accept for name in ("cnn", "cnn-raw")] == [
        0.8,
        0.9,
    ]


def test_random_and_repetitive_dna_get_no_species_even_without_the_identity_floors(
    model, raw_model
):
    for directory in (model, raw_model):
        table = classify_without_floors(directory, BACKGROUND_DNA)
        assert table.novel.all()
        assert set(table.species) == {""}


@pytest.mark.parametrize("method", ["cnn", "cnn-raw"])
def test_the_wrong_marker_gets_no_species(data, tmp_path, method):
    teleo, settings = data / "guiana-teleo" / "train.fasta", {"epochs": 100}
    model = fyke.train(method, teleo, tmp_path / "model", settings=settings)
    mifish = pd.read_csv(data / "fish-12s" / "mifish.tsv.gz", sep="\t").sequence[::10]
    coi = pd.read_csv(data / "drosophila-coi" / "sequences.tsv.gz", sep="\t").aligned_sequence
    table = classify_without_floors(model, [*mifish, *coi])
    assert table.novel.all()
    assert set(table.species) == {""}


def test_a_species_whose_record_is_truncated_is_still_named(tmp_path):
    records = {name: barcode[20:] for name, barcode in simulate_barcodes(160).items()}
    model = train_model(tmp_path, "cnn", records.items())
    assert fyke.classify(simulate_barcodes(160).values(), model).taxon.tolist() == SPECIES


def test_the_networks_scores_are_the_published_ones(model):
    network = load_classifier(model, {}).network
    examples = to_batch(
        [mutate_sequence(barcode, 9, n) for barcode in BARCODES.values() for n in range(40)]
    )
    labels, queries = (
        np.arange(12).repeat(40),
        to_batch([mutate_sequence(BARCODES["Piscia;Albidae;Alba;Alba una"], 30)]),
    )
    _, scores = compute_network_scores(
        network, ClassGaussians.fit(network, examples, labels), queries
    )
    with torch.no_grad():
        features, query_features = (
            network.body(torch.from_numpy(batch)).double().numpy() for batch in (examples, queries)
        )
        odds = network(torch.from_numpy(queries))[0].double().exp().numpy()
    groups = features.reshape(12, 40, -1)
    covariance = np.mean([np.cov(group.T, bias=True) for group in groups], axis=0)
    inverse = np.linalg.pinv(covariance, 1e-6, hermitian=True)
    distance = cdist(query_features, groups.mean(1), "mahalanobis", VI=inverse).min()
    assert np.expm1(scores["mahalanobis"]) == pytest.approx(distance**2, rel=1e-4)
    assert 1 / (1 + np.exp(scores["softmax"])) == pytest.approx(odds[:-1].max() / odds.sum(), 1e-4)
    assert scores["energy"] == pytest.approx(-np.log(odds[:-1].sum()), rel=1e-4)


def test_grad_cam_and_variation_peak_where_the_species_differ(tmp_path):
    left, right, middle = draw_sequence(48, 1), draw_sequence(48, 2), draw_sequence(24, 3)
    records = {name: left + mutate_sequence(middle, 7, name) + right for name in BARCODES}
    classifier = load_classifier(train_model(tmp_path, "cnn", records.items()), {})
    attribution = classifier.compute_attribution([*records.values()], threads=1)
    for scores in (attribution.grad_cam, attribution.variation):
        mean = scores[:, :120].mean(0)
        assert mean[48:72].mean() > 5 * np.delete(mean, slice(40, 80)).mean()


@pytest.mark.parametrize("architecture", get_args(Architecture))
def test_every_architecture_has_scores_along_the_sequence(architecture):
    batch, offsets = to_batch([*BARCODES.values()]), np.arange(13)
    torch.manual_seed(0)
    network = build_network(architecture, batch, 128, 13).eval()
    attribution = compute_attribution(
        network, OutputClasses(batch, offsets, offsets[1:], offsets), [*BARCODES.values()]
    )
    for scores in attribution:
        assert np.isnan(scores[:, 120:]).all()
        assert scores[:, :120].min() >= 0
    assert attribution.grad_cam[:, :120].max() == attribution.grad_energy[:, :120].max() == 1


def test_explain_draws_known_and_novel_queries_and_keeps_their_names_as_text(model, tmp_path):
    known = next(iter(BARCODES.values()))
    queries, page = tmp_path / "queries.fasta", tmp_path / "page.html"
    relative, unrelated = mutate_sequence(known, 5), draw_sequence(900, 1)
    queries.write_text(f"><b>\n{known}\n>relative\n{relative}\n>short\nA\n>long\n{unrelated}\n")
    assert main(["explain", str(queries), "--model", str(model), "--out", str(page)]) == 0
    text = page.read_text()
    assert "&lt;b&gt;: Alba una" in text
    assert "relative: Alba, novel" in text
    assert "The mean of 3 novel sequences" in text
    assert len(re.findall("<polyline", text)) == 3 * (2 + 4)
    assert main(["explain", str(queries), "--model", str(model), "--out", str(queries)]) == 2


def test_a_window_and_its_reverse_complement_have_mirrored_variation(raw_model):
    barcode = next(iter(BARCODES.values()))
    classifier = load_classifier(raw_model, {})
    variation = classifier.compute_attribution([barcode, reverse_complement(barcode)], 1).variation
    assert variation[0, :120].max() > 0
    np.testing.assert_allclose(variation[0, :120], variation[1, 119::-1])


def test_novelty_scores_give_the_nearest_taxon_and_a_margin_for_each_detector(model):
    queries = [
        mutate_sequence(barcode, count, 7) for count in (0, 24) for barcode in BARCODES.values()
    ]
    taxa, margins = load_classifier(model, {}).score_novelty(queries, 0.95, threads=1)
    names = load_model(model)[1].taxonomy.names
    assert [names[taxon] for taxon in taxa[:12]] == SPECIES
    assert set(margins) == {*DETECTORS, "distance"}
    assert (margins["divergence"] > 0).tolist() == [False] * 12 + [True] * 12


def test_explain_stops_at_once_without_pytorch(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "torch", None)
    missing = str(tmp_path / "missing")
    assert main(["explain", missing, "--model", missing, "--out", str(tmp_path / "x.html")]) == 2
    assert "fyke explain needs the extra 'networks'" in capsys.readouterr().err
