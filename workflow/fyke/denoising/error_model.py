"""The rates of sequencing and PCR errors, fitted to the reads of one batch.

An ASV with N error-free reads is expected to give `N * r1 * r2 * ...` reads of a sequence that
differs from it by edits of the rates r1, r2 and so on. The rate of an edit depends on its type and,
for a substitution, on whether the call is reliable or uncertain. Errors at reliable calls are
mostly those of PCR. Sites differ, so a count is Poisson about a log-normal mean.
"""

import math
from collections.abc import Iterator
from itertools import groupby, product
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from rapidfuzz.distance import Levenshtein

from fyke.core.arrays import Floats, Indices
from fyke.core.arrow import convert_to_arrow, convert_to_numpy, make_binary_array
from fyke.core.compiled import kernel
from fyke.core.machine_words import Bytes
from fyke.denoising.alignment import DELETION, SUBSTITUTION
from fyke.denoising.sequence_table import SequenceTable, count_uncertain_calls
from fyke.reads.packed import pack_sequences, unpack_sequences
from fyke.sequence.alphabet import compute_sequence_id

MAX_RUN_LENGTH = 8
FIRST_DELETION, FIRST_INSERTION = 16, 16 + MAX_RUN_LENGTH
TERMINAL_INDEL = FIRST_INSERTION + MAX_RUN_LENGTH  # as where an error in a primer shifts its end
ERROR_NAMES = [
    *(f"{true}>{called}" for true, called in product("ACGT", repeat=2)),
    *(f"deletion in {length + 1}-base homopolymer" for length in range(MAX_RUN_LENGTH)),
    *(f"insertion in {length}-base homopolymer" for length in range(MAX_RUN_LENGTH)),
    "terminal indel",
]
RELIABLE, UNCERTAIN = range(2)

# Each prior has the weight of one observed error, so that only a very small batch depends on it.
# The substitution rates are those of Taq over 30 cycles (Shagin et al. 2017) and of a Q12 call,
# for each of the three other bases. Each base of a homopolymer doubles the rate of indels.
_RUN_PRIOR = 1e-5 * 2.0 ** np.arange(MAX_RUN_LENGTH)
PRIOR_RATES = np.array(
    [[*[substitution] * 16, *_RUN_PRIOR, *_RUN_PRIOR, 1e-3] for substitution in (3e-4, 2e-2)]
)
# Long homopolymers are few, so a real length variant of one could be learnt as its error rate.
MAX_RUN_GROWTH = 4.0  # of the rate of indels, for each further base
SPREADS = np.array([0.3, 0.4, 0.5, 0.65, 0.8, 1, 1.25, 1.5, 1.8, 2.2])  # of a log rate
PRIOR_SPREAD = 1.0
OUTLIER_FRACTION = 1e-3  # of the single-edit variants of an ASV, those that are really present
TRAINING_ASV_COUNT = 16


type ErrorRate = tuple[str, str, str, float, float]  # a row of `ERROR_RATES`, without its batch


class ErrorModel(NamedTuple):
    """The fitted rates.

    Attributes
    ----------
    log_rates
        The log of the mean rate, by call class and error type.
    spread
        The standard deviation of a log rate between sites.
    uncertain_rate
        The mean rate of one given substitution at an uncertain call.
    """

    log_rates: Floats
    spread: float
    uncertain_rate: float


@kernel
def classify_edit(
    kind: int, query: Bytes, query_position: int, target: Bytes, position: int, length: int
) -> int:
    """Return the index in `ERROR_NAMES` of an edit at `position` of a target of `length` bases."""
    if kind == SUBSTITUTION:
        return int(4 * target[position] + query[query_position])
    is_deletion = kind == DELETION
    base, start = target[position] if is_deletion else query[query_position], position
    while start and target[start - 1] == base:
        start -= 1
    if start == 0 or position + is_deletion == length:
        return TERMINAL_INDEL
    run = min(position - start, MAX_RUN_LENGTH - 1)
    return (FIRST_DELETION if is_deletion else FIRST_INSERTION) + run


