import ast
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from fyke.classifiers import neural
from fyke.classifiers.model import TrainingContext
from fyke.classifiers.neural import training
from fyke.classifiers.neural.augmentation import AugmentedDataset
from fyke.classifiers.neural.classes import OutputClasses
from fyke.classifiers.neural.cnn.method import fit
from fyke.classifiers.neural.settings import CnnSettings
from fyke.classifiers.registry import METHODS
from fyke.classifiers.threshold_curve import ThresholdCurve
from fyke.core.errors import UsageError
from fyke.reference.prepare import load_reference
from fyke.reference.splits import split_reference
from fyke.sequence.batches import to_sequences
from fyke.sequence.noise import Noise
from helpers.references import mutate_sequence, simulate_barcodes, write_reference

BARCODES = simulate_barcodes()


class KilledError(Exception):
    pass


@pytest.fixture
def reference(tmp_path):
    lineage, barcode = next(iter(BARCODES.items()))
    records = [
        *BARCODES.items(),
        *((lineage, mutate_sequence(barcode, 2, n % 3)) for n in range(60)),
    ]
    return load_reference(write_reference(tmp_path / "reference.fasta", records))[0]


@pytest.fixture
def started_steps(monkeypatch):
    """Record each step, save a checkpoint after each, and kill the job at the sixth."""
    steps, sample_batch = [], AugmentedDataset.sample_batch

    def record_step(*arguments):
        steps.append(len(steps))
        if len(steps) == 6:
            raise KilledError
        return sample_batch(*arguments)

    monkeypatch.setattr(training, "CHECKPOINT_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(AugmentedDataset, "sample_batch", record_step)
    return steps


def train_until_killed(reference, settings, directory):
    with pytest.raises(KilledError):
        fit(reference, settings, TrainingContext(checkpoints=directory))


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ["words", "fujisawa"])
def test_a_killed_training_resumes_and_ends_with_the_same_weights(
    reference, started_steps, tmp_path, architecture, capsys
):
    settings = CnnSettings(architecture=architecture, epochs=10, batch_size=13)
    train_until_killed(reference, settings, tmp_path / "checkpoints")
    resumed = fit(reference, settings, TrainingContext(checkpoints=tmp_path / "checkpoints"))
    assert len(started_steps) == 6 + 5
    assert "step 10 of 10" in capsys.readouterr().err
    assert not list((tmp_path / "checkpoints").iterdir())
    np.testing.assert_equal(resumed.arrays, fit(reference, settings, TrainingContext()).arrays)


@pytest.mark.slow
@pytest.mark.parametrize("change", ["settings", "seed", "version", "truncation"])
def test_a_stale_or_corrupt_checkpoint_is_not_used(
    reference, started_steps, tmp_path, monkeypatch, change
):
    directory, settings = tmp_path / "checkpoints", CnnSettings(epochs=10, batch_size=13)
    train_until_killed(reference, settings, directory)
    if change == "truncation":
        (checkpoint,) = directory.iterdir()
        checkpoint.write_bytes(checkpoint.read_bytes()[:-100])
    if change == "version":
        method = METHODS["cnn"]
        monkeypatch.setitem(METHODS, "cnn", replace(method, version=method.version + 1))
    settings = settings.model_copy(update={"noise": 1} if change == "settings" else {})
    fit(reference, settings, TrainingContext(seed=int(change == "seed"), checkpoints=directory))
    assert len(started_steps) == 6 + 10


@pytest.mark.slow
def test_a_training_that_diverges_writes_no_model():
    network = torch.nn.Linear(1, 1)
    with pytest.raises(UsageError, match="diverged"):
        training.train_network(
            network, lambda _: network.bias.sum() / 0, training.Schedule(2, 0.1), 0
        )


def test_a_species_is_sampled_by_the_square_root_of_its_distinct_barcodes(reference):
    classes = OutputClasses.from_reference(reference)
    batch, labels = AugmentedDataset(classes, Noise()).sample_batch(
        20_000, np.random.default_rng(0)
    )
    is_barcode = labels < len(classes)
    fractions = np.sort(np.bincount(labels[is_barcode])) / is_barcode.sum()
    assert fractions == pytest.approx([1 / 13] * 11 + [2 / 13], abs=0.01)
    labels_by_sequence = dict(zip(classes.sequences, classes.barcode_labels, strict=True))
    expected = [labels_by_sequence[sequence] for sequence in to_sequences(batch[is_barcode])]
    assert labels[is_barcode].tolist() == expected


@pytest.mark.parametrize("seed", range(5))
def test_no_copy_of_a_held_out_barcode_stays_in_training(reference, seed):
    kept, held_out = split_reference(reference, np.random.default_rng(seed))
    assert len(held_out.ids) == 1
    assert set(kept.sequences) == set(reference.sequences) - set(held_out.sequences)
    assert set(kept.taxa) == set(reference.taxa)


def test_a_small_beta_trades_recall_for_precision():
    probabilities = np.array([0.995, 0.955, 0.805, 0.705, 0.605, 0.2])
    is_correct = np.array([True, True, False, True, True, False])
    curve = ThresholdCurve.from_outcomes(probabilities, is_correct, 0.3)
    assert (curve.precision[75], curve.rejected[75]) == pytest.approx((2 / 3, 1 / 2))
    assert curve.f_beta[75] == pytest.approx(1.09 * (2 / 3) * (1 / 3) / (0.09 * 2 / 3 + 1 / 3))
    assert curve.best_threshold == 0.95
    assert ThresholdCurve.from_outcomes(probabilities, is_correct, 1).best_threshold == 0.6


@pytest.mark.parametrize("is_correct", [True, False])
def test_the_curve_includes_its_thresholds_and_rejects_a_missing_probability(is_correct):
    curve = ThresholdCurve.from_outcomes(np.array([0.5, np.nan]), np.full(2, is_correct), 1)
    assert curve.rejected[[0, 50, 51]].tolist() == [0.5, 0.5, 1]
    np.testing.assert_equal(curve.precision[[50, 51]], [is_correct, np.nan])


def test_the_subpackages_import_each_other_without_a_cycle():
    levels = {"novelty": 1, "prediction": 2, "cnn": 3, "protopnet": 3}
    root = Path(neural.__file__).parent
    for path in root.rglob("*.py"):
        source = path.relative_to(root).parts[0]
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith(f"{neural.__name__}."):
                target = node.module.split(".")[3]
                if target in levels and target != source:
                    assert levels[target] < levels.get(source, 0), (path, node.module)
