import json
from typing import get_args

import numpy as np
import pandas as pd
import pytest
import torch

import fyke
from fyke.classifiers.neural.augmentation import TRUSEQ_ADAPTER
from fyke.classifiers.neural.cnn import architectures, method
from fyke.classifiers.neural.settings import Architecture
from fyke.core.errors import DataError, UsageError
from fyke.sequence.alphabet import reverse_complement
from helpers.references import (
    FORWARD,
    REVERSE,
    draw_sequence,
    get_species_name,
    mutate_sequence,
    simulate_barcodes,
    write_reference,
)

pytestmark = pytest.mark.slow

BARCODES = simulate_barcodes()
SPECIES = [get_species_name(lineage) for lineage in BARCODES]
ALBA_UNA = BARCODES["Piscia;Albidae;Alba;Alba una"]
SHARED_IN_GENUS, SHARED_IN_FAMILY, MASKED_IN_REFERENCE, GENUS_ONLY = (
    draw_sequence(64, seed) for seed in range(4)
)
EDGE_CASE_RECORDS = [
    ("Piscia;Cetidae;Ceta;Ceta una", SHARED_IN_GENUS),
    *(("Piscia;Cetidae;Ceta;Ceta duo", SHARED_IN_GENUS) for _ in range(30)),
    *(
        ("Piscia;Cetidae;Ceta;Ceta una", mutate_sequence(SHARED_IN_GENUS, 9, seed))
        for seed in range(5)
    ),
    ("Piscia;Doridae;Dora;Dora una", SHARED_IN_FAMILY),
    ("Piscia;Doridae;Dorella;Dorella una", SHARED_IN_FAMILY),
    (
        "Piscia;Elidae;Ela;Ela una",
        "NN" + MASKED_IN_REFERENCE[2:30] + "N" + MASKED_IN_REFERENCE[31:],
    ),
    ("Piscia;Elidae;Ela;Ela duo", mutate_sequence(MASKED_IN_REFERENCE, 12)),
    ("Piscia;Fundidae;Funda;Funda sp.", GENUS_ONLY),
]
BACKGROUND_DNA = [
    *(draw_sequence(size, seed) for size in (25, 64, 300) for seed in range(100, 120)),
    *("G" * 64, "AT" * 30, "N" * 64, "A", ALBA_UNA[:8]),
    reverse_complement(REVERSE) + TRUSEQ_ADAPTER + "G" * 40,
    mutate_sequence(ALBA_UNA, 26),
]


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    path = tmp_path_factory.mktemp("cnn") / "reference.fasta"
    return write_reference(path, [*BARCODES.items(), *EDGE_CASE_RECORDS])


@pytest.fixture(scope="module")
def model(reference):
    return fyke.train("cnn", reference, reference.parent / "cnn")


@pytest.fixture(scope="module")
def raw_model(reference):
    return fyke.train("cnn-raw", reference, reference.parent / "raw", primers=(FORWARD, REVERSE))


@pytest.fixture(params=["model", "raw_model"])
def either_model(request):
    return request.getfixturevalue(request.param)


def test_a_barcode_with_an_error_is_named_from_either_strand(either_model):
    queries = [mutate_sequence(barcode, 1) for barcode in BARCODES.values()]
    table = fyke.classify([*queries, *map(reverse_complement, queries)], either_model)
    assert table.taxon.tolist() == SPECIES * 2
    assert table.identity.tolist() == pytest.approx([63 / 64] * len(table))


def test_species_that_share_a_barcode_become_their_ancestor(either_model):
    table = fyke.classify(
        [SHARED_IN_GENUS, mutate_sequence(SHARED_IN_GENUS, 1), SHARED_IN_FAMILY], either_model
    )
    assert table.taxon.tolist() == ["Ceta", "Ceta", "Doridae"]
    assert table.candidates.tolist() == [*["Ceta duo;Ceta una"] * 2, "Dora una;Dorella una"]
    assert table.best_probability.tolist() == pytest.approx([0.5] * 3, abs=0.02)


