"""Plots GradCAM and Grad-Energy along the sequence, with the variation among related barcodes."""

import numpy as np
import pandas as pd

from fyke.classifiers.explanations import Attribution
from fyke.core.arrays import Floats, Indices
from fyke.report.blocks import Block, Collapsible, Figure, Section, Text
from fyke.report.figures.axes import Axis
from fyke.report.figures.plots import Line, Plot, plot_grid
from fyke.report.figures.svg import GREY, LegendEntry, get_colour
from fyke.report.formatting import format_count

SCORE_WINDOW, VARIATION_WINDOW = 8, 16
MAX_QUERY_FIGURES = 50
# Both follow the order of the fields of Attribution.
WINDOW_SIZES = (SCORE_WINDOW, SCORE_WINDOW, VARIATION_WINDOW)
LEGEND = [
    LegendEntry("GradCAM", get_colour(0)),
    LegendEntry("Grad-Energy", get_colour(1)),
    LegendEntry("Genetic variation", GREY),
]
INTRODUCTION = (
    "GradCAM marks the bases that support the best species, and Grad-Energy those that support a "
    f"novel species, in windows of {SCORE_WINDOW} bases. Genetic variation is how much related "
    f"species of the reference differ, in windows of {VARIATION_WINDOW}. Each line is scaled to "
    "its maximum. Positions count along the query, on the strand that the network read."
)


def build_attribution_sections(
    attribution: Attribution, assignments: pd.DataFrame
) -> list[Section]:
    """Plot the means of the known and of the novel queries, and then each query."""
    is_novel = assignments["novel"].to_numpy(bool)
    mean_blocks: list[Block] = [Text(INTRODUCTION)]
    for kind, novel in (("known", False), ("novel", True)):
        if len(rows := np.flatnonzero(is_novel == novel)):
            caption = f"The mean of {format_count(len(rows), f'{kind} sequence')}."
            mean_blocks.append(_draw_attribution(kind, attribution, rows, novel, caption))
    query_blocks: list[Block] = []
    for row, (name, taxon) in enumerate(
        assignments[["id", "taxon"]].to_numpy()[:MAX_QUERY_FIGURES]
    ):
        figure = _draw_attribution(f"query-{row}", attribution, np.array([row]), is_novel[row], "")
        title = f"{name}: {taxon}, novel" if is_novel[row] else f"{name}: {taxon}"
        query_blocks.append(Collapsible(title, [figure]))
    if len(assignments) > MAX_QUERY_FIGURES:
        query_blocks.append(Text(f"Only the first {MAX_QUERY_FIGURES} are drawn."))
    return [Section("Along the sequence", mean_blocks), Section("Each query", query_blocks)]


def _draw_attribution(
    name: str, attribution: Attribution, rows: Indices, is_novel: bool, caption: str
) -> Figure:
    """Plot the means over `rows`, and add the correlation of score and variation to `caption`."""
    means = [pd.DataFrame(scores[rows]).mean() for scores in attribution]
    length = int(means[0].notna().sum())
    grad_cam, grad_energy, variation = means = [mean[:length] for mean in means]
    lines = []
    for entry, mean, window_size in zip(LEGEND, means, WINDOW_SIZES, strict=True):
        heights = _average_windows(mean, window_size)
        edges = (np.arange(len(heights) + 1) * window_size).clip(max=length)
        scaled_heights = heights / np.fmax.reduce(heights, initial=1e-12)
        # A step function has a point at both edges of each window.
        lines.append(Line(edges.repeat(2)[1:-1], scaled_heights.repeat(2), entry.colour))
    score_name, scores = ("Grad-Energy", grad_energy) if is_novel else ("GradCAM", grad_cam)
    pairs = pd.DataFrame([_average_windows(mean, VARIATION_WINDOW) for mean in (scores, variation)])
    correlation = pairs.T.corr(min_periods=3).to_numpy()[0, 1]
    if not np.isnan(correlation):
        caption += f" Pearson's r of {score_name} and variation is {correlation:.2f}."
    plot = Plot(lines[::-1], Axis("Position", counts=True), Axis("Fraction of the maximum", (0, 1)))
    return Figure(name, plot_grid([plot], LEGEND, height=260), caption.strip())


def _average_windows(values: pd.Series[float], window_size: int) -> Floats:
    return np.asarray(values.groupby(np.arange(len(values)) // window_size).mean(), np.float64)
