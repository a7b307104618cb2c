"""Pairwise agreement of methods on the species of field samples, after Flück et al. (2022)."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain, combinations

import numpy as np
import pandas as pd
from scipy.sparse import coo_array

from fyke.classifiers.registry import METHODS
from fyke.core.arrays import Indices, pack_keys
from fyke.core.sparse import mask_counts, sum_rows_by_group
from fyke.ecology.concordance import compute_cohen_kappa, compute_kendall_tau, compute_pearson_r
from fyke.reference.checklist import make_name_key
from fyke.results.run_results import RunResults

KEY_COLUMNS = ["method_a", "method_b", "level", "min_reads"]
STATISTICS = ["kendall_tau", "kappa"]
VALUE_COLUMNS = [*STATISTICS, "species_a", "species_b", "species_both"]
AGREEMENT_COLUMNS = ["method_a", "method_b", "level", "unit", "min_reads", *VALUE_COLUMNS]
SUMMARY_COLUMNS = [*KEY_COLUMNS, "units", "median_tau", "median_kappa", "richness_r"]
RAW_READ_COLUMNS = [
    *("raw", "clean", "baseline", "level", "min_reads", "statistic"),
    *("units", "median_raw", "median_clean", "p_value"),
]


@dataclass(frozen=True)
class Level:
    """A level of aggregation, whose units are PCRs, samples or regions."""

    name: str
    units: list[str]
    pcr_units: Indices  # -1 for a PCR that is in no unit


@dataclass(frozen=True)
class Agreement:
    """The statistics of one pair of methods, at one level and one read threshold."""

    method_a: str
    method_b: str
    level: Level
    min_reads: int
    values: dict[str, np.ndarray]  # VALUE_COLUMNS, each of shape (unit_count,)

    @property
    def key(self) -> tuple[str, str, str, int]:
        return self.method_a, self.method_b, self.level.name, self.min_reads


def measure_agreement(run: RunResults, thresholds: Sequence[int], threads: int) -> list[Agreement]:
    """Compare every pair of methods at every level and threshold.

    A species is present in a unit if one of the unit's PCRs has at least the threshold's reads.
    """
    if len(run.methods) < 2:
        return []
    levels, species_counts = _list_levels(run), _count_species_reads(run)

    def compare_pair(pair: tuple[str, str]) -> list[Agreement]:
        tables = [species_counts[name] for name in pair]
        run_maxima = np.maximum(*(table.max(axis=1).toarray() for table in tables))
        agreements = []
        for level in levels:
            units, reads, maxima = _align_counts(tables, level)
            for min_reads in sorted(set(thresholds)):
                species_count = int((run_maxima >= max(min_reads, 1)).sum())
                present_reads = reads * (maxima >= min_reads)
                values = _compute_statistics(units, present_reads, len(level.units), species_count)
                agreements.append(Agreement(*pair, level, min_reads, values))
        return agreements

    with ThreadPoolExecutor(threads) as executor:
        return list(chain(*executor.map(compare_pair, combinations(species_counts, 2))))


def _count_species_reads(run: RunResults) -> dict[str, coo_array]:
    """Return each method's reads in field PCRs, of one common shape (species_count, pcr_count).

    Species are matched by name, since taxonomies may differ. The family separates homonyms.
    """
    taxa = [
        list(zip(map(make_name_key, method.taxa["species"]), method.taxa["family"], strict=True))
        for method in run.methods
    ]
    family_counts = [Counter(name for name, _ in set(species)) for species in taxa]
    homonyms = {name for counter in family_counts for name, count in counter.items() if count > 1}
    ids: dict[tuple[str, str], int] = {}
    species_ids = [
        [
            ids.setdefault((name, family if name in homonyms else ""), len(ids)) if name else -1
            for name, family in species
        ]
        for species in taxa
    ]
    tables = {}
    for method, rows in zip(run.methods, species_ids, strict=True):
        counts = mask_counts(method.pcr_counts, method.is_named, run.is_field_pcr)
        tables[method.name] = sum_rows_by_group(counts, np.array(rows, np.int64), len(ids)).tocoo()
    return tables


def _list_levels(run: RunResults) -> list[Level]:
    levels = []
    for name, column in [("pcr", "label"), ("sample", "sample"), ("region", "region")]:
        names = run.pcrs[column]
        pcr_units, units = pd.factorize(names.where(run.is_field_pcr & (names != "")))
        if len(units):
            levels.append(Level(name, units.tolist(), pcr_units))
    return levels


def _align_counts(tables: Sequence[coo_array], level: Level) -> tuple[Indices, Indices, Indices]:
    """Join two methods' counts on each (species, unit) in which either has reads.

    Returns the unit of each such cell, and each method's sum and maximum over the unit's PCRs,
    both of shape (2, cell_count).
    """
    methods = np.repeat([0, 1], [table.nnz for table in tables])
    units = level.pcr_units[np.concatenate([table.col for table in tables])]
    species = np.concatenate([table.row for table in tables])
    reads = np.concatenate([table.data for table in tables])
    in_unit = units >= 0
    cells, keys = pd.factorize(pack_keys(species[in_unit], units[in_unit], len(level.units)))
    sums, maxima = np.zeros((2, 2, len(keys)), np.int64)
    np.add.at(sums, (methods[in_unit], cells), reads[in_unit])
    np.maximum.at(maxima, (methods[in_unit], cells), reads[in_unit])
    return keys % len(level.units), sums, maxima


def _compute_statistics(
    units: Indices, reads: Indices, unit_count: int, species_count: int
) -> dict[str, np.ndarray]:
    in_a, in_b = reads > 0
    a, b, both = (
        np.bincount(units[mask], minlength=unit_count) for mask in (in_a, in_b, in_a & in_b)
    )
    either = in_a | in_b
    tau = compute_kendall_tau(units[either], reads[0][either], reads[1][either], unit_count)
    kappa = compute_cohen_kappa(both, a, b, species_count)
    return dict(zip(VALUE_COLUMNS, (tau, kappa, a, b, both), strict=True))


def tabulate_agreement(agreements: Sequence[Agreement]) -> pd.DataFrame:
    """Build agreement.tsv, with one row for each unit of each agreement."""
    if not agreements:
        return pd.DataFrame(columns=AGREEMENT_COLUMNS)
    keys = pd.DataFrame([item.key for item in agreements], columns=KEY_COLUMNS).astype("category")
    table = keys.loc[keys.index.repeat([len(item.level.units) for item in agreements])]
    values = {
        name: np.concatenate([item.values[name] for item in agreements]) for name in VALUE_COLUMNS
    }
    units = pd.Categorical([unit for item in agreements for unit in item.level.units])
    return table.reset_index(drop=True).assign(unit=units, **values)[AGREEMENT_COLUMNS]


def summarise_agreement(agreements: Sequence[Agreement]) -> pd.DataFrame:
    """Build agreement_summary.tsv: the medians over units, and the correlation of richness."""
    rows = [
        (
            *item.key,
            len(item.level.units),
            *(_compute_median(item.values[name]) for name in STATISTICS),
            compute_pearson_r(item.values["species_a"], item.values["species_b"]),
        )
        for item in agreements
    ]
    return pd.DataFrame(rows, columns=SUMMARY_COLUMNS)


def compare_raw_with_denoised(agreements: Sequence[Agreement]) -> pd.DataFrame:
    """Build raw_against_clean.tsv.

    Wilcoxon's signed-rank test, paired by unit, asks whether a method on unmerged reads agrees
    with a third method as well as its counterpart on denoised sequences does.
    """
    by_key = {item.key: item for item in agreements}
    by_key |= {(b, a, level, reads): item for (a, b, level, reads), item in by_key.items()}
    rows = []
    for (raw, baseline, level, min_reads), agreement in by_key.items():
        denoised = METHODS[raw].denoised_method if raw in METHODS else None
        if (counterpart := by_key.get((denoised or "", baseline, level, min_reads))) is None:
            continue
        for name in STATISTICS:
            paired = np.array([agreement.values[name], counterpart.values[name]])
            paired = paired[:, ~np.isnan(paired).any(axis=0)]
            medians, p_value = map(_compute_median, paired), _run_wilcoxon_test(*paired)
            key = raw, denoised, baseline, level, min_reads, name
            rows.append((*key, paired.shape[1], *medians, p_value))
    return pd.DataFrame(rows, columns=RAW_READ_COLUMNS)


def _compute_median(values: np.ndarray) -> float:
    return np.nan if np.isnan(values).all() else float(np.nanmedian(values))


def _run_wilcoxon_test(first: np.ndarray, second: np.ndarray) -> float:
    from scipy.stats import wilcoxon  # slow to import, and few runs need it

    differences = (first - second).round(12)  # so that equal differences are ties
    differences = differences[differences != 0]
    return float(wilcoxon(differences).pvalue) if len(differences) else np.nan
