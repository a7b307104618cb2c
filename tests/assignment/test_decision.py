import numpy as np
import pytest

from fyke.assignment.decision import assign_taxonomy
from fyke.classifiers.ecotag.settings import OBITOOLS_SETTINGS, EcotagSettings
from fyke.classifiers.prediction_files import read_predictions, write_predictions
from fyke.classifiers.predictions import Predictions
from fyke.classifiers.settings import MethodSettings
from fyke.core.schemas import ASSIGNMENTS
from fyke.reference.taxonomy import Taxonomy
from helpers.predictions import make_predictions

FAMILY = (("order", "Piscia"), ("clade", "Neopiscia"), ("family", "Albidae"))
ALBA = (*FAMILY, ("genus", "Alba"))
TAXONOMY, _ = Taxonomy.from_lineages(
    [
        (*ALBA, ("species", "Alba una"), ("subspecies", "Alba una minor")),
        (*ALBA, ("species", "Alba duo")),
        (*FAMILY, ("genus", "Bela"), ("species", "Bela tres")),
    ]
)


def assign_query(probabilities, settings=None, threshold=0.9, **statistics):
    predictions = make_predictions(TAXONOMY, probabilities, **statistics)
    settings = settings or MethodSettings()
    return assign_taxonomy(["q"], predictions, TAXONOMY, settings, threshold).iloc[0]


def test_species_that_share_the_probability_become_their_genus():
    row = assign_query({"Alba una": 0.5, "Alba duo": 0.45, "Bela tres": 0.05})
    assert (row.taxon, row["rank"], row.lineage) == ("Alba", "genus", "Piscia;Albidae;Alba")
    assert row.confidence == pytest.approx(0.95)
    assert (row.best_species, row.family, row.species) == ("Alba una", "Albidae", "")


def test_a_tie_is_not_broken_by_order_at_a_low_threshold():
    assert assign_query({"Alba una": 0.5, "Alba duo": 0.5}, threshold=0.3).taxon == "Alba"
    assert assign_query({"Alba una": 0.4, "Alba duo": 0.6}, threshold=0.3).taxon == "Alba duo"


def test_a_probability_below_the_threshold_gives_unknown():
    row = assign_query({"Alba una": 0.8})
    assert (row.taxon, row["rank"], row.lineage) == ("unknown", "", "")


def test_subspecies_and_unranked_clades_are_reported_only_with_every_rank():
    assert assign_query({"Alba una minor": 1}).taxon == "Alba una"
    assert assign_query({"Neopiscia": 1}).taxon == "Piscia"
    for name in ("Alba una minor", "Neopiscia"):
        assert (
            assign_query({name: 1}, EcotagSettings(**OBITOOLS_SETTINGS), identity=0.4).taxon == name
        )


@pytest.mark.parametrize(
    ("identity", "taxon"),
    [(49 / 50, "Alba una"), (0.97, "Alba"), (0.9, "Albidae"), (0.8, "Piscia"), (0.79, "unknown")],
)
def test_distant_sequences_get_higher_ranks(identity, taxon):
    assert assign_query({"Alba una minor": 1}, EcotagSettings(), identity=identity).taxon == taxon


def test_a_novel_sequence_gets_no_species():
    assert assign_query({"Alba una minor": 1}, novel=True).taxon == "Alba"


@pytest.mark.parametrize("shards", [1, 3, 400])
def test_assignments_match_a_naive_sum_for_any_shard_count(tmp_path, shards):
    count, rng = 100, np.random.default_rng(1)
    probabilities = rng.dirichlet(np.full(len(TAXONOMY), 0.1), count)
    files = [tmp_path / f"{shard}.parquet" for shard in range(min(shards, count + 2))]
    for shard, file in enumerate(files):
        part = probabilities[shard::shards]
        query, node = np.nonzero(part)
        predictions = Predictions(
            {"query": query, "node": node, "probability": part[query, node]},
            {"best_species": part.argmax(1), "identity": np.ones(len(part))},
        )
        write_predictions(file, [f"{row:03}" for row in range(count)[shard::shards]], predictions)
    table = assign_taxonomy(
        *read_predictions(files), TAXONOMY, MethodSettings(every_rank=True), 0.7
    )
    nodes = range(len(TAXONOMY))
    totals = probabilities @ np.array(
        [[clade in TAXONOMY.get_path(node) for clade in nodes] for node in nodes]
    )
    deepest = [np.flatnonzero(row >= 0.7).max(initial=0) for row in totals]
    assert table.taxon.tolist() == [TAXONOMY.names[n] if n else "unknown" for n in deepest]
    assert table.columns.tolist()[: len(ASSIGNMENTS)] == ASSIGNMENTS.names
    assert np.allclose(table.family_probability, totals[:, TAXONOMY.names.index("Albidae")])


@pytest.mark.parametrize(("identity", "taxon"), [(0.98, "Alba"), (0.9, "Albidae")])
def test_close_threshold_applies_to_a_genus_at_high_identity(identity, taxon):
    settings = MethodSettings(close_threshold=0.6)
    assert (
        assign_query({"Alba una": 0.7, "Albidae": 0.2}, settings, 0.8, identity=identity).taxon
        == taxon
    )
