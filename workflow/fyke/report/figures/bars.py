"""Horizontal bars: stacked, and for the overlap of sets."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from fyke.report.figures.axes import Axis, Scale
from fyke.report.figures.svg import (
    COLOURS,
    DARK_GREY,
    LIGHT_GREY,
    TEXT_COLOUR,
    WIDTH,
    Drawing,
    LegendEntry,
    estimate_text_width,
    shorten_text,
)

ROW_HEIGHT, BAR_HEIGHT = 22, 16


def _add_bar(
    drawing: Drawing, x: float, y: float, width: float, fill: str, tooltip: str = ""
) -> None:
    top = y - BAR_HEIGHT / 2
    drawing.add("rect", "", tooltip, fill=fill, x=x, y=top, width=width, height=BAR_HEIGHT)


def draw_stacked_bars(
    labels: Sequence[str], legend_entries: Sequence[LegendEntry], values: ArrayLike, axis: Axis
) -> str:
    """Return the SVG of one bar per label. `values` has shape (label_count, entry_count)."""
    table = np.asarray(values, float)
    short_labels = [shorten_text(label, 36) for label in labels]
    left = estimate_text_width(short_labels) + 16
    drawing = Drawing()
    top = drawing.add_legend(legend_entries, left, WIDTH) + 4
    bottom = top + ROW_HEIGHT * len(labels)
    high = axis.limits[1] if axis.limits else axis.compute_limits(table.sum(axis=1))[1]
    x = Scale(axis, 0, high, left, WIDTH - 24)
    for position, text in x.compute_ticks():
        drawing.add_line(position, top, position, bottom)
        drawing.add_text(position, bottom + 10, text, "middle", fill=DARK_GREY, font_size="11")
    drawing.add_text((x.start + x.end) / 2, bottom + 29, axis.label, "middle")
    for row, (label, parts) in enumerate(zip(short_labels, table, strict=True)):
        y = top + ROW_HEIGHT * (row + 0.5)
        drawing.add_text(left - 8, y, label, "end")
        starts = x(parts.cumsum() - parts)
        for entry, start, part in zip(legend_entries, starts, parts, strict=True):
            if part > 0:
                tooltip = f"{label}, {entry.label}: {part:,.4g}"
                _add_bar(drawing, start, y, part * x.unit, entry.colour, tooltip)
    return drawing.render(WIDTH, bottom + 42)


def draw_overlap_bars(sources: Sequence[str], counts: Sequence[tuple[tuple[str, ...], int]]) -> str:
    """Return the SVG of an UpSet plot: one bar per combination of `sources`, marked by dots."""
    drawing = Drawing()
    step = estimate_text_width(sources) + 14
    step = min(step, WIDTH * 0.7 / len(sources))
    left = step * len(sources) + 16
    for column, source in enumerate(sources):
        drawing.add_text(step * (column + 0.5), 12, source, "middle", font_weight="bold")
    max_count = max(count for _, count in counts)
    for row, (members, count) in enumerate(counts):
        y = 26 + ROW_HEIGHT * (row + 0.5)
        positions = [step * (sources.index(member) + 0.5) for member in members]
        for column in range(len(sources)):
            drawing.add("circle", cx=step * (column + 0.5), cy=y, r=6, fill=LIGHT_GREY)
        drawing.add_line(min(positions), y, max(positions), y, TEXT_COLOUR)
        for position in positions:
            drawing.add("circle", cx=position, cy=y, r=6, fill=TEXT_COLOUR)
        length = count / max_count * (WIDTH - left - 60)
        _add_bar(drawing, left, y, length, COLOURS[0])
        drawing.add_text(left + length + 6, y, f"{count:,}")
    return drawing.render(WIDTH, 32 + ROW_HEIGHT * len(counts))
