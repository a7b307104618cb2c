import re
from xml.etree import ElementTree

import numpy as np
import pytest
import torch

import fyke
from fyke.classifiers.explanations import Prototype, Segment, format_prototype_fasta
from fyke.classifiers.model_directory import load_model
from fyke.classifiers.neural import training
from fyke.classifiers.neural.protopnet import method, phases
from fyke.classifiers.neural.protopnet.last_layer import fit_log_gain
from fyke.classifiers.stages import load_classifier
from fyke.core.errors import DataError
from fyke.reference.prepare import load_reference
from fyke.report.explain.prototypes import align_prototypes
from fyke.report.figures.prototypes import MISMATCH_FILL, draw_explanation
from fyke.sequence.alphabet import reverse_complement
from fyke.sequence.batches import to_batch
from helpers.commands import run_fyke
from helpers.references import (
    draw_sequence,
    get_species_name,
    mutate_sequence,
    simulate_barcodes,
    write_reference,
)

pytestmark = pytest.mark.slow

BARCODES = simulate_barcodes()
SHARED_BARCODE = draw_sequence(64, 0)
RECORDS = [
    *BARCODES.items(),
    ("Piscia;Cetidae;Ceta;Ceta una", SHARED_BARCODE),
    ("Piscia;Cetidae;Ceta;Ceta duo", SHARED_BARCODE),
    ("Piscia;Elidae;Ela;Ela <b>una", "NN" + draw_sequence(50, 1)),
    ("Piscia;Elidae;Ela;Ela <b>una", draw_sequence(58, 2)),
]
QUERIES = [mutate_sequence(barcode, 1, 5) for barcode in BARCODES.values()]
PAPER = {"recipe": "paper", "prototypes": 3, "stride": 2, "depth": 2, "effort": 0.05}


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    return write_reference(tmp_path_factory.mktemp("protopnet") / "reference.fasta", RECORDS)


@pytest.fixture(scope="module")
def model(reference):
    fyke.train("protopnet", reference, reference.parent / "model")
    return reference.parent / "model"


@pytest.fixture(scope="module")
def paper_model(reference):
    fyke.train("protopnet", reference, reference.parent / "paper", settings=PAPER)
    return reference.parent / "paper"


@pytest.fixture(params=["model", "paper_model"])
def classifier(request):
    return load_on_cpu(request.getfixturevalue(request.param))


def load_on_cpu(model):
    return load_classifier(model, {"device": "cpu"})


def encode_sequences(sequences):
    return torch.from_numpy(to_batch(sequences))


def test_a_barcode_with_an_error_is_named_from_either_strand(model):
    table = fyke.classify([*QUERIES, *map(reverse_complement, QUERIES)], model)
    assert table["taxon"].tolist() == [get_species_name(lineage) for lineage in BARCODES] * 2


def test_a_shared_barcode_a_new_species_and_background_dna_get_no_species_name(model):
    new = mutate_sequence(next(iter(BARCODES.values())), 5, 9)
    table = fyke.classify(
        [SHARED_BARCODE, new, draw_sequence(64, 7), "G" * 64, "A", draw_sequence(300, 8)], model
    )
    assert table["taxon"].tolist() == ["Ceta", "Albidae", *["unknown"] * 4]
    assert table["novel"].tolist() == [False, *[True] * 5]


def test_the_contributions_add_up_to_the_logits(classifier):
    queries = [*QUERIES, draw_sequence(20, 3), draw_sequence(200, 4)]
    logits = classifier.network(encode_sequences(queries))[:, :-1].topk(2).values
    for explanation, best in zip(
        classifier.explain_sequences(queries, 1), logits.tolist(), strict=True
    ):
        contributions = [
            sum(term.contribution for term in score.own_terms + score.other_terms) + score.remainder
            for score in explanation.scores
        ]
        assert contributions == pytest.approx(best, abs=1e-3)
        assert [score.logit for score in explanation.scores] == pytest.approx(best, abs=1e-3)