@kernel
def compute_log_probability(count: float, log_mean: float, variance: float) -> float:
    """Return the log probability of `count` in a Poisson-lognormal distribution.

    The mean of the distribution is `exp(log_mean)`, and `variance` is that of the log rate. The
    integral over the rate is Laplace's approximation.
    """
    centre = log_mean - variance / 2
    log_rate = min(max(centre, math.log(count + 1)), centre + count * variance)
    for _ in range(20):  # Newton's method, which approaches the mode from above
        rate = math.exp(log_rate)
        step = (count - rate - (log_rate - centre) / variance) / (rate + 1 / variance)
        log_rate += step
        if step > -1e-3:
            break
    rate = math.exp(log_rate)
    poisson = count * log_rate - rate - math.lgamma(count + 1)
    return poisson - (log_rate - centre) ** 2 / (2 * variance) - math.log1p(rate * variance) / 2


def fit_error_model(
    table: SequenceTable, packed: pa.Array, ranking: Indices
) -> tuple[ErrorModel, list[ErrorRate]]:
    """Fit the model to the single-edit variants of the most abundant sequences.

    Parameters
    ----------
    packed
        The distinct sequences of `table`.
    ranking
        Their order by descending abundance.

    Returns
    -------
    model
    comparison
        The error, the call class, the ASV's id, the observed rate and the fitted rate, for
        each type of error that each of those ASVs could have.
    """
    parents = _select_training_sequences(packed, ranking)
    sites = [(parent, *variant) for parent, bases in parents.items() for variant in _mutate(bases)]
    texts = [site[3] for site in sites]
    parent_indices, errors, positions = np.array([site[:3] for site in sites], np.int64).T.copy()
    matches = pc.index_in(packed, make_binary_array(*pack_sequences(texts)))
    variants = np.full(len(sites), -1)
    variants[convert_to_numpy(matches.drop_null())] = convert_to_numpy(
        pc.indices_nonzero(matches.is_valid())
    )
    counts, calls = np.zeros((2, 2, len(sites)))  # by call class and site
    _count_errors(table, parent_indices, variants, errors, positions, counts, calls)

    weights, spread = np.ones(len(sites)), PRIOR_SPREAD
    # The first weights leave out what cannot be an error, and later ones what the model rejects.
    weights[counts.sum(axis=0) > calls.sum(axis=0) / 8] = 0
    for _ in range(3):
        sums = [
            np.array([np.bincount(errors, weights * row, len(ERROR_NAMES)) for row in values])
            for values in (counts, calls)
        ]
        rates = (sums[0] + 1) / (sums[1] + 1 / PRIOR_RATES)
        growth = MAX_RUN_GROWTH ** np.arange(MAX_RUN_LENGTH)
        for first in (FIRST_DELETION, FIRST_INSERTION):
            run_rates = rates[RELIABLE, first : first + MAX_RUN_LENGTH]
            run_rates[:] = np.minimum.accumulate(run_rates / growth) * growth
        rates[UNCERTAIN] = rates.max(axis=0)
        means = (calls * rates[:, errors]).sum(axis=0)
        spread, weights = _fit_spread(counts.sum(axis=0), means, calls.sum(axis=0))

    comparison = []
    for (parent, bases), call_class in product(parents.items(), (RELIABLE, UNCERTAIN)):
        is_own = parent_indices == parent
        observed, possible = (
            np.bincount(errors[is_own], (weights * values[call_class])[is_own])
            for values in (counts, calls)
        )
        for error in np.flatnonzero(possible >= 1):
            quality = ("reliable", "uncertain")[call_class] if error < FIRST_DELETION else ""
            rate_pair = observed[error] / possible[error], rates[call_class, error]
            comparison.append((ERROR_NAMES[error], quality, compute_sequence_id(bases), *rate_pair))
    uncertain_rate = rates[UNCERTAIN, :FIRST_DELETION].reshape(4, 4)[~np.eye(4, dtype=bool)].mean()
    return ErrorModel(np.log(rates), spread, uncertain_rate), comparison


