import numpy as np

from fyke.reference.dereplication import DereplicatedReference
from fyke.reference.taxonomy import Taxonomy

TAXONOMY, _ = Taxonomy.from_lineages([(("species", name),) for name in ("A a", "B b", "C c")])
SEQUENCES, TAXON_IDS = ["TT", "AA", "TT", "GG", "TT"], np.array([2, 3, 1, 1, 2])


def test_a_barcode_has_one_entry_per_taxon_whatever_the_order_of_records():
    for step in (1, -1):
        reference = DereplicatedReference.from_records(
            SEQUENCES[::step], TAXON_IDS[::step], TAXONOMY
        )
        assert reference.sequences == ["AA", "GG", "TT"]
        assert reference.taxon_sets == [(3,), (1,), (1, 2)]
        assert reference.record_counts.tolist() == [1, 1, 1, 2]


def test_barcodes_are_sorted_by_a_key_of_their_taxa_and_then_alphabetically():
    reference = DereplicatedReference.from_records(SEQUENCES, TAXON_IDS, TAXONOMY, sort_key=min)
    assert reference.sequences == ["GG", "TT", "AA"]
    assert reference.barcode_indices.tolist() == [0, 1, 1, 2]
    assert reference.find_barcodes(["AA", "CC"]).tolist() == [2, -1]
