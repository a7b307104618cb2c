import pytest

from fyke.core.errors import DataError
from fyke.reference.checklist import read_checklist


def parse_checklist(tmp_path, text):
    path = tmp_path / "checklist.csv"
    path.write_bytes(text.encode())
    return read_checklist(path)


@pytest.mark.parametrize(
    "text",
    [
        "species\nSalmo trutta\n",
        "\ufeffSpecies;Notes\r\n Salmo  trutta ;common\r\n\r\nSalmo_trutta;\r\n",
        "species\nSalmo trutta L.\nSalmo trutta.\nSalmo trutta fario\nSalmo trutta de Filippi\n",
        "species\nSALMO TRUTTA FARIO\nsalmo Trutta\nSalmo (Salmo) trutta\nSalmo trutta*\n",
        "species\nSalmo trutta var. fario\nSalmo trutta d'Orbigny 1840\nSalmo trutta [trout]\n",
        "Genus,Species\nSalmo,trutta\nSalmo,trutta L.\nSalmo,trutta fario\nSalmo,salmo trutta\n",
        'species,family\n"Salmo trutta Linnaeus, 1758",\n',
        'species,family\n"Salmo trutta (Müller & Troschel, 1758)",\n',
    ],
)
def test_every_spelling_of_a_species_is_normalised(tmp_path, text):
    table = parse_checklist(tmp_path, text)
    assert table[["region", "genus", "species"]].to_numpy().tolist() == [
        ["", "Salmo", "Salmo trutta"]
    ]


def test_working_names_are_not_shortened(tmp_path):
    names = [
        "Rineloricaria aff. stewarti",
        "Gobio sp. 2019",
        "Gobio sp A",
        "Gobio prox. gobio",
        "Gobio Maroni 2",
        "Salmo salar/trutta",
        "Salmo salar x Salmo trutta",
    ]
    assert parse_checklist(tmp_path, "\n".join(["species", *names]))["species"].tolist() == names


def test_rows_without_a_species_name_are_rejected_together(tmp_path):
    with pytest.raises(DataError, match=r"(?s)row 2.*missing.*row 4.*'trutta' is not a species"):
        parse_checklist(tmp_path, "region,species\nA,\nA,Salmo salar\nA,trutta\n")


def test_an_empty_checklist_is_rejected(tmp_path):
    with pytest.raises(DataError, match="names no species"):
        parse_checklist(tmp_path, "region,species\n")


def test_a_published_checklist_loads(data):
    assert read_checklist(data / "guiana-teleo" / "checklist.tsv")["species"].nunique() == 431


def test_a_placeholder_or_a_missing_value_makes_no_taxon(tmp_path):
    table = parse_checklist(
        tmp_path, "family,genus,species\nNA,NA,Gobio sp.\nGobiidae,,Gobiidae sp.\n"
    )
    assert table[["family", "genus"]].to_numpy().tolist() == [["", "Gobio"], ["Gobiidae", ""]]