def _select_training_sequences(packed: pa.Array, ranking: Indices) -> dict[int, str]:
    """Return the most abundant sequences that share no single-edit variant with another of them."""
    candidates = ranking[: 20 * TRAINING_ASV_COUNT]
    texts = unpack_sequences(packed.take(convert_to_arrow(candidates)).to_pylist())
    selected: dict[int, str] = {}
    for index, bases in zip(candidates.tolist(), texts, strict=True):
        distances = (
            Levenshtein.distance(bases, other, score_cutoff=2) for other in selected.values()
        )
        if len(selected) < TRAINING_ASV_COUNT and all(distance > 2 for distance in distances):
            selected[index] = bases
    return selected


def _mutate(bases: str) -> Iterator[tuple[int, int, str]]:
    """Yield the error type, position and sequence of each distinct single-edit variant."""
    start = 0
    for base, run in groupby(bases):
        end = start + len(list(run))
        if base == "N" or "N" in bases[end:]:  # an indel before the spacer of joined mates moves it
            start = end
            continue
        is_terminal = start == 0 or end == len(bases)
        for first, extra, text in (
            (FIRST_DELETION, -1, bases[:start] + bases[start + 1 :]),
            (FIRST_INSERTION, 0, bases[:start] + base + bases[start:]),
        ):
            run_type = first + min(end - start + extra, MAX_RUN_LENGTH - 1)
            yield TERMINAL_INDEL if is_terminal else run_type, start, text
        for position, other in product(range(start, end), "ACGT".replace(base, "")):
            error = 4 * "ACGT".index(base) + "ACGT".index(other)
            yield error, position, bases[:position] + other + bases[position + 1 :]
            if position == 0 or bases[position - 1] != other:
                error = FIRST_INSERTION if position else TERMINAL_INDEL
                yield error, position, bases[:position] + other + bases[position:]
        start = end


@kernel
def _count_errors(
    table: SequenceTable,
    parents: Indices,
    variants: Indices,
    errors: Indices,
    positions: Indices,
    counts: Floats,
    calls: Floats,
) -> None:
    """For each site and call class, count the reads of the variant, and of either sequence."""
    for site in range(len(parents)):
        for sequence in (parents[site], variants[site]):
            if sequence < 0:
                continue
            uncertain_count = 0
            if errors[site] < FIRST_DELETION:
                uncertain_count = count_uncertain_calls(table, sequence, positions[site])
            reliable_count = table.totals[sequence] - uncertain_count
            calls[RELIABLE, site] += reliable_count
            calls[UNCERTAIN, site] += uncertain_count
            if sequence == variants[site]:
                counts[RELIABLE, site], counts[UNCERTAIN, site] = reliable_count, uncertain_count


def _fit_spread(counts: Floats, means: Floats, calls: Floats) -> tuple[float, Floats]:
    """Return the most probable of `SPREADS`, and each site's probability of being an error."""
    # Most sites have the same few values.
    pairs, inverse = np.unique(counts + 1j * np.log(means).round(2), return_inverse=True)
    log_errors = np.empty((len(SPREADS), len(pairs)))
    _tabulate_probabilities(pairs.real.copy(), pairs.imag.copy(), SPREADS**2, log_errors)
    log_errors = log_errors[:, inverse]
    # A real variant has a log-uniform abundance.
    outliers = OUTLIER_FRACTION / ((counts + 0.5) * np.log(calls + 2))
    log_mixtures = np.logaddexp(log_errors, np.log(outliers))
    best = np.argmax(log_mixtures.sum(axis=1) - 2 * np.log(SPREADS / PRIOR_SPREAD) ** 2)
    return float(SPREADS[best]), np.exp(log_errors[best] - log_mixtures[best])


@kernel
def _tabulate_probabilities(
    counts: Floats, log_means: Floats, variances: Floats, output: Floats
) -> None:
    for row in range(len(variances)):
        for site in range(len(counts)):
            output[row, site] = compute_log_probability(
                counts[site], log_means[site], variances[row]
            )