def test_the_figure_shows_the_sum_and_marks_each_mismatch(model):
    [explanation] = load_on_cpu(model).explain_sequences([mutate_sequence(QUERIES[0], 3)], 1)
    figure = ElementTree.fromstring(draw_explanation(explanation))
    texts = [element.text for element in figure]
    remainder_index, score = (texts.index(label) for label in ("All other prototypes", "Score"))
    contributions = [
        float(text[2:]) for text in texts[:remainder_index] if text and text.startswith("= ")
    ]
    assert sum(contributions) + float(texts[remainder_index + 1]) == pytest.approx(
        float(texts[score + 1]), abs=0.07
    )
    terms = [term for score in explanation.scores for term in score.own_terms + score.other_terms]
    mismatch_count = sum(
        base not in ("N", explanation.sequence[index : index + 1])
        or index >= len(explanation.sequence)
        for match in [*(term.match for term in terms), *explanation.most_activated]
        for index, base in enumerate(match.prototype.source.bases, match.start)
    )
    assert sum(element.get("fill") == MISMATCH_FILL for element in figure) == mismatch_count > 0


def test_each_exported_prototype_is_a_segment_of_its_species_and_scores_one_there(classifier):
    header = r">prototype(\d+) record=r(\d+) position=(\d+)-(\d+) taxon=(.+)\n(.+)\n"
    exported = re.findall(header, format_prototype_fasta(classifier.get_prototypes()))
    network = classifier.network
    similarities = network.body(encode_sequences([sequence for _, sequence in RECORDS]))
    taxa = classifier.class_names
    assert len(exported) == network.dimensions.prototype_count
    for number, record, first, last, taxon, bases in exported:
        lineage, sequence = RECORDS[int(record)]
        assert sequence[int(first) - 1 : int(last)] == bases
        assert len(bases) == 10
        assert taxon == taxa[(int(number) - 1) // network.dimensions.prototypes]
        assert get_species_name(lineage) in taxon.split(";")
        assert similarities[int(record), int(number) - 1].item() == pytest.approx(1, abs=1e-5)


def test_at_latent_weight_zero_similarity_is_the_fraction_of_matching_bases(tmp_path):
    reference = write_reference(tmp_path / "plain.fasta", BARCODES.items())
    settings = {"latent_weight": 0, "effort": 0.1}
    fyke.train("protopnet", reference, tmp_path / "m", settings=settings)
    classifier = load_on_cpu(tmp_path / "m")
    network = classifier.network
    query = mutate_sequence(QUERIES[3], 9) + draw_sequence(network.width - 64, 1)
    fractions = [
        max(
            sum(map(str.__eq__, prototype.source.bases, query[index:], strict=False))
            for index in range(len(query) - 9)
        )
        / 10
        for prototype in classifier.get_prototypes()
    ]
    assert network.body(encode_sequences([query]))[0].tolist() == pytest.approx(fractions, abs=1e-5)


def test_a_prototypes_nearest_sequences_are_the_other_barcodes_that_it_scores_highest(classifier):
    [explanation] = classifier.explain_sequences(QUERIES[:1], 1)
    prototype = explanation.neighbours[0].prototype
    distinct = sorted({sequence for _, sequence in RECORDS})
    scores = classifier.network.body(encode_sequences(distinct))[:, prototype.number - 1]
    nearest = [other for other in explanation.neighbours if other.prototype == prototype]
    assert [other.similarity for other in nearest] == pytest.approx(
        scores.topk(4).values[1:].tolist(), abs=1e-3
    )
    assert prototype.source.record not in [other.segment.record for other in nearest]


def test_calibration_makes_a_network_less_confident_the_more_often_it_is_wrong(model, tmp_path):
    classifier, lineages = load_on_cpu(model), [lineage for lineage, _ in RECORDS]
    network, classes = classifier.network, classifier.classes
    correct_records = [
        (name, mutate_sequence(barcode, 2, n)) for name, barcode in RECORDS for n in range(6)
    ]
    mislabelled_records = [(lineages[index ^ 1], query) for index, query in enumerate(QUERIES)]
    gains = [
        fit_log_gain(
            network, classes, load_reference(write_reference(tmp_path / "h.fa", held_out))[0]
        )
        for held_out in (correct_records, correct_records + mislabelled_records * 2)
    ]
    assert gains[0] >= 0 > gains[1]


def test_held_out_barcodes_calibrate_the_stored_network(tmp_path, monkeypatch):
    records = [
        (name, mutate_sequence(barcode, n, n))
        for name, barcode in BARCODES.items()
        for n in range(2)
    ]
    reference, gains = write_reference(tmp_path / "haplotypes.fasta", records), []
    for log_gain in (0, -1):
        monkeypatch.setattr(method, "fit_log_gain", lambda *_, value=log_gain: value)
        fyke.train("protopnet", reference, tmp_path / "m", settings={"effort": 0.05})
        gains.append(load_model(tmp_path / "m")[1].arrays["network.head.log_gain"])
    assert gains[1] == pytest.approx(gains[0] - 1)


def test_an_interrupted_training_resumes_to_the_same_model(
    reference, paper_model, tmp_path, monkeypatch
):
    compute_losses, calls = phases.compute_prototype_losses, []

    def interrupt_fourth_step(*arguments):
        calls.append(None)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return compute_losses(*arguments)

    monkeypatch.setattr(training, "CHECKPOINT_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(phases, "compute_prototype_losses", interrupt_fourth_step)
    with pytest.raises(KeyboardInterrupt):
        fyke.train("protopnet", reference, tmp_path / "m", settings=PAPER)
    assert list(tmp_path.glob(".m.checkpoints/*.safetensors"))
    fyke.train("protopnet", reference, tmp_path / "m", settings=PAPER)
    np.testing.assert_equal(load_model(tmp_path / "m")[1].arrays, load_model(paper_model)[1].arrays)


def test_a_reference_of_one_species_is_explained_without_a_runner_up(tmp_path):
    reference = write_reference(tmp_path / "one.fasta", RECORDS[:1])
    model = tmp_path / "m"
    fyke.train("protopnet", reference, model, settings={"effort": 0.1})
    [explanation] = load_on_cpu(model).explain_sequences(QUERIES[:1], 1)
    assert [score.taxon for score in explanation.scores] == ["Alba una"]
    assert "Runner-up" not in draw_explanation(explanation)


def test_too_many_species_and_too_long_prototypes_are_refused_with_a_remedy(reference, tmp_path):
    many = [
        (f"Piscia;Albidae;Alba;Alba a{n}", mutate_sequence(SHARED_BARCODE, 12, n))
        for n in range(1501)
    ]
    with pytest.raises(DataError, match=r"1,501 taxa .* Narrow the reference"):
        fyke.train("protopnet", write_reference(tmp_path / "many.fasta", many), tmp_path / "m")
    with pytest.raises(DataError, match="prototype_length to 32 or less"):
        fyke.train("protopnet", reference, tmp_path / "m", settings={"prototype_length": 33})


def test_smith_waterman_tells_a_species_own_sequence_from_a_misnamed_one(tmp_path):
    own = "ACCGTTAGCA"
    bases = {"Alba una": own, "Alba duo": "GGGGGGGGGG", "Ceta una;Ceta duo": "ACCGTAAGCA"}
    prototypes = [Prototype(1, Segment(taxon, "r", 0, segment)) for taxon, segment in bases.items()]
    sequence = reverse_complement("A" * 15 + own + "A" * 15)
    names = ["Alba;Alba una", "Alba;Alba duo", "Ceta;Ceta duo", "Ela;Ela una"]
    path = write_reference(tmp_path / "i.fasta", [(f"P;Albidae;{n}", sequence) for n in names])
    rows = align_prototypes(prototypes, load_reference(path)[0])
    assert rows[["species", "best", "passes", "rank"]].to_numpy().tolist() == [
        ["Alba una", 20, True, 1],
        ["Alba duo", 2, False, 3],
        ["Ceta duo", 17, True, 2],
    ]


def test_explain_writes_the_page_and_the_prototypes(model, reference, tmp_path):
    queries, page, fasta = (tmp_path / name for name in ("q.fasta", "why.html", "p.fasta"))
    queries.write_text(f">back\n{reverse_complement(QUERIES[0])}\n>odd\n{RECORDS[-1][1]}\n")
    arguments = ["explain", queries, "--model", model, "--out", page, "--independent", reference]
    run_fyke(*arguments, "--prototypes", fasta)
    text = page.read_text(encoding="utf-8")
    for part in (
        "Winner: Alba una",
        "Runner-up: Alba duo",
        "reverse-complemented",
        "16 of 16 sequences",
    ):
        assert part in text
    assert "<b>una" not in text
    assert fasta.read_text() == format_prototype_fasta(load_on_cpu(model).get_prototypes())
    assert "write over" in run_fyke(*arguments, "--prototypes", reference, status=2).stderr
