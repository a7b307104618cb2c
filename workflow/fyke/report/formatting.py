"""Formats numbers, lists and column names for the sentences and tables of a page."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, SupportsFloat

if TYPE_CHECKING:  # the console's summary imports this module, and must not wait for NumPy
    import numpy as np
    from numpy.typing import ArrayLike, NDArray

IRREGULAR_PLURALS = {"species": "species", "taxon": "taxa", "library": "libraries"}
HEADINGS = {
    "auroc": "AUROC",
    "f_beta": "F-beta",
    "kappa": "Cohen's kappa",
    "kendall_tau": "Kendall's tau-b",
    "mantel_p": "p",
    "method_a": "Method",
    "method_b": "Against",
    "min_reads": "Minimum reads",
    "p_value": "p",
    "procrustes_m2": "Procrustes m²",
}


def format_heading(column: str) -> str:
    """Return the heading of a column, such as `Known named` for `known_named`."""
    return HEADINGS.get(column, column.replace("_", " ").capitalize())


def format_count(count: int, noun: str) -> str:
    """Return a count with its noun in the right number: `1 taxon`, `1,200 higher taxa`."""
    *adjectives, last = noun.split()
    last = last if count == 1 else IRREGULAR_PLURALS.get(last, f"{last}s")
    return " ".join([f"{count:,}", *adjectives, last])


def format_list(items: Sequence[str], max_items: int = 6, last_separator: str = " and ") -> str:
    """Return `a, b and c`, or `a, b and 9 more` if there are more than `max_items` items."""
    if len(items) > max_items:
        return f"{', '.join(items[: max_items - 1])} and {len(items) - max_items + 1:,} more"
    return last_separator.join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def format_percent(part: SupportsFloat, whole: SupportsFloat) -> str:
    """Return `part / whole` as a percentage that is never rounded to `0%` or `100%`."""
    fraction = float(part) / float(whole) if whole else 0
    if 0 < fraction < 0.001:
        return "under 0.1%"
    if 0.999 < fraction < 1:
        return "over 99.9%"
    return f"{fraction:.1%}" if 0 < fraction < 0.0995 or 0.99 < fraction < 1 else f"{fraction:.0%}"


def floor_fractions(fractions: ArrayLike) -> NDArray[np.float64]:
    """Round down to 0.001, so that a value below a threshold is never shown as reaching it."""
    import numpy as np

    return np.asarray(np.floor(np.asarray(fractions, float) * 1000 + 1e-6) / 1000)
