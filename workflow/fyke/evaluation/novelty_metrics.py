"""Summarises the outcomes of novelty trials: how often unknown species go undetected, and why.

docs/reference/evaluation-results.md defines the columns.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import linalg
from sklearn.metrics import roc_auc_score

from fyke.classifiers.neural.settings import NETWORK_DETECTORS
from fyke.evaluation.datasets import NOVELTY_SUBSTITUTION_RATES
from fyke.evaluation.outcomes import ACCEPTED_FRACTION, DETECTORS, NEIGHBOUR_DETECTORS, is_correct

CONDITION_KEYS = ["method", "group", "length", "database", "noise"]
TRIAL_KEYS = [*CONDITION_KEYS, "seed"]
DETECTOR_SCORES = ["accuracy", "missed", "auroc", "calibrated_accepted", "calibrated_missed"]


def label_conditions(outcomes: pd.DataFrame) -> pd.DataFrame:
    """Replace `noise` by its substitution rate, and `length` by text, with "whole" for 0."""
    return outcomes.assign(
        noise=np.take(NOVELTY_SUBSTITUTION_RATES, outcomes["noise"]),
        length=outcomes["length"].astype(str).replace("0", "whole"),
    )


def score_assignments(outcomes: pd.DataFrame) -> pd.DataFrame:
    """Return, for each trial, the rates of assignments under the user's settings."""
    known, correct, named = outcomes["known"], is_correct(outcomes), outcomes["named"] != ""
    rates = outcomes[TRIAL_KEYS].assign(
        accuracy=correct.astype(float).where(known),
        known_named=(named & correct).astype(float).where(known),
        known_novel=outcomes["novel"].astype(float).where(known),
        unknown_named=named.astype(float).where(~known),
    )
    return rates.groupby(TRIAL_KEYS, sort=False, as_index=False).mean()


def score_detectors(outcomes: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each detector of each trial that has detectors and known queries."""
    rows = [
        dict(zip(TRIAL_KEYS, key, strict=True)) | scores
        for key, trial in outcomes.groupby(TRIAL_KEYS, sort=False)
        if trial["distance"].notna().all() and trial["known"].any()
        for scores in _score_trial_detectors(trial)
    ]
    table = pd.DataFrame(rows, columns=[*TRIAL_KEYS, "detector", *DETECTOR_SCORES])
    return table.astype(dict.fromkeys(DETECTOR_SCORES, float))


def _score_trial_detectors(trial: pd.DataFrame) -> list[dict[str, object]]:
    known = trial["known"].to_numpy(bool)
    best_correct, nearest_correct = is_correct(trial), is_correct(trial, "nearest")
    margins = {name: trial[name].to_numpy(float) for name in DETECTORS}
    # The vote's score is the median of each voter's rank among the known queries, so that at any
    # threshold all voters accept the same fraction of those.
    ranks = [
        np.searchsorted(np.sort(margins[name][known]), margins[name]) for name in NETWORK_DETECTORS
    ]
    rows: list[dict[str, object]] = []
    for name, scores in (margins | {"vote": np.median(ranks, axis=0)}).items():
        correct = nearest_correct if name in NEIGHBOUR_DETECTORS else best_correct
        accepted = margins[name] <= 0 if name != "distance" else np.full(len(known), np.nan)
        rows.append(
            {
                "detector": name,
                "accuracy": correct[known].mean(),
                "missed": compute_miss_rate(scores, known),
                "auroc": compute_auroc(scores, known),
                "calibrated_accepted": accepted[known].mean(),
                "calibrated_missed": accepted[~known].mean(),
            }
        )
    if not trial["noise"].any():
        # A perfect classifier errs only on queries that equal another species' barcode.
        identical = margins["distance"] == 0
        error_rate = (identical & ~nearest_correct & ~best_correct)[known].mean()
        miss_rate = identical[~known].mean()
        rows.append({"detector": "perfect", "accuracy": 1 - error_rate, "missed": miss_rate})
    return rows


def compute_miss_rate(scores: NDArray[np.float64], known: NDArray[np.bool_]) -> float:
    """Return the fraction of unknown queries accepted where ACCEPTED_FRACTION of the known are.

    Parameters
    ----------
    scores
        Novelty scores, of shape (query_count,). A query is accepted at or below the threshold.
    known
        Of the same shape: whether the query's species is in the training set.
    """
    threshold = np.quantile(scores[known], ACCEPTED_FRACTION, method="inverted_cdf")
    return float((scores[~known] <= threshold).mean())


def compute_auroc(scores: NDArray[np.float64], known: NDArray[np.bool_]) -> float:
    """Return the area under the ROC curve for detecting unknown queries by a high score."""
    # scikit-learn rejects infinite scores, which exact matches have. Ranks give the same area.
    return float(roc_auc_score(~known, np.unique(scores, return_inverse=True)[1]))


def average_scores(scores: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Return the number of trials that share `keys`, and their mean scores."""
    groups = scores.drop(columns="seed").groupby(keys, sort=False)
    table = groups.mean(numeric_only=True)
    table.insert(0, "trials", groups.size())
    return table.reset_index()


def fit_condition_effects(scores: pd.DataFrame, responses: list[str]) -> pd.DataFrame:
    """Fit each response by ordinary least squares on the conditions of the trials.

    Each factor is dummy-coded against its first level. `group` is fitted but not reported.

    Returns
    -------
    DataFrame
        A row for each `condition`, with a coefficient for each response and, with the suffix
        `_error`, its standard error: sqrt(residual variance * diag((X'X)^-1)).
    """
    factors = scores[["group", "method", "detector", "length", "database", "noise"]].astype(str)
    levels = {name: pd.CategoricalDtype(factors[name].unique()) for name in factors}
    dummies = pd.get_dummies(factors.astype(levels), prefix_sep=" ", drop_first=True, dtype=float)
    design = dummies.assign(intercept=1.0).to_numpy()
    pseudoinverse = linalg.pinv(design)
    unscaled_variances = (pseudoinverse**2).sum(axis=1)
    degrees_of_freedom = max(design.shape[0] - design.shape[1], 1)
    table = pd.DataFrame({"condition": dummies.columns.astype(str)})
    for name in responses:
        response = scores[name].to_numpy(float)
        coefficients = pseudoinverse @ response
        residual_variance = ((response - design @ coefficients) ** 2).sum() / degrees_of_freedom
        table[name] = coefficients[:-1]
        table[f"{name}_error"] = np.sqrt(residual_variance * unscaled_variances)[:-1]
    return table[~table["condition"].str.startswith("group ")]