def test_a_haplotype_halfway_between_two_species_gets_neither(tmp_path):
    intermediate = "T" + ALBA_UNA[1:] if ALBA_UNA[0] != "T" else "A" + ALBA_UNA[1:]
    records = [
        *BARCODES.items(),
        ("Piscia;Albidae;Alba;Alba tres", intermediate[:30] + intermediate[31:]),
    ]
    model = fyke.train("cnn", write_reference(tmp_path / "r.fasta", records), tmp_path / "model")
    table = fyke.classify([ALBA_UNA, intermediate, records[-1][1]], model)
    assert table.taxon.tolist() == ["Alba una", "Alba", "Alba tres"]


def test_dimers_random_and_distant_dna_are_unknown(either_model):
    assert set(fyke.classify(BACKGROUND_DNA, either_model).taxon) == {"unknown"}


def test_background_dna_misses_the_threshold_even_without_the_identity_floors(model):
    assert fyke.classify(BACKGROUND_DNA[:-1], model).best_probability.max() < 0.9


def test_a_relative_that_the_reference_lacks_gets_a_higher_rank(model):
    table = fyke.classify(
        [mutate_sequence(ALBA_UNA, 3, 5), mutate_sequence(ALBA_UNA, 7, 5), GENUS_ONLY], model
    )
    assert table.taxon.tolist() == ["Alba", "Albidae", "Funda"]


def test_ambiguity_codes_in_the_reference_are_no_mismatches(model):
    assert fyke.classify([MASKED_IN_REFERENCE], model).loc[0, ["taxon", "identity"]].tolist() == [
        "Ela una",
        1,
    ]


def test_an_assignment_does_not_depend_on_the_other_queries(either_model):
    queries = [mutate_sequence(barcode, 4) for barcode in BARCODES.values()] + BACKGROUND_DNA[-9:]
    other_queries = [draw_sequence(20 + seed % 90, seed) for seed in range(9000)]
    together = fyke.classify([*queries, *other_queries], either_model, threads=2).head(len(queries))
    alone = pd.concat(
        [fyke.classify([sequence], either_model) for sequence in queries], ignore_index=True
    )
    pd.testing.assert_frame_equal(together.drop(columns="id"), alone.drop(columns="id"), atol=1e-5)


def test_windows_that_stop_early_or_run_into_poly_g_are_named(raw_model):
    tail = "ACGTACGT" + TRUSEQ_ADAPTER + "AAA" + "G" * 50
    truncations = [
        lambda sequence: sequence[:50],
        lambda sequence: reverse_complement(sequence)[:50],
        lambda sequence: sequence + mutate_sequence(reverse_complement(REVERSE), 4) + tail,
        lambda sequence: reverse_complement(FORWARD + sequence) + tail,
    ]
    queries = [truncate(barcode) for truncate in truncations for barcode in BARCODES.values()]
    assert fyke.classify(queries, raw_model).taxon.tolist() == SPECIES * len(truncations)


def test_an_indel_in_a_long_window_counts_once_on_either_strand(tmp_path):
    records = simulate_barcodes(170)
    reference = write_reference(tmp_path / "reference.fasta", records.items())
    model = fyke.train("cnn-raw", reference, tmp_path / "model", settings={"epochs": 100})
    barcode = next(iter(records.values()))
    strands = barcode, reverse_complement(barcode)
    reads = [strand[:gap] + strand[gap + 1 :] for strand in strands for gap in (50, 115)]
    windows = [read[:length] for read in reads for length in (125, 169)]
    assert fyke.classify(windows, model).identity.min() >= 1 - 1 / 125


def test_a_window_that_ends_before_two_species_differ_names_their_genus(tmp_path):
    sister = ALBA_UNA[:54] + mutate_sequence(ALBA_UNA[54:], 5)
    records = [*BARCODES.items(), ("Piscia;Albidae;Alba;Alba tres", sister)]
    reference = write_reference(tmp_path / "reference.fasta", records)
    model = fyke.train("cnn-raw", reference, tmp_path / "model")
    assert fyke.classify([sister[:50], sister], model).taxon.tolist() == ["Alba", "Alba tres"]


