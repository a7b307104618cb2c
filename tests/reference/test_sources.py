import random

import pytest

from fyke import api
from fyke.classifiers.auxiliary import AuxiliaryData
from fyke.classifiers.model import AuxiliaryInputs
from fyke.cli.main import main
from fyke.core.errors import DataError, UsageError
from fyke.pipeline.config import load_config
from fyke.reference.checklist import read_checklist
from fyke.reference.prepare import load_reference

BARCODES = ["".join(random.Random(seed).choices("ACGT", k=60)) for seed in range(2)]


def write_file(path, text):
    path.write_text(text)
    return path


def write_sources(directory, *lineages):
    return [
        write_file(directory / f"{index}.fasta", f">r{index} {lineage}\n{BARCODES[index]}\n")
        for index, lineage in enumerate(lineages)
    ]


def test_a_synonym_gets_the_accepted_name_in_every_input(tmp_path):
    nodes = [(2, 1, "genus"), (3, 2, "species"), (4, 2, "species")]
    names = [(2, "Alba"), (3, "Alba una"), (4, "Alba duo")]
    rows = [(*name, "scientific name") for name in names]
    synonyms = [(3, "Bela una (Linnaeus, 1758)"), (3, "Alba duo"), (3, "Bela bis"), (4, "Bela bis")]
    rows += [(*name, "synonym") for name in synonyms]
    write_file(tmp_path / "nodes.dmp", "".join(f"{a}\t|\t{b}\t|\t{c}\t|\n" for a, b, c in nodes))
    write_file(
        tmp_path / "names.dmp", "".join(f"{a}\t|\t{b}\t|\t\t|\t{c}\t|\n" for a, b, c in rows)
    )
    reference, _ = load_reference(write_sources(tmp_path, "Alba una", "Bela una"), tmp_path)
    assert reference.taxonomy.names == ["root", "Alba", "Alba una"]
    assert reference.synonyms == {"Bela una": "Alba una"}
    table = write_file(tmp_path / "list.csv", "site,species\na,Bela una\na,Alba duo\n")
    assert list(read_checklist(table, reference.synonyms)["species"]) == ["Alba una", "Alba duo"]
    tree = write_file(tmp_path / "tree.nwk", "(Bela_una,Alba_duo);")
    data = AuxiliaryData.read(AuxiliaryInputs(tree, table, tmp_path))
    assert list(data.tip_names.values()) == ["Alba una", "Alba_duo"]
    assert data.communities == {"a": ["Alba duo", "Alba una"]}


@pytest.mark.parametrize(
    ("other_lineage", "species_count"),
    [
        ("Alba una", 1),
        ("k__Metazoa;o__Vetera;f__Belidae;g__Alba;s__una", 1),
        ("Belidae;Alba;Alba una", 1),
        ("Albaceae;Alba;Alba una", 2),
        ("k__Plantae;g__Alba;s__una", 2),
    ],
)
def test_two_files_that_classify_a_species_differently_give_one_species(
    tmp_path, other_lineage, species_count
):
    paths = write_sources(tmp_path, "k__Animalia;f__Albidae;g__Alba;s__una", other_lineage)
    reference, _ = load_reference(paths)
    assert len(set(reference.taxa)) == species_count
    assert load_reference(paths[::-1])[0].checksum == reference.checksum


def test_a_file_given_twice_changes_nothing(tmp_path):
    [path] = write_sources(tmp_path, "Alba una")
    copy = write_file(tmp_path / "copy.fasta", path.read_text())
    assert load_reference([path, copy, path])[0].checksum == load_reference(path)[0].checksum
    assert load_config(None, {"reference": [path, path]}).reference == path
    assert load_config(None, {"reference": [path, copy]}).reference_files == [path, copy]


def test_a_file_without_a_usable_record_is_not_ignored_beside_another(tmp_path):
    with pytest.raises(DataError, match=r"1\.fasta.*none of its 1 records"):
        load_reference(write_sources(tmp_path, "Alba una", ""))


def test_a_second_taxonomy_is_refused(capsys):
    assert main(["run", "--taxonomy", "a", "--taxonomy=b"]) == 2
    assert "--taxonomy is given 2 times" in capsys.readouterr().err


def test_classify_applies_the_checklist(tmp_path):
    paths = write_sources(tmp_path, "Alba una", "Alba duo")
    paths[1].write_text(paths[1].read_text().replace(BARCODES[1], BARCODES[0]))
    model = api.train("posterior", paths, tmp_path / "model")
    checklist = write_file(tmp_path / "list.csv", "species\nAlba duo\n")
    settings = {"unlisted_weight": 0.001}
    table = api.classify(BARCODES[:1], model, settings=settings, checklist=checklist)
    assert (table["taxon"][0], table["taxon_alone"][0]) == ("Alba duo", "Alba")
    with pytest.raises(UsageError, match=r"posterior\.unreferenced applies in training"):
        api.classify(BARCODES[:1], model, settings={"unreferenced": 0.5})
