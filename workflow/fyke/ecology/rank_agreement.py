"""Compares the taxonomic assignments that different methods give to the same sequence."""

from itertools import combinations

import numpy as np
import pandas as pd

from fyke.core.ranks import MAIN_RANKS, UNKNOWN
from fyke.reference.checklist import make_name_key
from fyke.results.run_results import MethodResults, RunResults

REPORTED_RANKS = ("species", "genus", "family", "order")
ABOVE_ORDER, CONFLICT, UNNAMED = "above order", "conflict", "unnamed by one"
OUTCOMES = (*REPORTED_RANKS, ABOVE_ORDER, CONFLICT, UNNAMED)
COLUMNS = ["method_a", "method_b", "region", "agree_at", "sequences"]

Assignment = tuple[str, ...]  # the taxon, its lineage, and its names at the main ranks


def find_agreement_rank(first: pd.DataFrame, second: pd.DataFrame) -> np.ndarray:
    """Return the lowest rank at which each pair of rows has the same name, as one of OUTCOMES.

    Both tables have a column for each main rank. Two rows conflict if they have no name in common
    at order rank or below, and have different names at some rank.
    """
    is_equal, is_different = {}, {}
    for rank in MAIN_RANKS:
        a, b = (_make_name_keys(table[rank]) for table in (first, second))
        is_equal[rank], is_different[rank] = (a == b) & (a != ""), (a != b) & (a != "") & (b != "")
    conditions = [is_equal[rank] for rank in REPORTED_RANKS]
    conditions += [np.any(list(masks.values()), axis=0) for masks in (is_different, is_equal)]
    return np.select(conditions, [*REPORTED_RANKS, CONFLICT, ABOVE_ORDER], UNNAMED)


def _make_name_keys(names: pd.Series[str]) -> np.ndarray:
    codes, distinct = pd.factorize(names.fillna(""))
    return np.array([make_name_key(name) for name in distinct], object)[codes]


def _list_comparable_methods(run: RunResults) -> list[MethodResults]:
    return [method for method in run.methods if not method.files.raw_reads]


def tabulate_rank_agreement(run: RunResults) -> pd.DataFrame:
    """Build rank_agreement.tsv. A sequence counts once per field sample in which both keep it."""
    methods = _list_comparable_methods(run)
    calls = {method.name: _get_calls(run, method) for method in methods if len(methods) > 1}
    sample_regions = run.samples[run.is_field_sample].set_index("sample")["region"].to_dict()
    tables = []
    for a, b in combinations(calls, 2):
        first, second = calls[a].align(calls[b], join="inner", axis=0)
        regions = first.index.get_level_values("sample").map(sample_regions)
        outcomes = pd.Categorical(find_agreement_rank(first, second), OUTCOMES)
        rows = pd.DataFrame({"region": regions, "agree_at": outcomes})
        counts = rows.groupby(["region", "agree_at"], observed=True).size().rename("sequences")
        tables.append(counts.reset_index().assign(method_a=a, method_b=b)[COLUMNS])
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=COLUMNS)


def _get_calls(run: RunResults, method: MethodResults) -> pd.DataFrame:
    """Return the names of each curated (sample, id), from the per-sample calls if there are any."""
    cells, key = run.sum_by_sample(method.sequences.pcr_counts).tocoo(), ["sample", "id"]
    calls = method.sequences.table[["id", *MAIN_RANKS]].take(cells.row)
    calls["sample"] = run.samples["sample"].array.take(cells.col)
    if method.calls is not None:
        calls = calls[key].merge(method.calls[[*key, *MAIN_RANKS]])
    return calls.set_index(key)


def tabulate_disagreements(run: RunResults) -> pd.DataFrame:
    """Build disagreements.tsv: the sequences with different assignments, by descending reads.

    `kind` is `conflict` if the taxa exclude each other, and `depth` if one contains the other.
    `inferred` lists the methods that assign a species without a barcode.
    """
    methods = _list_comparable_methods(run)
    names = [method.name for method in methods]
    assignments: dict[str, dict[str, Assignment]] = {}
    variants: dict[str, tuple[int, str]] = {}
    inferring_methods: dict[str, list[str]] = {}
    for method in methods if len(methods) > 1 else []:
        table = method.sequences.table
        columns = ["id", "reads", "sequence", "taxon", "lineage", *MAIN_RANKS]
        records = zip(*(table[name].tolist() for name in columns), strict=True)
        for id_, reads, sequence, *assignment in records:
            assignments.setdefault(id_, {})[method.name] = tuple(assignment)
            variants.setdefault(id_, (reads, sequence))
        for id_ in table["id"][table["inferred"]].tolist():
            inferring_methods.setdefault(id_, []).append(method.name)
    rows = []
    for id_ in sorted(assignments, key=lambda id_: (-variants[id_][0], id_)):
        by_method = assignments[id_]
        distinct = set(by_method.values())
        if len(distinct) > 1 and len({make_name_key(taxon) for taxon, *_ in distinct}) > 1:
            reads, sequence = variants[id_]
            kind = "conflict" if _has_conflict(distinct) else "depth"
            taxa = [by_method[name][0] if name in by_method else "" for name in names]
            inferred = "+".join(inferring_methods.get(id_, ()))
            rows.append((id_, reads, kind, *taxa, sequence, inferred))
    return pd.DataFrame(rows, columns=["id", "reads", "kind", *names, "sequence", "inferred"])


def _has_conflict(assignments: set[Assignment]) -> bool:
    by_rank = zip(*(names for taxon, _, *names in assignments if taxon != UNKNOWN), strict=True)
    return any(len({make_name_key(name) for name in names if name}) > 1 for names in by_rank)
