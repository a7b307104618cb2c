"""The precision and the F-beta score of species assignments, by probability threshold."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fyke.core.arrays import Floats

THRESHOLDS = np.arange(100) / 100


@dataclass(frozen=True)
class ThresholdCurve:
    """Scores for each of `THRESHOLDS`, at or above which a probability gives an assignment.

    Attributes
    ----------
    precision
        The fraction of assigned queries that are correct, or NaN if none is assigned.
    rejected
        The fraction of all queries that are not assigned.
    f_beta
        The F-beta score (van Rijsbergen 1979), with recall as the fraction of all queries that are
        assigned and correct.
    """

    precision: Floats
    rejected: Floats
    f_beta: Floats

    @classmethod
    def from_outcomes(
        cls, probabilities: Floats, is_correct: NDArray[np.bool_], beta: float
    ) -> Self:
        """Score the best species of each query. A probability of NaN passes no threshold."""
        # Imported here because it is slow to import, and training needs it only for `fitted`.
        from sklearn.metrics import confusion_matrix_at_thresholds

        _, false_positives, _, true_positives, scores = confusion_matrix_at_thresholds(
            is_correct, np.nan_to_num(probabilities, nan=-1), pos_label=True
        )
        # The counts are cumulative over the distinct scores, which are in descending order.
        passing_score_counts = np.searchsorted(-scores, -THRESHOLDS, side="right")
        correct_counts = np.append(0, true_positives)[passing_score_counts]
        assigned_counts = np.append(0, true_positives + false_positives)[passing_score_counts]
        return cls(
            np.where(assigned_counts > 0, correct_counts / assigned_counts.clip(min=1), np.nan),
            1 - assigned_counts / len(is_correct),
            (1 + beta**2) * correct_counts / (beta**2 * len(is_correct) + assigned_counts),
        )

    @property
    def best_threshold(self) -> float:
        """The highest threshold with the maximum F-beta score."""
        return float(THRESHOLDS[self.f_beta == self.f_beta.max()][-1])
