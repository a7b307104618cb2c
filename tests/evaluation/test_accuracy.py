import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

from fyke.evaluation.metrics import summarise_accuracy
from helpers.commands import run_fyke
from helpers.references import draw_sequence, mutate_sequence, simulate_barcodes, write_reference

BARCODES = simulate_barcodes()
SHARED_BARCODE_RECORDS = [
    (f"Piscia;Cetidae;Ceta;Ceta {epithet}", draw_sequence(64, 0)) for epithet in ("una", "duo")
]


def run_accuracy(directory, records, *arguments, status=0):
    """Return the output directory or, if `status` is not 0, the error message."""
    reference, out = write_reference(directory / "reference.fasta", records), directory / "out"
    options = "--reference", reference, "--out", out, "--cores", 1, "--experiments", "accuracy"
    process = run_fyke("evaluate", *options, *arguments, status=status)
    return process.stderr if status else out


def read_table(out, name):
    return pd.read_csv(out / f"{name}.tsv", sep="\t")


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    records = [
        *BARCODES.items(),
        *((name, mutate_sequence(sequence, 1)) for name, sequence in BARCODES.items()),
    ]
    directory = tmp_path_factory.mktemp("evaluation")
    return run_accuracy(
        directory,
        [*records, *SHARED_BARCODE_RECORDS],
        "--methods",
        "cnn,cnn-raw,ecotag",
        "--splits",
        1,
    )


@pytest.mark.slow
def test_every_method_is_scored_by_scheme_noise_and_rank(output_directory):
    scores = read_table(output_directory, "accuracy").set_index(
        ["method", "scheme", "noise", "rank"]
    )
    assert len(scores) == 3 * 2 * 3 * 4
    assert scores.accuracy.min() > 0.85
    whole = scores.sort_index().loc["cnn", "whole"]
    assert whole.loc[0, "species"][["accuracy", "named", "precision"]].tolist() == pytest.approx(
        [25 / 26, 24 / 26, 1], abs=1e-5
    )
    assert whole.loc[0, "genus"].accuracy == 1
    assert whole.loc[2, "species"].named < whole.loc[0, "species"].named


@pytest.mark.slow
def test_a_threshold_rejects_the_species_that_share_a_barcode(output_directory):
    curves = read_table(output_directory, "thresholds")
    assert set(curves.method) == {"cnn", "cnn-raw"}
    curve = curves.query("method == 'cnn' and scheme == 'whole' and noise == 0")
    points = curve.set_index("threshold").loc[[0, 0.9], ["precision", "rejected"]]
    assert points.to_numpy() == pytest.approx(np.array([[25 / 26, 0], [1, 2 / 26]]), abs=1e-5)
    assert curve[curve.best].threshold.item() > 0.5
    confused = read_table(output_directory, "confusions").query("method == 'cnn'")
    assert confused[["species", "taken_for", "share", "misnamed"]].to_numpy().tolist() == [
        ["Ceta una", "Ceta duo", 1, 0]
    ]


@pytest.mark.slow
def test_the_page_holds_each_figure(output_directory):
    figures = list((output_directory / "figures").glob("*.svg"))
    page = (output_directory / "evaluation.html").read_text()
    assert len(figures) == 4
    assert all(figure.read_text() in page for figure in figures)


@pytest.mark.slow
def test_held_out_barcodes_are_really_unseen(tmp_path):
    unrelated = [(name, draw_sequence(64, name)) for name in BARCODES]
    out = run_accuracy(tmp_path, [*BARCODES.items(), *unrelated] * 2, "--methods", "ecotag")
    scores = (
        read_table(out, "accuracy").query("rank == 'species' and noise == 0").set_index("scheme")
    )
    assert scores.accuracy["whole"] == 1
    assert scores.accuracy["split"] < 0.3
    assert scores.trials["split"] == 3


@pytest.mark.slow
def test_a_reference_of_one_barcode_a_species_is_only_validated_whole(tmp_path):
    out = run_accuracy(tmp_path, BARCODES.items(), "--methods", "ecotag")
    assert set(read_table(out, "accuracy").scheme) == {"whole"}
    assert "Not run" in (out / "evaluation.html").read_text()


def test_another_directorys_figures_are_not_replaced(tmp_path):
    (tmp_path / "out" / "figures").mkdir(parents=True)
    assert "Name a new directory" in run_accuracy(tmp_path, BARCODES.items(), status=2)


def test_f1_is_scikit_learns_mean_over_the_true_taxa():
    generator = np.random.default_rng(0)
    truth = generator.choice([*"abcde"], 300, p=[0.6, 0.2, 0.1, 0.05, 0.05])
    best = np.where(generator.random(300) < 0.6, truth, generator.choice([*"abcdf", ""], 300))
    keys = {"method": "m", "scheme": "split", "noise": 0, "rank": "species", "seed": 0}
    scores = summarise_accuracy(pd.DataFrame({**keys, "truth": truth, "best": best, "named": best}))
    assert scores.f1.item() == pytest.approx(
        f1_score(truth, best, labels=[*"abcde"], average="macro")
    )
