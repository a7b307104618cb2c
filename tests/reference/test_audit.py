import random

from fyke.reference.audit import Audit
from fyke.reference.checklist import read_checklist
from fyke.reference.prepare import load_reference

ALBA, BELA, CELA = ("".join(random.Random(seed).choices("ACGT", k=100)) for seed in range(3))
RECORDS = {
    "a1 Piscia;Albidae;Alba;Alba una": ALBA,
    "a2 Piscia;Albidae;Alba;Alba duo": ALBA,
    "b1 Piscia;Belidae;Bela;Bela una": BELA,
    "b2 Piscia;Belidae;Bela;Bela una": BELA + "A",
    "b3 Piscia;Belidae;Bela;Bela duo": ALBA[:3] + ALBA[4:],
    "c1 Piscia;Celidae;Cela;Cela una": CELA,
}


def make_audit(directory):
    (directory / "r.fasta").write_text(
        "".join(f">{name}\n{text}\n" for name, text in RECORDS.items())
    )
    return Audit(load_reference(directory / "r.fasta")[0])


def test_species_that_share_a_barcode_are_listed(tmp_path):
    rows = make_audit(tmp_path).find_shared_barcodes({ALBA}).values.tolist()
    assert rows == [["Alba", "Alba duo;Alba una", True, ALBA]]


def test_only_the_record_that_is_distant_from_its_family_is_flagged(tmp_path):
    rows = make_audit(tmp_path).find_mislabelled_records().values.tolist()
    assert rows == [["b3", "Bela duo", "Belidae", "Alba duo", "Albidae", 1]]


def test_checklist_species_without_a_barcode_are_listed(tmp_path):
    (tmp_path / "list.csv").write_text("species\nalba_una\nAlba nova\nDela una\n")
    table = make_audit(tmp_path).find_unsequenced_species(read_checklist(tmp_path / "list.csv"))
    assert table[["species", "genus_has_barcode"]].values.tolist() == [
        ["Alba nova", True],
        ["Dela una", False],
    ]
