"""These tests need a GPU, so they skip even in CI."""

from typing import get_args

import numpy as np
import pandas as pd
import pytest
import torch

import fyke
from fyke.classifiers.model_directory import load_model
from fyke.classifiers.neural import training
from fyke.classifiers.neural.augmentation import AugmentedDataset
from fyke.classifiers.neural.device import choose_device, configure_torch
from fyke.classifiers.neural.settings import Architecture
from fyke.classifiers.stages import load_classifier
from fyke.cli.main import main
from helpers.phylogeny import simulate_phylogeny
from helpers.references import (
    draw_sequence,
    get_species_name,
    mutate_sequence,
    simulate_barcodes,
    write_reference,
)

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch finds no GPU"),
]

BARCODES = simulate_barcodes()
HAPLOTYPES = [mutate_sequence(barcode, 1) for barcode in BARCODES.values()]
QUERIES = [
    *HAPLOTYPES,
    *(mutate_sequence(haplotype, 3) for haplotype in HAPLOTYPES),
    draw_sequence(64, 0),
]
PAPER_PROTOPNET = {"recipe": "paper", "prototypes": 3, "stride": 2, "depth": 2, "effort": 0.2}
BARCODE_NETWORKS = [
    *(("cnn", {"architecture": name}) for name in get_args(Architecture)),
    ("cnn-raw", {}),
    ("protopnet", {}),
]


@pytest.fixture
def reference(tmp_path):
    return write_reference(tmp_path / "reference.fasta", BARCODES.items())


def classify_on_both_devices(queries, model):
    """Assert that the GPU repeats exactly and agrees with the CPU, and return its table."""
    on_cpu, on_gpu, repeated = (
        fyke.classify(queries, model, settings={"device": device})
        for device in ("cpu", "cuda", "cuda")
    )
    pd.testing.assert_frame_equal(on_gpu, repeated, check_exact=True)
    pd.testing.assert_frame_equal(on_cpu, on_gpu, atol=2e-3)
    return on_gpu


def assert_same_arrays(*directories):
    np.testing.assert_equal(*(load_model(directory)[1].arrays for directory in directories))


def test_auto_chooses_the_gpu():
    assert choose_device("auto").type == "cuda"


def test_products_have_full_precision_although_the_caller_allows_tf32():
    signals, filters = torch.randn(64, 256, 256), torch.randn(256, 256, 1)
    operations = [torch.nn.functional.conv1d, lambda left, right: left @ right[..., 0]]
    torch.set_float32_matmul_precision("high")
    try:
        with configure_torch(1):
            results = [operation(signals.cuda(), filters.cuda()) for operation in operations]
        assert torch.get_float32_matmul_precision() == "high"
    finally:
        torch.set_float32_matmul_precision("highest")
    for operation, result in zip(operations, results, strict=True):
        error = result.cpu() - operation(signals.double(), filters.double())
        assert error.abs().max() < 1e-3  # about 2e-2 with TF32


@pytest.mark.parametrize("training_device", ["cpu", "cuda"])
@pytest.mark.parametrize(("method", "settings"), BARCODE_NETWORKS, ids=str)
def test_a_model_from_either_device_gives_the_same_assignments_on_both(
    reference, tmp_path, method, settings, training_device
):
    settings = settings | {"device": training_device}
    model = fyke.train(method, reference, tmp_path / "model", settings=settings)
    table = classify_on_both_devices(QUERIES, model)
    assert table.best_species[: len(HAPLOTYPES)].tolist() == [*map(get_species_name, BARCODES)]


@pytest.mark.parametrize(
    ("method", "settings"), [*BARCODE_NETWORKS, ("protopnet", PAPER_PROTOPNET)], ids=str
)
def test_training_on_a_gpu_repeats_exactly(reference, tmp_path, method, settings):
    for name in "ab":
        fyke.train(method, reference, tmp_path / name, settings=settings)
    assert_same_arrays(tmp_path / "a", tmp_path / "b")


@pytest.mark.parametrize("model", ["alignment", "embedding"])
def test_phylo_repeats_exactly_on_a_gpu_and_agrees_with_the_cpu(tmp_path, model):
    inputs = simulate_phylogeny(tmp_path)
    options = {"settings": {"model": model}, "tree": inputs.tree, "communities": inputs.communities}
    for name in "ab":
        fyke.train("phylo", inputs.reference, tmp_path / name, **options)
    assert_same_arrays(tmp_path / "a", tmp_path / "b")
    classify_on_both_devices(list(inputs.barcodes.values()), tmp_path / "a")


def test_an_interrupted_gpu_training_resumes_to_the_same_model(reference, tmp_path, monkeypatch):
    settings = {"architecture": "fujisawa", "epochs": 50}
    fyke.train("cnn", reference, tmp_path / "a", settings=settings)
    steps, sample_batch = [], AugmentedDataset.sample_batch

    def interrupt_fourth_step(*arguments):
        steps.append(len(steps))
        if len(steps) == 4:
            raise KeyboardInterrupt
        return sample_batch(*arguments)

    monkeypatch.setattr(training, "CHECKPOINT_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(AugmentedDataset, "sample_batch", interrupt_fourth_step)
    with pytest.raises(KeyboardInterrupt):
        fyke.train("cnn", reference, tmp_path / "b", settings=settings)
    fyke.train("cnn", reference, tmp_path / "b", settings=settings)
    assert len(steps) == 4 + 7
    assert_same_arrays(tmp_path / "a", tmp_path / "b")


@pytest.mark.parametrize(("method", "settings"), BARCODE_NETWORKS, ids=str)
def test_explanations_and_novelty_scores_run_on_a_gpu(reference, tmp_path, method, settings):
    model = tmp_path / "model"
    brevity = {"effort": 0.1} if method == "protopnet" else {"epochs": 50}
    fyke.train(method, reference, model, settings=settings | brevity)
    assert main(["explain", str(reference), "--model", str(model), "--out", f"{model}.html"]) == 0
    on_cpu, on_gpu = (
        load_classifier(model, {"device": device}).score_novelty(QUERIES, 0.95, 1)[1]["energy"]
        for device in ("cpu", "cuda")
    )
    np.testing.assert_allclose(on_gpu, on_cpu, atol=1e-3)
