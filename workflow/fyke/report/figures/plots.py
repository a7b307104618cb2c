"""Points, lines and boxes between two axes, in a grid of panels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from fyke.core.arrays import Floats
from fyke.report.figures.axes import Axis, Scale
from fyke.report.figures.svg import (
    CIRCLE,
    COLOURS,
    DARK_GREY,
    GREY,
    TEXT_COLOUR,
    WIDTH,
    Drawing,
    LegendEntry,
    estimate_text_width,
    shorten_text,
)

LEFT, TOP, RIGHT, BOTTOM = 64, 28, 22, 48  # a panel's margins
MAX_DETAILED_MARKS = 200  # with more marks, points are drawn smaller and without tooltips
MAX_POINT_LABELS = 24


@dataclass(frozen=True)
class Points:
    """`colour` and `shape` hold one value for all points, or one value per point."""

    x: ArrayLike
    y: ArrayLike
    colour: str | Sequence[str] = COLOURS[0]
    shape: int | Sequence[int] = CIRCLE
    tooltips: Sequence[str] = ()
    labelled: bool = False  # write the tooltips beside the points, where they fit

    def draw(self, drawing: Drawing, x: Scale, y: Scale) -> None:
        xs, ys, colours, shapes = np.broadcast_arrays(x(self.x), y(self.y), self.colour, self.shape)
        is_detailed = len(xs) <= MAX_DETAILED_MARKS
        radius = 5 if is_detailed else 2.5
        for index in np.flatnonzero(np.isfinite(xs + ys)).tolist():
            tooltip = self.tooltips[index] if self.tooltips and is_detailed else ""
            colour = str(colours[index])
            drawing.add_marker(xs[index], ys[index], colour, shapes[index], radius, tooltip)
        if self.labelled and len(xs) <= MAX_POINT_LABELS:
            _add_point_labels(drawing, xs, ys, self.tooltips, x)


def _add_point_labels(
    drawing: Drawing, xs: Floats, ys: Floats, texts: Sequence[str], x: Scale
) -> None:
    # The left edge, right edge and vertical centre of each marker and label drawn so far.
    occupied = [(a - 5, a + 5, b) for a, b in zip(xs, ys, strict=True)]
    for a, b, text in zip(xs, ys, (shorten_text(text, 16) for text in texts), strict=True):
        width = estimate_text_width([text]) * 0.9
        for left, middle in [(a + 8, b), (a - 8 - width, b), (a - width / 2, b - 13)]:
            right = left + width
            overlaps = any(
                left < end and right > start and abs(middle - position) < 11
                for start, end, position in occupied
            )
            if not overlaps and x.start <= left and right <= x.end + RIGHT:
                drawing.add_text(
                    left + width / 2, middle, text, "middle", fill=DARK_GREY, font_size="10.5"
                )
                occupied.append((left, right, middle))
                break


@dataclass(frozen=True)
class Line:
    x: ArrayLike
    y: ArrayLike
    colour: str = COLOURS[0]
    tooltip: str = ""
    width: float = 1.5
    opacity: float = 1

    def draw(self, drawing: Drawing, x: Scale, y: Scale) -> None:
        points = np.column_stack([x(self.x), y(self.y)])
        drawing.add(
            "polyline",
            tooltip=self.tooltip,
            points=" ".join(
                f"{a:.1f},{b:.1f}" for a, b in points.tolist() if not math.isnan(a + b)
            ),
            fill="none",
            stroke=self.colour,
            stroke_width=self.width,
            opacity=self.opacity,
        )


@dataclass(frozen=True)
class Box:
    """The median, quartiles and range of the values `y`. `width` is in units of the x axis."""

    x: float
    y: ArrayLike
    colour: str = COLOURS[0]
    width: float = 0.6

    def draw(self, drawing: Drawing, x: Scale, y: Scale) -> None:
        values = np.asarray(self.y, float)
        values = values[np.isfinite(values)]
        if not len(values):
            return
        quantiles = np.quantile(values, [0, 0.25, 0.5, 0.75, 1])
        lowest, lower, middle, upper, highest = y(quantiles)
        centre, half = float(x(self.x)), self.width * x.unit / 2
        drawing.add_line(centre, lowest, centre, highest, self.colour)
        drawing.add(
            "path",
            tooltip=f"median {quantiles[2]:.2f} of {len(values):,}",
            d=f"M{centre - half:.1f} {upper - 1.5:.1f}h{2 * half:.1f}V{lower + 1.5:.1f}"
            f"h{-2 * half:.1f}z",
            fill=self.colour,
        )
        drawing.add_line(centre - half, middle, centre + half, middle, TEXT_COLOUR)


@dataclass(frozen=True)
class Label:
    x: float
    y: float
    text: str

    def draw(self, drawing: Drawing, x: Scale, y: Scale) -> None:
        drawing.add_text(float(x(self.x)), float(y(self.y)), self.text, "middle")


Mark = Points | Line | Box | Label


def make_line_with_points(x: ArrayLike, y: ArrayLike, colour: str) -> list[Mark]:
    return [Line(x, y, colour), Points(x, y, colour)]


@dataclass(frozen=True)
class Plot:
    """One panel. `aspect` fixes the ratio of pixels per x unit to pixels per y unit."""

    marks: Sequence[Mark]
    x: Axis
    y: Axis
    title: str = ""
    aspect: float | None = None


def plot_grid(
    plots: Sequence[Plot],
    legend_entries: Sequence[LegendEntry] = (),
    columns: int = 1,
    height: int = 320,
) -> str:
    """Return the SVG of `plots` in a grid. `height` is the height of one row, in pixels."""
    drawing = Drawing()
    top = drawing.add_legend(legend_entries, LEFT, WIDTH)
    width = WIDTH / columns
    for number, plot in enumerate(plots):
        row, column = divmod(number, columns)
        _draw_plot(drawing, plot, column * width, top + row * height, width, height)
    return drawing.render(WIDTH, top + height * math.ceil(len(plots) / columns))


def _draw_plot(
    drawing: Drawing, plot: Plot, left: float, top: float, width: float, height: float
) -> None:
    xs = np.concatenate([np.zeros(0), *(np.ravel(mark.x) for mark in plot.marks)])
    ys = np.concatenate([np.zeros(0), *(np.ravel(mark.y) for mark in plot.marks)])
    x = Scale(plot.x, *plot.x.compute_limits(xs), left + LEFT, left + width - RIGHT)
    y = Scale(plot.y, *plot.y.compute_limits(ys), top + height - BOTTOM, top + TOP)
    if plot.aspect:
        unit = min(x.unit / plot.aspect, -y.unit)
        x, y = _widen_scale(x, unit * plot.aspect), _widen_scale(y, unit)
    for position, text in x.compute_ticks():
        if not plot.x.categories:
            drawing.add_line(position, y.start, position, y.end)
        drawing.add_text(position, y.start + 12, text, "middle", fill=DARK_GREY, font_size="11")
    for position, text in y.compute_ticks():
        drawing.add_line(x.start, position, x.end, position)
        drawing.add_text(x.start - 6, position, text, "end", fill=DARK_GREY, font_size="11")
    drawing.add("path", d=f"M{x.start:.1f} {y.end}V{y.start}H{x.end:.1f}", fill="none", stroke=GREY)
    drawing.add_text(x.start, top + 13, plot.title, font_weight="bold")
    drawing.add_text((x.start + x.end) / 2, y.start + 31, plot.x.label, "middle")
    drawing.add_text(left + 14, (y.start + y.end) / 2, plot.y.label, "middle", rotation=-90)
    for mark in plot.marks:
        mark.draw(drawing, x, y)


def _widen_scale(scale: Scale, unit: float) -> Scale:
    middle, half = (scale.low + scale.high) / 2, abs(scale.end - scale.start) / unit / 2
    return replace(scale, low=middle - half, high=middle + half)
