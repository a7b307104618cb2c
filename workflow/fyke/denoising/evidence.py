"""The odds that a sequence is real, and not an error of a more abundant parent."""

import math

from fyke.core.arrays import Floats
from fyke.core.compiled import kernel
from fyke.denoising.error_model import (
    ErrorModel,
    compute_log_probability,
)
from fyke.denoising.neighbours import (
    EDIT_COUNT,
    LOG_RATE,
    MAX_RELIABLE_ERROR_FRACTION,
    RELIABLE_EDIT_COUNT,
    RELIABLE_FRACTION,
)
from fyke.denoising.sequence_table import (
    SequenceTable,
    get_reads,
)

# The prior number of real sequences at each edit distance from an ASV.
PRIOR_NEIGHBOUR_COUNT = 0.5
# The prior probability that a reference barcode, or an ASV of the batch, is present in a PCR.
PRIOR_PRESENCE = 0.1
# A site's rate of errors at reliable calls is below that of Q20, or this multiple of the mean rate.
MAX_SITE_RATE, MAX_SITE_FACTOR = 0.01, 10
# A satellite always accompanies a similar sequence, at a small ratio of its reads: it is an early
# PCR error, a chimera or a minor gene copy. At d edits, the ratio is below 2 ** -(2 * d + 1)
# (Edgar 2016), and below this.
MAX_SATELLITE_RATIO = 1 / 64
SATELLITE_LOG_ODDS = 1.0  # against another organism, below that ratio


@kernel
def compute_sequence_odds(
    table: SequenceTable,
    sequence: int,
    length: int,
    is_barcode: bool,
    parent: int,
    neighbour: Floats,
    model: ErrorModel,
) -> float:
    """Return the highest log odds that `sequence` is real: from the batch, or from one PCR."""
    edit_count = neighbour[EDIT_COUNT]
    # Two single reads cannot be told apart, whatever the rates. Together they may form an ASV.
    is_near = neighbour[RELIABLE_EDIT_COUNT] <= 2 * MAX_RELIABLE_ERROR_FRACTION * length
    if table.totals[parent] == 1 and is_near and not is_barcode:
        return -math.inf

    if is_barcode:
        log_prior, ratio = math.log(PRIOR_PRESENCE), 0.0
    else:
        log_sequence_count = edit_count * math.log(3 * length) - math.lgamma(edit_count + 1)
        log_prior = math.log(PRIOR_NEIGHBOUR_COUNT) - log_sequence_count
        ratio = min(MAX_SATELLITE_RATIO, 2 ** -(2 * neighbour[RELIABLE_EDIT_COUNT] + 1))
    reads, parent_reads = table.totals[sequence], table.totals[parent]
    log_odds = compute_log_odds(reads, parent_reads, neighbour, model, log_prior, ratio)
    for row in table.rows[table.row_offsets[sequence] : table.row_offsets[sequence + 1]]:
        if table.reads[row] > 1:
            reads, parent_reads = table.reads[row], get_reads(table, parent, table.pcrs[row])
            pcr_odds = compute_log_odds(reads, parent_reads, neighbour, model, log_prior, ratio)
            log_odds = max(log_odds, pcr_odds - math.log(table.pcr_count))
    return log_odds


@kernel
def compute_log_odds(
    reads: int,
    parent_reads: int,
    neighbour: Floats,
    model: ErrorModel,
    log_prior: float,
    satellite_ratio: float,
) -> float:
    """Return the log odds that `reads` are a real sequence, and not errors or a satellite.

    A real sequence has a log-uniform abundance, and the log prior probability `log_prior`.
    `neighbour` is the row of `Search.neighbours` for the parent.
    """
    count, depth = max(reads * neighbour[RELIABLE_FRACTION], 1), parent_reads + 1
    log_mean = math.log(depth) + neighbour[LOG_RATE]
    if math.log(count) < log_mean:
        return -math.inf
    variance = model.spread**2 * max(neighbour[EDIT_COUNT], 1)
    log_error = log_mean
    if reads > 1:
        # The log-normal's tail is cut off where no site of reliable calls could be so bad.
        max_mean = max(MAX_SITE_RATE * depth, MAX_SITE_FACTOR * math.exp(log_mean), 1)
        if neighbour[RELIABLE_EDIT_COUNT] == 0:
            max_mean = count
        log_error = compute_log_probability(min(count, max_mean), log_mean, variance)
        log_error -= _compute_excess(count, max_mean) + math.log(max(count / max_mean, 1))
    log_odds: float = log_prior - math.log(count * math.log(depth + reads + 1)) - log_error
    if satellite_ratio:
        excess = _compute_excess(count, satellite_ratio * depth)
        log_odds = min(log_odds, excess - SATELLITE_LOG_ODDS)
    return log_odds


@kernel
def _compute_excess(count: float, max_mean: float) -> float:
    """Return the Poisson log likelihood ratio of any mean against those up to `max_mean`."""
    mean = min(max_mean, count)
    return count * math.log(count / mean) - count + mean
