"""A heat map of relative read abundance."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from fyke.core.arrays import Indices
from fyke.report.blocks import ScientificName
from fyke.report.figures.svg import (
    GREY,
    MEAN_CHARACTER_WIDTH,
    WIDTH,
    Drawing,
    LegendEntry,
    estimate_text_width,
    shorten_text,
)

EMPTY_COLOUR = "#f5f7f8"
SHADES = ("#cfe3f2", "#96c4e0", "#4e9bcb", "#1c66a8", "#0a2f5e")
SHADE_BOUNDS = (0.001, 0.01, 0.1, 0.5)
SHADE_LABELS = ("under 0.1%", "0.1 to 1%", "1 to 10%", "10 to 50%", "over 50%")
LEGEND = [LegendEntry("none", EMPTY_COLOUR), *map(LegendEntry, SHADE_LABELS, SHADES, strict=True)]
MAX_LABELLED_COLUMNS = 120
MAX_TOOLTIPS = 3000
ROW_HEIGHT = 17


def draw_heat_map(
    reads: Indices,
    totals: Indices,
    rows: Sequence[str],
    columns: Sequence[str],
    groups: Sequence[str],
) -> str:
    """Return the SVG of `reads / totals`. `groups` labels runs of adjacent columns.

    A row label that is a `ScientificName` is set in italics.
    """
    labelled = len(columns) <= MAX_LABELLED_COLUMNS
    row_labels = [shorten_text(row, 42) for row in rows]
    column_labels = [shorten_text(column, 28) for column in columns] if labelled else []
    left = estimate_text_width(row_labels) + 12
    overhang = 0.5 * estimate_text_width(column_labels[-3:]) + 10
    step = (WIDTH - left - overhang) / len(columns)
    step = min(max(step, 13), 64) if labelled else step
    right = left + step * len(columns)
    width = max(right + overhang, left + 600)
    drawing = Drawing()
    top = drawing.add_legend(LEGEND, left, width) + 0.87 * estimate_text_width(column_labels) + 12
    bottom = top + ROW_HEIGHT * len(rows)
    drawing.add("rect", x=left, y=top, width=right - left, height=bottom - top, fill=EMPTY_COLOUR)
    for column, label in enumerate(column_labels):
        drawing.add_text(left + step * (column + 0.5), top - 6, label, rotation=-60, font_size="11")
    for row, label in enumerate(row_labels):
        style = "italic" if isinstance(rows[row], ScientificName) else "normal"
        drawing.add_text(left - 6, top + ROW_HEIGHT * (row + 0.5), label, "end", font_style=style)

    row_indices, column_indices = np.nonzero(reads)
    shades = np.digitize(reads[row_indices, column_indices] / totals[column_indices], SHADE_BOUNDS)
    size = step - 1 if labelled else step
    indices = row_indices.tolist(), column_indices.tolist()
    outline = f"h{size:.2f}v{ROW_HEIGHT - 1}h-{size:.2f}z"
    cells = [
        f"M{left + step * column:.2f} {top + ROW_HEIGHT * row:.0f}{outline}"
        for row, column in zip(*indices, strict=True)
    ]
    if len(cells) <= MAX_TOOLTIPS:
        for cell, shade, row, column in zip(cells, shades, *indices, strict=True):
            tooltip = f"{rows[row]} in {columns[column]}: {reads[row, column]:,} reads"
            drawing.add("path", tooltip=tooltip, d=cell, fill=SHADES[shade])
    else:
        for shade, fill in enumerate(SHADES):
            drawing.add("path", d="".join(np.array(cells)[shades == shade]), fill=fill)
    _add_group_labels(drawing, groups, left, step, bottom)
    return drawing.render(width, bottom + 28)


def _add_group_labels(
    drawing: Drawing, groups: Sequence[str], x: float, step: float, y: float
) -> None:
    runs = [(group, step * len(list(members))) for group, members in groupby(groups)]
    for number, (group, length) in enumerate(runs):
        if group:
            drawing.add(
                "rect", tooltip=group, x=x, y=y + 3, width=length * 0.98, height=3, fill=GREY
            )
        max_length = int(length / MEAN_CHARACTER_WIDTH)
        if number == len(runs) - 1 and max_length < len(group) < 12:
            drawing.add_text(x, y + 16, group)  # the margin is wide enough
        elif max_length >= min(len(group), 5):
            drawing.add_text(x + length / 2, y + 16, shorten_text(group, max_length), "middle")
        x += length
