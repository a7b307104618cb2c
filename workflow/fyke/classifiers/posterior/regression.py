"""Conditional logistic regression (McFadden 1974), with a Gaussian prior on the weights.

Alternative j of a query has the score s_j = w . x_j, and the probability
exp(s_j) / (1 + sum_k exp(s_k)). The 1 is the null alternative.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fyke.core.arrays import Floats, Indices, find_run_starts

MAX_ITERATIONS = 30
CONVERGENCE_TOLERANCE = 0.5  # the predicted gain in log-likelihood below which a step is the last


class Alternatives(NamedTuple):
    """Alternatives that share one row of the weight matrix, sorted by query."""

    weight_row: int
    query_indices: Indices
    features: Floats  # of shape (feature_count, alternative_count)


class TrainingSet(NamedTuple):
    """Queries with known answers."""

    groups: list[Alternatives]
    is_correct: list[NDArray[np.bool_]]  # by group; at most one alternative of a query is correct
    sample_weights: Floats  # of shape (query_count,)


def compute_probabilities(
    groups: list[Alternatives], weights: Floats, query_count: int
) -> list[Floats]:
    """Return the probabilities of each group's alternatives. The rest is the null alternative's."""
    return _compute_softmax(groups, weights, query_count)[0]


def fit_weights(training_sets: list[TrainingSet], prior: Floats, l2_penalty: float) -> Floats:
    """Find the maximum a posteriori weights by Newton's method with step halving.

    `scipy.optimize` is not used: its import alone takes longer than this fit, and every default
    run waits for it.

    Parameters
    ----------
    training_sets
        Their weighted log-likelihoods are summed.
    prior
        The prior mean and starting point, of shape (weight_row_count, feature_count).
    l2_penalty
        The precision of the prior: the loss includes `l2_penalty * |weights - prior|^2 / 2`.

    Returns
    -------
    numpy.ndarray
        Weights of the shape of `prior`.
    """
    weights, step, best_loss = prior, np.zeros_like(prior), np.inf
    for _ in range(MAX_ITERATIONS):
        trial = weights - step
        derivatives = [_compute_derivatives(training_set, trial) for training_set in training_sets]
        loss, gradient, hessian = (np.sum(terms, 0) for terms in zip(*derivatives, strict=True))
        loss += l2_penalty * np.square(trial - prior).sum() / 2
        if loss > best_loss:
            step /= 2
            continue
        weights, best_loss = trial, float(loss)
        gradient = (gradient + l2_penalty * (trial - prior)).ravel()
        hessian = hessian + l2_penalty * np.eye(prior.size)
        step = np.linalg.solve(hessian, gradient).reshape(prior.shape).astype(float)
        if gradient @ step.ravel() / 2 < CONVERGENCE_TOLERANCE:
            return weights - step
    return weights


def _compute_softmax(
    groups: list[Alternatives], weights: Floats, query_count: int
) -> tuple[list[Floats], list[Floats], Floats]:
    """Return each group's probabilities and scores, and each query's log normaliser."""
    # Not a matrix product, whose rounding would depend on a query's position in its batch.
    scores = [
        sum(map(np.multiply, group.features, weights[group.weight_row], strict=True), np.zeros(1))
        for group in groups
    ]
    queries = np.concatenate([group.query_indices for group in groups])
    all_scores, max_scores = np.concatenate(scores), np.zeros(query_count)
    np.maximum.at(max_scores, queries, all_scores)
    exponentials = np.exp(all_scores - max_scores[queries])
    totals = np.exp(-max_scores) + np.bincount(queries, exponentials, query_count)
    log_normalisers = max_scores + np.log(totals)
    probabilities = [
        np.exp(group_scores - log_normalisers[group.query_indices])
        for group, group_scores in zip(groups, scores, strict=True)
    ]
    return probabilities, scores, log_normalisers


def _compute_derivatives(
    training_set: TrainingSet, weights: Floats
) -> tuple[float, Floats, Floats]:
    """Return the negative log-likelihood, its gradient, and its Hessian over flattened weights.

    A query's Hessian is the covariance of its features under its probabilities: E[xx'] - E[x]E[x]'.
    """
    groups, is_correct, sample_weights = training_set
    probabilities, scores, log_normalisers = _compute_softmax(groups, weights, len(sample_weights))
    loss, gradient = float(sample_weights @ log_normalisers), np.zeros_like(weights)
    means = np.zeros((*weights.shape, len(sample_weights)))
    second_moments = np.zeros((*weights.shape, *weights.shape))
    for (row, queries, features), correct, probability, score in zip(
        groups, is_correct, probabilities, scores, strict=True
    ):
        query_weights, weighted_features = sample_weights[queries], features * probability
        loss -= float(query_weights[correct] @ score[correct])
        gradient[row] += features @ (query_weights * (probability - correct))
        second_moments[row, :, row] += (weighted_features * query_weights) @ features.T
        starts = find_run_starts(queries)
        means[row][:, queries[starts]] += np.add.reduceat(weighted_features, starts, axis=1)
    means = means.reshape(weights.size, -1)
    hessian = second_moments.reshape(weights.size, -1) - (means * sample_weights) @ means.T
    return loss, gradient, hessian
