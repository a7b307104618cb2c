import numpy as np
import pandas as pd
import pytest

from fyke.assignment.checklist_prior import ChecklistPrior
from fyke.assignment.decision import assign_taxonomy
from fyke.assignment.in_samples import assign_taxonomy_in_samples
from fyke.classifiers.posterior.settings import PosteriorSettings
from fyke.classifiers.predictions import EMPTY_PREDICTIONS, Predictions
from fyke.classifiers.settings import MethodSettings
from fyke.reference.checklist import read_checklist
from fyke.reference.taxonomy import Taxonomy
from helpers.predictions import make_predictions


def make_lineage(family, species):
    return (("family", family), ("genus", species.split()[0]), ("species", species))


TAXONOMY, _ = Taxonomy.from_lineages(
    [
        make_lineage("Albidae", "Alba una"),
        make_lineage("Albidae", "Alba duo"),
        make_lineage("Belidae", "Bela tres"),
        make_lineage("Celidae", "Bela quattuor"),
    ]
)
SISTERS = {"Alba una": 0.48, "Alba duo": 0.5}


@pytest.fixture
def assign_with_checklist(tmp_path):
    def assign(probabilities, listed, regions=("north",), settings=None, **statistics):
        (tmp_path / "list.csv").write_text("region,family,species\n" + "\n".join(listed))
        checklist = read_checklist(tmp_path / "list.csv")
        predictions = make_predictions(TAXONOMY, probabilities, **statistics)
        columns = {"sample": list(regions), "region": list(regions), "id": "q", "query": 0}
        return assign_taxonomy_in_samples(
            pd.DataFrame(columns),
            predictions if regions else EMPTY_PREDICTIONS,
            TAXONOMY,
            settings or MethodSettings(),
            0.85,
            checklist,
        )

    return assign


def test_each_region_gets_its_listed_sister_and_both_remain_candidates(assign_with_checklist):
    listed = ["North,,alba_UNA", "south,,Alba duo"]
    table = assign_with_checklist(
        SISTERS, listed, ["south", "north", "east", ""], candidates="Alba duo;Alba una"
    )
    assert table.taxon.tolist() == ["Alba duo", "Alba una", "Alba", "Alba"]
    assert set(table.candidates) == {"Alba duo;Alba una"}
    assert table.new_record.isna().tolist() == [False, False, True, False]
    assert table.confidence[1] == pytest.approx(0.98 * 0.48 / (0.48 + 0.05))


def test_a_species_missing_from_the_list_is_found_and_flagged(assign_with_checklist):
    [row] = assign_with_checklist(
        {"Alba una": 0.95, "Alba": 0.02}, ["north,,Bela tres"]
    ).itertuples()
    assert (row.taxon, row.new_record, row.inferred) == ("Alba una", True, False)
    assert row.confidence == pytest.approx(0.95)


def test_a_listed_species_without_a_barcode_is_inferred(assign_with_checklist):
    [row] = assign_with_checklist(
        {"Alba una": 0.01, "Alba": 0.98}, ["north,,Alba nova"], novel=True
    ).itertuples()
    assert (row.lineage, row.inferred, row.new_record) == ("Albidae;Alba;Alba nova", True, False)


@pytest.mark.parametrize(("listed", "taxon"), [("Alba sp.", "Alba"), ("Albidae indet.", "Albidae")])
def test_a_listed_placeholder_is_evidence_for_its_higher_taxon_only(
    assign_with_checklist, listed, taxon
):
    [row] = assign_with_checklist(
        {"Alba": 0.5, "Albidae": 0.49}, [f"north,Albidae,{listed}"]
    ).itertuples()
    assert (row.taxon, row.candidates) == (taxon, "")


@pytest.mark.parametrize("name", ["Alba una Cuvier, 1817", "Alba (Cela) una"])
def test_a_listed_species_matches_despite_an_authority_or_subgenus(tmp_path, name):
    taxonomy, [node] = Taxonomy.from_lineages([make_lineage("Albidae", name)])
    (tmp_path / "list.tsv").write_text("species\nAlba una\n")
    prior = ChecklistPrior(read_checklist(tmp_path / "list.tsv"), taxonomy)
    assert prior.group_by_species_list(pd.Series([""]))[0][0].tolist() == [node]


def test_inferred_describes_the_assigned_species_before_the_best_species():
    predictions = make_predictions(TAXONOMY, {"Bela tres": 0.4, "Alba una": 0.35, "Alba duo": 0.2})
    predictions.taxon_probabilities["inferred"][0] = True
    [row] = assign_taxonomy(["q"], predictions, TAXONOMY, MethodSettings(), 0.3).itertuples()
    assert (row.taxon, row.best_species, row.inferred) == ("Alba una", "Bela tres", False)


