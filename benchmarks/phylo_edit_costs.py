"""Compares the CPU time of phylo's edit cost kernel with that of RapidFuzz, on the same pairs.

    python benchmarks/phylo_edit_costs.py

Data sets: fish-12s.
"""

import argparse
from functools import partial

import numpy as np
import pandas as pd
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist
from timing import describe_machine, find_data, measure_call

from fyke.classifiers.phylo.edit_costs import BarcodeAligner

QUERY_COUNTS = {"teleo": 256, "mifish": 64}
REPEAT_COUNT = 3
RY_CODING = str.maketrans("ACGT", "RYRY")


def compute_rapidfuzz_costs(barcodes, ry_barcodes, queries):
    compute_distances = partial(cdist, scorer=Levenshtein.distance, dtype=np.uint16)
    ry_queries = [query.translate(RY_CODING) for query in queries]
    return compute_distances(queries, barcodes) + compute_distances(ry_queries, ry_barcodes)


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    print(describe_machine())
    for marker, query_count in QUERY_COUNTS.items():
        records = pd.read_csv(find_data(f"fish-12s/{marker}.tsv.gz"), sep="\t")
        barcodes = sorted(set(records["sequence"]))
        ry_barcodes = [barcode.translate(RY_CODING) for barcode in barcodes]
        queries = np.random.default_rng(1).choice(barcodes, query_count, replace=False).tolist()
        implementations = {
            "Fyke": BarcodeAligner(barcodes).compute_edit_costs,
            "RapidFuzz": partial(compute_rapidfuzz_costs, barcodes, ry_barcodes),
        }
        np.testing.assert_array_equal(*(compute(queries) for compute in implementations.values()))
        for name, compute in implementations.items():
            seconds = min(
                measure_call(compute, queries)[1].cpu_seconds for _ in range(REPEAT_COUNT)
            )
            print(f"{marker}, {query_count} x {len(barcodes):,} pairs, {name}: {seconds:.2f} CPU s")


if __name__ == "__main__":
    main()
