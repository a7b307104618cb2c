import pytest

from fyke.ecology.species_lists import SpeciesLists
from fyke.reference.checklist import read_checklist
from fyke.results.run_results import RunResults
from helpers.results import make_lineage, make_pcr, write_run

PCRS = [
    make_pcr("n", region="North"),
    make_pcr("s", region="South"),
    make_pcr("blank", region="North", control="negative"),
]
ONE = {
    make_lineage("alba"): {"n": 9, "s": 9},
    make_lineage("nova", "Alius", "Aliidae"): {"n": 9},
    "Tertiidae;Tertius": {"n": 9},
    make_lineage("contaminans"): {"blank": 9},
}
TWO = {make_lineage("alba"): {"n": 9}, make_lineage("bruna"): {"s": 9}}


@pytest.fixture
def make_lists(tmp_path):
    def build(*lines):
        checklist = tmp_path / "checklist.csv"
        checklist.write_text("\n".join(lines))
        results = RunResults(*write_run(tmp_path, PCRS, {"one": ONE, "two": TWO}))
        return SpeciesLists(results, read_checklist(checklist))

    return build


def select_rows(table, query):
    return table.query(query).to_numpy().tolist()


def test_false_presences_and_absences_are_counted_by_region_and_rank(make_lists):
    lists = make_lists(
        "region,species",
        "north,Fictus_alba",
        "north,Tertius rarus",
        "South,fictus bruna",
        "Elsewhere,Fictus cana",
    )
    assert select_rows(lists.compare_with_checklist(), "method == 'one'") == [
        ["", "species", "one", 2, 3, 1, 1, 2],
        ["", "genus", "one", 3, 2, 2, 1, 0],
        ["", "family", "one", 3, 2, 2, 1, 0],
        ["North", "species", "one", 2, 2, 1, 1, 1],
        ["North", "genus", "one", 3, 2, 2, 1, 0],
        ["North", "family", "one", 3, 2, 2, 1, 0],
        ["South", "species", "one", 1, 1, 0, 1, 1],
        ["South", "genus", "one", 1, 1, 1, 0, 0],
        ["South", "family", "one", 1, 1, 1, 0, 0],
    ]
    overlap = lists.tabulate_overlap().query("region == '' and rank == 'species'")
    assert dict(zip(overlap["sources"], overlap["taxa"], strict=True)) == {
        "one+two+checklist": 1,
        "two+checklist": 1,
        "one": 1,
        "checklist": 1,
    }
    assert select_rows(lists.tabulate_single_source(), "region == ''") == [
        ["", "Aliidae", "one", 1],
        ["", "Tertiidae", "checklist", 1],
    ]


def test_a_checklist_without_regions_applies_to_every_region(make_lists):
    table = make_lists("species", "Fictus alba").compare_with_checklist()
    assert table.query("method == 'one' and rank == 'species'")["both"].tolist() == [1, 1, 1]


def test_a_region_that_the_checklist_lacks_is_reported_and_gets_no_false_presences(make_lists):
    lists = make_lists("region,species", "North,Fictus alba")
    assert lists.unlisted_regions == ["South"]
    assert "South" not in lists.compare_with_checklist()["region"].tolist()