def test_two_listed_species_without_barcodes_stay_candidates(assign_with_checklist):
    [row] = assign_with_checklist(
        {"Alba": 0.99}, ["north,,Alba nova", "north,,Alba altera"]
    ).itertuples()
    assert (row.taxon, row.candidates) == ("Alba", "Alba altera;Alba nova")


@pytest.mark.parametrize(("listed", "taxon"), [("Alba nova", "Alba"), ("Alba una", "Alba una")])
def test_exact_threshold_applies_only_while_the_sole_match_is_the_best_species(
    assign_with_checklist, listed, taxon
):
    probabilities = {"Alba una": 0.3, "Alba duo": 0.6, "Alba": 0.1}
    [row] = assign_with_checklist(
        probabilities,
        [f"north,,{listed}"],
        settings=PosteriorSettings(close_threshold=None, joining_threshold=None),
        sole_match=True,
    ).itertuples()
    assert (row.taxon, row.best_species) == (taxon, listed)


def test_the_best_species_is_kept_among_equals(assign_with_checklist):
    for sisters in (["Alba una", "Alba duo"], ["Alba duo", "Alba una"]):
        assert (
            assign_with_checklist(dict.fromkeys(sisters, 0.5), ["north,,Bela tres"]).best_species[0]
            == sisters[0]
        )


def test_a_checklist_leaves_unrelated_dna_unknown(assign_with_checklist):
    assert assign_with_checklist({"Alba": 0.3}, ["north,,Alba nova"]).taxon.tolist() == ["unknown"]


def test_a_homonymous_genus_is_resolved_by_its_family(assign_with_checklist):
    assert assign_with_checklist({"Bela": 0.99}, ["north,Belidae,Bela nova"]).taxon.tolist() == [
        "Bela nova"
    ]
    assert assign_with_checklist({"Bela": 0.99}, ["north,Celidae,Bela nova"]).taxon.tolist() == [
        "Bela"
    ]
    assert assign_with_checklist({"Bela": 0.99}, ["north,,Bela nova"]).taxon.tolist() == ["Bela"]


def test_a_run_without_sequences_has_no_assignments(assign_with_checklist):
    table = assign_with_checklist(SISTERS, ["north,,Alba una"], regions=())
    assert table.empty
    assert table.columns[:3].tolist() == ["sample", "id", "taxon"]


@pytest.mark.parametrize(
    ("joining_threshold", "taxa"),
    [
        (0.5, ["Alba una", "Alba", "Albidae", "unknown", "Alba una"]),
        (None, ["Alba una", "unknown", "unknown", "unknown", "Alba"]),
    ],
)
def test_joining_threshold_applies_only_to_taxa_established_in_the_sample(joining_threshold, taxa):
    probabilities = [
        {"Alba una": 0.95},
        {"Alba duo": 0.6},
        {"Albidae": 0.9},
        {"Alba una": 0.6, "Alba": 0.3},
    ]
    predictions = Predictions.concatenate(
        [make_predictions(TAXONOMY, row) for row in probabilities]
    )
    occurrences = pd.DataFrame({"sample": list("aabcab"), "id": "q", "query": [0, 1, 1, 1, 3, 2]})
    settings = MethodSettings(joining_threshold=joining_threshold)
    table = assign_taxonomy_in_samples(occurrences, predictions, TAXONOMY, settings, 0.8)
    assert table.taxon.tolist() == [*taxa, "Albidae"]
    assert table.confidence[4] == pytest.approx(0.6 if joining_threshold else 0.9)


class FakeRescorer:
    """Moves all probability to `Alba una` for a sequence that is not alone in its sample."""

    def predict_proba(self, sequences, threads):
        return make_predictions(TAXONOMY, SISTERS).take(np.zeros(len(sequences), int))

    def get_barcodes(self):
        return []

    def rescore_by_sample(self, predictions, occurrences):
        rescored, samples = predictions.take(occurrences.query_indices), occurrences.sample_indices
        rows = rescored.taxon_probabilities
        has_others = np.bincount(samples)[samples] > 1
        rows["node"][has_others[rows["query"]]] = TAXONOMY.names.index("Alba una")
        return rescored, np.arange(len(samples))


def test_a_rescorer_gets_the_distinct_sequences_of_each_sample():
    occurrences = pd.DataFrame(
        {
            "sample": list("baba"),
            "id": list("wxyz"),
            "sequence": list("CAAA"),
            "query": [1, 0, 0, 0],
        }
    )
    model = FakeRescorer()
    predictions = model.predict_proba(["A", "C"], 1)
    table = assign_taxonomy_in_samples(
        occurrences, predictions, TAXONOMY, MethodSettings(), 0.9, None, model
    )
    assert table.id.tolist() == list("wxyz")
    assert table.taxon.tolist() == ["Alba una", "Alba", "Alba una", "Alba"]
