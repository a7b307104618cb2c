"""Summarises outcomes as tables of accuracy, thresholds, confusions and calibration.

docs/reference/evaluation-results.md defines the columns.
"""

from collections.abc import Callable
from dataclasses import asdict

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score

from fyke.classifiers.threshold_curve import THRESHOLDS, ThresholdCurve
from fyke.evaluation.outcomes import is_correct

ACCURACY_KEYS = ["method", "scheme", "noise"]
FOLD_KEYS = ["model", "setting", "value", "train_noise", "test_noise"]
ZERO_SHOT_KEYS = ["model", "weighed"]
CALIBRATION_BIN_COUNT = 10


def average_over_trials(
    outcomes: pd.DataFrame,
    keys: list[str],
    trial_column: str,
    score_trial: Callable[[pd.DataFrame], dict[str, float]],
    count_column: str,
) -> pd.DataFrame:
    """Score each trial, and average the scores of the trials that share `keys`.

    Returns
    -------
    DataFrame
        `keys`, the number of trials as `count_column`, and the mean of each score. The first
        score is followed by its standard deviation, with the suffix `_sd`.
    """
    trials = outcomes.groupby([*keys, trial_column], sort=False)
    scores = trials.apply(lambda rows: pd.Series(score_trial(rows), dtype=float))
    groups = scores.groupby(keys, sort=False)
    table, first_score = groups.mean(), scores.columns[0]
    table.insert(0, count_column, groups.size())
    table.insert(2, f"{first_score}_sd", groups[first_score].std())
    return table.reset_index()


def summarise_accuracy(outcomes: pd.DataFrame) -> pd.DataFrame:
    """Return the mean scores of each method and scheme, by noise level and rank."""
    scored = outcomes[outcomes["truth"] != ""]
    keys = [*ACCURACY_KEYS, "rank"]
    table = average_over_trials(scored, keys, "seed", _score_assignments, "trials")
    # The outcomes are ordered by rank before noise, and the table by noise before rank.
    table = table.sort_values(keys, key=lambda column: pd.Series(column.factorize()[0]))
    return table.reset_index(drop=True)


def summarise_folds(outcomes: pd.DataFrame) -> pd.DataFrame:
    """Return the mean scores over cross-validation folds, by FOLD_KEYS."""
    renamed = outcomes.rename(columns={"noise": "test_noise"})
    return average_over_trials(renamed, FOLD_KEYS, "fold", _score_forced_choices, "folds")


def _score_forced_choices(rows: pd.DataFrame) -> dict[str, float]:
    """Return the accuracy of `best`, and its F1 as an unweighted mean over the true taxa."""
    truth, taxa = pd.factorize(rows["truth"])
    predicted = taxa.get_indexer(pd.Index(rows["best"]))
    f1 = f1_score(truth, predicted, labels=np.arange(len(taxa)), average="macro")
    return {"accuracy": (predicted == truth).mean(), "f1": f1}


def _score_assignments(rows: pd.DataFrame) -> dict[str, float]:
    is_named = rows["named"] != ""
    precision = is_correct(rows, "named")[is_named].mean()
    return _score_forced_choices(rows) | {"named": is_named.mean(), "precision": precision}


def summarise_thresholds(outcomes: pd.DataFrame, beta: float) -> pd.DataFrame:
    """Return the precision, rejection rate and F-beta at each threshold on `best_probability`."""
    species = outcomes[(outcomes["rank"] == "species") & outcomes["probability"].notna()]
    tables = []
    for key, rows in species.groupby(ACCURACY_KEYS, sort=False):
        curve = ThresholdCurve.from_outcomes(
            rows["probability"].to_numpy(), is_correct(rows).to_numpy(), beta
        )
        columns = dict(zip(ACCURACY_KEYS, key, strict=True)) | {"threshold": THRESHOLDS}
        is_best = curve.best_threshold == THRESHOLDS
        tables.append(pd.DataFrame(columns | asdict(curve)).assign(best=is_best))
    if not tables:
        names = [*ACCURACY_KEYS, "threshold", "precision", "rejected", "f_beta", "best"]
        return pd.DataFrame(columns=names).astype({"best": bool})
    return pd.concat(tables, ignore_index=True)


def summarise_confusions(outcomes: pd.DataFrame) -> pd.DataFrame:
    """Return, for each pair of species, the fraction of one's noiseless queries given the other.

    `share` counts forced choices, and `misnamed` those that were also assigned.
    """
    rows = outcomes[(outcomes["rank"] == "species") & (outcomes["noise"] == 0)]
    keys = ["method", "scheme", "truth"]
    weights = 1 / rows.groupby(keys)["best"].transform("size")
    rows = rows.assign(share=weights, misnamed=weights * (rows["named"] == rows["best"]))
    errors = rows[~is_correct(rows) & (rows["best"] != "")]
    table = errors.groupby([*keys, "best"], as_index=False)[["share", "misnamed"]].sum()
    table = table.sort_values(["misnamed", "share"], ascending=False, kind="stable")
    for column in ("truth", "best"):
        table[column] = [lineage.rpartition(";")[2] for lineage in table[column]]
    return table.rename(columns={"truth": "species", "best": "taken_for"})


def summarise_zero_shot(outcomes: pd.DataFrame) -> pd.DataFrame:
    """Return the mean scores for species with a training barcode, without one, and for all."""
    subsets = np.where(outcomes["known"], "seen", "unseen")
    rows = pd.concat([outcomes.assign(queries=subsets), outcomes.assign(queries="all")])
    keys = [*ZERO_SHOT_KEYS, "queries", "rank"]
    return average_over_trials(rows, keys, "seed", _score_zero_shot, "splits")


def _score_zero_shot(rows: pd.DataFrame) -> dict[str, float]:
    """Return two accuracies, and the expected calibration error (Naeini et al. 2015)."""
    correct = is_correct(rows)
    bin_errors = (rows["probability"] - correct).groupby(_find_probability_bins(rows)).sum()
    return {
        "by_occurrence": correct.mean(),
        "by_species": correct.groupby(rows["species"].to_numpy()).mean().mean(),
        "calibration_error": bin_errors.abs().sum() / len(rows),
    }


def summarise_calibration(outcomes: pd.DataFrame) -> pd.DataFrame:
    """Return the mean probability and the accuracy in each bin: a reliability diagram."""
    rows = outcomes.assign(tenth=_find_probability_bins(outcomes), right=is_correct(outcomes))
    rows = rows.sort_values("tenth", kind="stable")
    return rows.groupby([*ZERO_SHOT_KEYS, "rank", "tenth"], sort=False, as_index=False).agg(
        queries=("right", "size"),
        species=("species", "nunique"),
        probability=("probability", "mean"),
        right=("right", "mean"),
    )


def _find_probability_bins(rows: pd.DataFrame) -> np.ndarray:
    bins = np.minimum(rows["probability"] * CALIBRATION_BIN_COUNT, CALIBRATION_BIN_COUNT - 1)
    return np.asarray(bins, int)