@pytest.mark.parametrize(
    ("architecture", "size"),
    [*((name, 64) for name in get_args(Architecture)), ("words", 170), ("words", 650)],
)
def test_every_architecture_learns_markers_of_any_length(tmp_path, architecture, size):
    records = simulate_barcodes(size)
    reference = write_reference(tmp_path / "reference.fasta", records.items())
    settings = {"architecture": architecture, "batch_size": 32, "noise": 1}
    settings["epochs"] = {"fluck": 900, "fujisawa": 500}.get(architecture, 200)
    model = fyke.train("cnn", reference, tmp_path / "model", settings=settings)
    table = fyke.classify(
        [mutate_sequence(sequence, 1 + size // 100) for sequence in records.values()], model
    )
    assert (table.best_species == SPECIES).mean() > 0.9
    assert (
        json.loads((tmp_path / "model" / "manifest.json").read_text())["details"]["width"]
        == size + 8
    )


def test_training_follows_the_seed_and_not_the_order_of_records(tmp_path):
    def train_weights(records, seed):
        reference = write_reference(tmp_path / "reference.fasta", records)
        fyke.train("cnn", reference, tmp_path / "m", settings={"epochs": 100}, seed=seed)
        return (tmp_path / "m" / "weights.safetensors").read_bytes()

    records = [*BARCODES.items(), *EDGE_CASE_RECORDS]
    initial_rng_state = torch.get_rng_state()
    assert train_weights(records, 1) == train_weights(records[::-1], 1) != train_weights(records, 2)
    assert torch.equal(torch.get_rng_state(), initial_rng_state)


def test_a_fitted_threshold_comes_from_held_out_barcodes(tmp_path):
    copies = [
        (name, mutate_sequence(sequence, 2, n))
        for name, sequence in BARCODES.items()
        for n in range(3)
    ]
    reference = write_reference(tmp_path / "reference.fasta", copies)
    settings = {"threshold": "fitted", "epochs": 300}
    model = fyke.train("cnn", reference, tmp_path / "model", settings=settings)
    assert 0.5 < json.loads((tmp_path / "model" / "manifest.json").read_text())["threshold"] < 1
    table = fyke.classify(BARCODES.values(), model, settings={"threshold": "fitted"})
    assert table.best_species.tolist() == SPECIES
    write_reference(reference, BARCODES.items())
    with pytest.raises(DataError, match="none can be held out"):
        fyke.train("cnn", reference, tmp_path / "model", settings=settings)


def test_references_beyond_the_limits_are_refused_with_a_remedy(tmp_path, reference, monkeypatch):
    genomes = write_reference(tmp_path / "genomes.fasta", simulate_barcodes(3000).items())
    with pytest.raises(DataError, match="Give the primers"):
        fyke.train("cnn", genomes, tmp_path / "model")
    monkeypatch.setattr(architectures, "MAX_OUTPUT_WEIGHTS", 10_000)
    with pytest.raises(UsageError, match="Use the architecture `words`"):
        fyke.train("cnn", reference, tmp_path / "model", settings={"architecture": "waggoner"})
    monkeypatch.setattr(method, "MAX_CLASSES", 10)
    with pytest.raises(DataError, match="Narrow it"):
        fyke.train("cnn", reference, tmp_path / "model")


def test_requesting_a_gpu_that_is_absent_is_refused(model, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    with pytest.raises(UsageError, match="finds no GPU"):
        fyke.classify([ALBA_UNA], model, settings={"device": "cuda"})


def test_the_french_guiana_split_is_learnt_as_well_as_by_published_networks(data, tmp_path):
    directory = data / "guiana-teleo"
    model = fyke.train(
        "cnn", directory / "train.fasta", tmp_path / "model", settings={"epochs": 500}
    )
    for name, published in (("test", 0.941), ("test_noise2", 0.909)):
        lines = (directory / f"{name}.fasta").read_text().splitlines()
        truth = [get_species_name(line) for line in lines if line.startswith(">")]
        best = fyke.classify(directory / f"{name}.fasta", model).best_species
        assert np.mean(best == truth) >= published - 0.015
