"""Axes, and the linear scales that map data values to pixel positions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from fyke.core.arrays import Floats

SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


@dataclass(frozen=True)
class Axis:
    """With `categories`, the values are 0, 1, 2 and so on. `limits` follow the data unless set."""

    label: str = ""
    limits: tuple[float, float] | None = None
    categories: Sequence[str] = ()
    counts: bool = False  # whole numbers, from zero
    exponents: bool = False  # the values are decimal logarithms, and ticks are powers of ten

    def compute_limits(self, values: Floats) -> tuple[float, float]:
        if self.categories:
            return -0.5, len(self.categories) - 0.5
        finite = values[np.isfinite(values)]
        low, high = self.limits or ((finite.min(), finite.max()) if len(finite) else (0, 1))
        if self.counts:
            return 0, max(high, 1) * 1.04
        margin = 0.05 * (high - low) if high - low > 1e-6 else 0.05
        return low - margin, high + margin


@dataclass(frozen=True)
class Scale:
    axis: Axis
    low: float
    high: float
    start: float  # the position of `low`
    end: float

    def __call__(self, values: ArrayLike) -> Floats:
        return np.asarray(self.start + (np.asarray(values, float) - self.low) * self.unit)

    @property
    def unit(self) -> float:
        return (self.end - self.start) / (self.high - self.low)

    def compute_ticks(self) -> list[tuple[float, str]]:
        if self.axis.categories:
            return [(float(self(index)), name) for index, name in enumerate(self.axis.categories)]
        target_step = (self.high - self.low) / max(4, abs(self.end - self.start) / 70)
        power = 10.0 ** math.floor(math.log10(target_step))
        step = next(
            factor * power for factor in (1, 2, 5, 10) if factor * power >= 0.8 * target_step
        )
        step = max(step, 1) if self.axis.counts or self.axis.exponents else step
        steps = range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        ticks = [(float(self(number * step)), f"{number * step:,.10g}") for number in steps]
        if self.axis.exponents:
            return [(position, f"10{text.translate(SUPERSCRIPTS)}") for position, text in ticks]
        return ticks
