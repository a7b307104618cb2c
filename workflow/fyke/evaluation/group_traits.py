"""Measures the genetic traits of groups of species, and regresses novelty scores on them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fyke.core.arrays import Indices, expand_ranges
from fyke.evaluation.datasets import (
    UNKNOWN_FRACTION,
    find_rare_species,
    get_species_ids,
    select_clade,
)
from fyke.reference.barcodes import Reference
from fyke.sequence.batches import Batch, to_batch
from fyke.sequence.overlap import TargetRanges, align_nearest

MAX_COMPARED_SPECIES = 200
MAX_RECORDS_PER_SPECIES = 8
MIN_LASSO_GROUPS = 5
TRAITS = ["species", "within", "between", "least_between", "completeness", "records_a_species"]


def describe_groups(reference: Reference, clades: Sequence[int]) -> pd.DataFrame:
    """Return a row of TRAITS for each of `clades`, with its lineage as `group`."""
    return pd.DataFrame(
        {"group": reference.taxonomy.format_lineage(clade) or "all"}
        | measure_traits(select_clade(reference, clade))
        for clade in clades
    )


def measure_traits(group: Reference) -> dict[str, float]:
    """Return the TRAITS of `group`, from a sample of its species and records.

    Distances are in differences per base, and are capped at the aligner's maximum.
    """
    species_ids, rng = get_species_ids(group), np.random.default_rng(0)
    species = np.unique(species_ids)
    # A contiguous range of the taxonomy, because a scattered sample would lack sister species.
    start = rng.integers(max(len(species) - MAX_COMPARED_SPECIES, 0) + 1)
    records = np.concatenate(
        [
            rng.permutation(np.flatnonzero(species_ids == node))[:MAX_RECORDS_PER_SPECIES]
            for node in species[start : start + MAX_COMPARED_SPECIES]
        ]
    )
    batch = to_batch([group.sequences[record] for record in records])
    sampled_species = species_ids[records]

    # Within species: each record against every earlier record of its species.
    species_starts = np.searchsorted(sampled_species, sampled_species)
    later, earlier = expand_ranges(species_starts, np.arange(len(records)))
    within = _measure_distances(batch, later, earlier).groupby(sampled_species[later]).mean()
    # Between species: every pair of the species' first records.
    first_records = np.unique(species_starts)
    left, right = np.triu_indices(len(first_records), 1)
    between = _measure_distances(batch, first_records[left], first_records[right])

    unknown_fraction = len(find_rare_species(species_ids)) / len(species) or UNKNOWN_FRACTION
    return {
        "species": len(species),
        "within": within.mean(),
        "between": between.mean(),
        "least_between": between.min(),
        "completeness": 1 - unknown_fraction,
        "records_a_species": len(species_ids) / len(species),
    }


def _measure_distances(batch: Batch, queries: Indices, targets: Indices) -> pd.Series[float]:
    ranges = TargetRanges(np.arange(len(queries)), targets, targets + 1)
    return pd.Series(align_nearest(batch[queries], batch, ranges).distances)


def fit_trait_effects(groups: pd.DataFrame, responses: list[str]) -> pd.DataFrame:
    """Fit each response by LASSO on the standardised TRAITS of `groups`.

    Leave-one-out cross-validation chooses the penalty.

    Returns
    -------
    DataFrame
        A row for each `response`, with the coefficients in the traits' own units. It is empty if
        under MIN_LASSO_GROUPS groups have all their values.
    """
    # Imported here because only `--groups` needs them.
    from sklearn.linear_model import LassoCV
    from sklearn.model_selection import LeaveOneOut

    rows = groups.dropna(subset=[*TRAITS, *responses])
    if len(rows) < MIN_LASSO_GROUPS:
        return pd.DataFrame(columns=["response", *TRAITS])
    traits = rows[TRAITS].to_numpy(float)
    # An infinite scale gives a constant trait the coefficient 0.
    scales = np.where(traits.std(axis=0) > 1e-12, traits.std(axis=0), np.inf)
    lasso = LassoCV(cv=LeaveOneOut(), eps=0.01, max_iter=100_000)
    coefficients = [lasso.fit(traits / scales, rows[name]).coef_ / scales for name in responses]
    table = pd.DataFrame(coefficients, pd.Index(responses, name="response"), TRAITS)
    return (table + 0).reset_index()  # adding 0 turns -0.0 into 0.0
