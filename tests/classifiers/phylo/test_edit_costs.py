import numpy as np
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist

from fyke.classifiers.phylo.edit_costs import BarcodeAligner


def test_edit_costs_equal_those_of_rapidfuzz_at_every_length():
    rng = np.random.default_rng(1)
    ancestor = rng.choice(list("ACGT"), 300)

    def mutate_ancestor(length):
        bases = np.where(rng.random(300) < 0.1, rng.choice(list("ACGTNR"), 300), ancestor)
        return "".join(bases[rng.random(300) > 0.03][:length])

    barcodes = [mutate_ancestor(length) for length in rng.permutation(270) + 1]
    queries = [mutate_ancestor(length) for length in (1, 63, 64, 65, 128, 129, 280)]
    queries += ["A" * 700, queries[2], barcodes[0]]
    expected = sum(
        cdist(
            [query.translate(translation) for query in queries],
            [barcode.translate(translation) for barcode in barcodes],
            scorer=Levenshtein.distance,
        )
        for translation in ({}, str.maketrans("ACGT", "RYRY"))
    )
    assert BarcodeAligner(barcodes).compute_edit_costs(queries).tolist() == expected.tolist()
