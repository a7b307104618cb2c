from dataclasses import replace

import pandas as pd

from fyke.ecology.rank_agreement import tabulate_rank_agreement
from fyke.results.run_results import RunResults
from helpers.results import make_lineage, make_pcr, make_taxon, write_run

PCRS = [
    make_pcr("n1", "north", region="North"),
    make_pcr("n2", "north", region="North"),
    make_pcr("south", region="South"),
    make_pcr("blank", region="South", control="negative"),
]
CALLS = {  # of two methods
    "same": (make_lineage("unus"), make_lineage("unus")),
    "sisters": (make_lineage("unus"), make_lineage("duo")),
    "higher rank": (make_lineage("unus"), "Fictidae"),
    "conflicting": (make_lineage("unus"), make_lineage("unus", "Alius", "Aliidae")),
    "unknown": (make_lineage("unus"), ""),
}


def write_two_methods(directory):
    reads = {key: {"n1": 9, "n2": 9} for key in CALLS} | {"same": {"n1": 9, "south": 9, "blank": 9}}
    methods = {
        name: {(key, calls[index]): reads[key] for key, calls in CALLS.items()}
        for index, name in enumerate(["a", "b"])
    }
    return write_run(directory, PCRS, methods)


def count_outcomes(run, methods):
    table = tabulate_rank_agreement(RunResults(run, methods))
    return table.set_index(["region", "agree_at"])["sequences"].to_dict()


def test_a_sequence_counts_once_per_sample_at_the_lowest_shared_rank(tmp_path):
    outcomes = ["species", "genus", "family", "conflict", "unnamed by one"]
    expected = {("North", outcome): 1 for outcome in outcomes} | {("South", "species"): 1}
    assert count_outcomes(*write_two_methods(tmp_path)) == expected


def test_a_per_sample_call_replaces_the_assignment(tmp_path):
    run, (first, second) = write_two_methods(tmp_path)
    assignments = pd.read_parquet(first.assignments)
    calls = [
        assignments.assign(sample="north"),
        assignments.assign(sample="south", **make_taxon(make_lineage("duo"))),
    ]
    pd.concat(calls).to_parquet(tmp_path / "calls.parquet")
    counts = count_outcomes(run, [replace(first, calls=tmp_path / "calls.parquet"), second])
    assert counts["South", "genus"] == counts["North", "species"] == 1
