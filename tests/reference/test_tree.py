import gzip
import io

import numpy as np
import pytest

from fyke.core.errors import DataError
from fyke.reference.communities import read_communities
from fyke.reference.tree import read_tree

NEWICK = "((Aus_bus:1,Aus_cus:2):3,Dus_eus:0.5);"


def read_tip_depths(tmp_path, content):
    path = tmp_path / "tree"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    tree, names = read_tree(path)
    return {name.replace(" ", "_"): tree.depths[node] for node, name in names.items()}


@pytest.mark.parametrize(
    "content",
    [
        NEWICK,
        gzip.compress(NEWICK.encode()),
        "\ufeff[&R] ((Aus_bus:1,\r\n  Aus_cus:2)97:3,\r\nDus_eus:5e-1)root:9;\r\n\r\n",
        "(('Aus bus':1,'Aus cus'[&rate=1,2]:2):3,'Dus eus':0.5)",
        "((Aus bus : 1, Aus cus : 2) : 3, Dus eus : .5);",
        "((Aus_bus:1.,Aus_cus:2.):3.,Dus_eus:0.5);",
        '(("Aus bus":1,"Aus cus":2)"a, (b)":3,"Dus eus":0.5);',
        "[it's (a) tree] ((Aus_bus[x]:[&r=1]1,Aus_cus:2[&&NHX:S=a;b])9/9:3,Dus_eus:.5):NaN;[end]",
    ],
)
def test_every_newick_dialect_gives_the_same_tree(tmp_path, content):
    assert read_tip_depths(tmp_path, content) == {"Aus_bus": 4, "Aus_cus": 5, "Dus_eus": 0.5}


def test_an_apostrophe_belongs_to_its_name(tmp_path):
    depths = read_tip_depths(tmp_path, "(Aus_d'orbignyi:1,'Aus o''cus':2,Dus_o'eus:3);")
    assert depths == {"Aus_d'orbignyi": 1, "Aus_o'cus": 2, "Dus_o'eus": 3}


def test_depths_equal_those_of_scikit_bio(tmp_path):
    from skbio import TreeNode

    rng = np.random.default_rng(1)
    clades = [f"t{tip}" for tip in range(200)]
    while len(clades) > 1:
        rng.shuffle(clades)
        size = rng.integers(2, 5)
        clades[:size] = ["(" + ",".join(f"{c}:{rng.random():.4f}" for c in clades[:size]) + ")"]
    expected_tree = TreeNode.read(io.StringIO(clades[0] + ";"))
    expected = {tip.name: tip.distance(expected_tree) for tip in expected_tree.tips()}
    assert read_tip_depths(tmp_path, clades[0] + ";") == pytest.approx(expected)


def test_a_caterpillar_tree_of_20000_tips_is_read(tmp_path):
    newick = "(" * 20_000 + "first:1" + "".join(f",t{tip}:1):1" for tip in range(20_000)) + ";"
    assert read_tip_depths(tmp_path, newick)["first"] == 20_000


def test_a_tree_without_branch_lengths_is_made_ultrametric(tmp_path):
    depths = read_tip_depths(tmp_path, "(((a,b),c),d);")
    assert list(depths.values()) == pytest.approx([np.log(4)] * 4)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "not a Newick tree"),
        (">a\nACGT\n", "not a Newick tree"),
        ("#NEXUS\nbegin trees;", "NEXUS"),
        (NEWICK[:20], "truncated"),
        (f"{NEWICK}\n{NEWICK}\n", "2 trees"),
        ("(a:1,b:inf);", "at :inf"),
        ("(a:1,b:2[note);", "at .note"),
        ("(a:1,5,b:2,5);", "decimal commas"),
        ("(,(,));", "named tips"),
    ],
)
def test_a_file_that_is_not_one_tree_is_rejected_with_the_cause(tmp_path, content, cause):
    with pytest.raises(DataError, match=cause):
        read_tip_depths(tmp_path, content)


def test_communities_keep_site_names_as_text_and_each_species_once(tmp_path):
    path = tmp_path / "c.csv"
    path.write_text(
        "Site;Species;n\n01;Aus_bus;1\n1;Aus bus;2\n01;Aus  bus;3\n01;Dus eus;1\n2;NA;0\n"
    )
    assert read_communities(path) == {"01": ["Aus bus", "Dus eus"], "1": ["Aus bus"]}


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("a,Aus bus\n,Dus eus\n", "row 3, column site"),
        ("a,Aus bus\nb,Dus eus\n", "no site has two species"),
        ("".join(f"{site},Aus bus\n{site},Dus eus\n" for site in "abc"), "the same species"),
    ],
)
def test_uninformative_communities_are_rejected(tmp_path, rows, cause):
    path = tmp_path / "c.csv"
    path.write_text("site,species\n" + rows)
    with pytest.raises(DataError, match=cause):
        read_communities(path)


@pytest.mark.parametrize(
    ("heading", "present", "absent"),
    [("Count", "12", "0"), ("value", "0,5", "0,0"), ("occurrenceStatus", "present", "ABSENT")],
)
def test_absence_rows_are_ignored(tmp_path, heading, present, absent):
    path = tmp_path / "communities.csv"
    rows = f"1;Aus bus;{present}\n1;Dus eus;\n2;Aus bus;{absent}\n2;Dus eus;{present}\n"
    path.write_text(f"site;species;{heading}\n{rows}")
    assert read_communities(path) == {"1": ["Aus bus", "Dus eus"], "2": ["Dus eus"]}
