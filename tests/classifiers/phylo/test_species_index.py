import numpy as np
import pytest

from fyke.classifiers.auxiliary import AuxiliaryData, normalise_species_name
from fyke.classifiers.model import AuxiliaryInputs
from fyke.classifiers.name_matches import list_partial_matches, match_names
from fyke.classifiers.phylo.embedding.tree_embedding import BranchSampler
from fyke.classifiers.phylo.index_builder import build_species_index
from fyke.core.errors import DataError
from fyke.reference.prepare import load_reference
from fyke.reference.tree import Tree

LINEAGES = [
    "Aiformes;Aidae;Aus;Aus primus",
    "Aiformes;Aidae;Aus;Aus extra",
    "Aiformes;Aidae;Bus;Bus primus",
    "Aiformes;Aidae;Bus;Bus sp.",
    "Ciformes;Cidae;Cus;Cus primus",
    "Squaliformes;Squalidae;Squalus;Squalus primus",
    "Squaliformes;Squalidae;Squalus;Squalus alter",
]
TREE = (
    "(((aus_PRIMUS:2,Aus_novus:2):8,(Bus_primus:6,Nidus_intus:6):4):10,"
    "(Cus_primus_minor:15,Vagus_extus:15):5);"
)
COMMUNITIES = "site,species\n1,AUS PRIMUS\n1,aus_novus\n1,Aus ignotus\n1,Aus spp.\n2,Cus primus\n"


def load_inputs(tmp_path, tree=TREE, communities=COMMUNITIES, taxonomy=None):
    records = (f">{i} {lineage}\n{'ACGT' * 8}{'A' * i}\n" for i, lineage in enumerate(LINEAGES))
    contents = {"ref": "".join(records), "tree": tree, "sites": communities, "taxa": taxonomy}
    paths = [text and tmp_path / name for name, text in contents.items()]
    for path, text in zip(paths, contents.values(), strict=True):
        if text:
            path.write_text(text)
    return load_reference(paths[0], paths[3])[0], AuxiliaryData.read(AuxiliaryInputs(*paths[1:]))


def get_leaves_by_name(index):
    return {index.taxonomy.names[taxon]: leaf for leaf, taxon in enumerate(index.taxa)}


def get_lineage(index, name):
    return index.taxonomy.format_lineage(index.taxa[get_leaves_by_name(index)[name]])


def compute_distance(index, *names):
    tree = index.tree
    first, second = tips = [index.tips[get_leaves_by_name(index)[name]] for name in names]
    while first != second:
        first, second = min(first, second), tree.parents[max(first, second)]
    return tree.depths[tips].sum() - 2 * tree.depths[first]


def test_name_matching_ignores_case_and_underscores(tmp_path):
    matches = match_names(*load_inputs(tmp_path))
    assert matches == {
        "reference, tree, communities": ["Aus primus", "Cus primus"],
        "reference, tree": ["Bus primus"],
        "tree, communities": ["Aus novus"],
        "reference": ["Aus extra", "Squalus alter", "Squalus primus"],
        "tree": ["Nidus intus", "Vagus extus"],
        "communities": ["Aus ignotus", "Aus spp."],
    }
    assert len(list_partial_matches(matches)) == 9


@pytest.mark.parametrize(
    "tip",
    [
        "Aus_bus_ott123",
        "Aus_bus_AB000001.1",
        "Aus bus (Linnaeus, 1758)",
        "Aus bus Cuvier",
        "Aus_bus|AB000001",
        "Aus (Cus) bus",
    ],
)
def test_an_accession_or_authority_after_a_name_is_ignored(tip):
    assert normalise_species_name(tip) == "Aus bus"


@pytest.mark.parametrize("name", ["Aus aff. bus", "Aus cf bus", "Aus bus x Aus cus", "Aus sp. 1"])
def test_an_uncertain_name_or_hybrid_does_not_match_the_species(name):
    assert normalise_species_name(name) in ("", name.replace("cf ", "cf. "))


def test_a_referenced_species_that_the_tree_lacks_is_grafted_beside_its_relatives(tmp_path):
    index = build_species_index(*load_inputs(tmp_path))
    assert compute_distance(index, "Aus extra", "Aus primus") == 4
    assert compute_distance(index, "Squalus primus", "Aus primus") == 40
    assert compute_distance(index, "Squalus primus", "Squalus alter") < 4
    assert not index.is_species[get_leaves_by_name(index)["Bus sp."]]


def test_a_tip_gets_only_the_higher_taxa_that_the_inputs_imply(tmp_path):
    index = build_species_index(*load_inputs(tmp_path))
    assert get_lineage(index, "Aus novus") == "Aiformes;Aidae;Aus;Aus novus"
    assert get_lineage(index, "Nidus intus") == "Aiformes;Aidae;Nidus;Nidus intus"
    assert get_lineage(index, "Vagus extus") == "Vagus;Vagus extus"
    table = "species,genus,family,order\nVagus extus,Vagus,Vagidae,Ciformes\n"
    index = build_species_index(*load_inputs(tmp_path, taxonomy=table))
    assert get_lineage(index, "Vagus extus") == "Ciformes;Vagidae;Vagus;Vagus extus"


def test_without_a_tree_distances_follow_the_taxonomy(tmp_path):
    index = build_species_index(*load_inputs(tmp_path, tree=None))
    others = ["Aus ignotus", "Bus primus", "Cus primus"]
    genus, family, root = (compute_distance(index, "Aus primus", other) for other in others)
    assert 0 < genus < family < root
    assert not index.is_barcoded[get_leaves_by_name(index)["Aus ignotus"]]


@pytest.mark.parametrize(
    "files", [{"tree": "(AB123,AB124);"}, {"communities": "site,species\n1,cod\n1,ling\n"}]
)
def test_a_file_that_shares_no_name_with_the_reference_is_rejected(tmp_path, files):
    with pytest.raises(DataError, match=r"names such as '(AB123|cod)'.*'Aus extra'"):
        build_species_index(*load_inputs(tmp_path, **files))


def test_branch_sampling_draws_one_partner_at_each_fork(tmp_path):
    index = build_species_index(*load_inputs(tmp_path))
    names = list(get_leaves_by_name(index))
    sampler, rng = BranchSampler(index.tree, index.tips), np.random.default_rng(1)
    leaves, partners, distances = sampler.draw_pairs(np.full(200, names.index("Aus primus")), rng)
    assert len(leaves) == 3 * 200
    assert {names[partner] for partner in partners} == set(names) - {"Aus primus"}
    for partner, distance in set(zip(partners, distances, strict=True)):
        assert distance == pytest.approx(compute_distance(index, "Aus primus", names[partner]) / 40)


def test_branch_sampling_of_a_caterpillar_tree_is_bounded_and_reaches_the_root():
    fork_count = 5000
    parents = np.concatenate([[0], np.arange(fork_count - 1), np.arange(fork_count)]).astype(
        np.int32
    )
    sampler = BranchSampler(
        Tree(parents, np.ones(2 * fork_count)), np.arange(fork_count, 2 * fork_count)
    )
    _, partners, _ = sampler.draw_pairs(np.array([fork_count - 1]), np.random.default_rng(1))
    assert len(partners) <= 200
    assert partners.min() < 100
