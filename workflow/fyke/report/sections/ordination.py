"""The principal coordinates of the samples, and a map of the sites in the same colours."""

from itertools import count

import numpy as np
import pandas as pd

from fyke.core.arrays import Floats
from fyke.ecology.comparison import Comparison
from fyke.ecology.ordination import MAX_SAMPLES, Ordination
from fyke.report.blocks import Block, Figure, Section, Table, Text
from fyke.report.figures.axes import Axis
from fyke.report.figures.plots import Plot, Points, plot_grid
from fyke.report.figures.svg import CIRCLE, GREY, SHAPES, LegendEntry
from fyke.report.formatting import format_heading
from fyke.results.run_results import RunResults

# RGB at the corners of the first two axes, interpolated bilinearly: blue to orange along x, and
# dark to light along y. Neither direction requires red-green colour vision.
CORNER_COLOURS = np.array([[(8, 48, 120), (140, 55, 0)], [(135, 210, 255), (255, 205, 60)]])
MIN_SAMPLES = 3


def build_ordination_section(run: RunResults, comparison: Comparison) -> Section:
    ordinations = [item for item in comparison.ordinations if len(item.samples) >= MIN_SAMPLES]
    if not ordinations:
        text = f"An ordination needs {MIN_SAMPLES} to {MAX_SAMPLES:,} field samples with reads."
        return Section("Ordination", [Text(text)])
    regions = list(dict.fromkeys(run.samples["region"][run.is_field_sample]))
    shapes = dict(zip(regions, count())) if 1 < len(regions) <= len(SHAPES) else {}
    legend = [LegendEntry(region or "no region", GREY, shape) for region, shape in shapes.items()]
    sample_shapes = np.array([shapes.get(region, CIRCLE) for region in run.samples["region"]])
    columns = 2 if len(ordinations) in (1, 2, 4) else 3
    height = 400 if columns == 2 else 300
    abundance = {"shares": "relative", "reads": "absolute"}[comparison.settings.abundance]
    plots = [_plot_pcoa(run, item, sample_shapes) for item in ordinations]
    caption = (
        "Field samples that lie close together hold similar communities (principal coordinates "
        f"of Bray-Curtis dissimilarities on {abundance} abundance). Colour follows position."
    )
    blocks: list[Block] = [Figure("ordination", plot_grid(plots, legend, columns, height), caption)]
    if maps := [plot for item in ordinations if (plot := _plot_map(run, item, sample_shapes))]:
        caption = (
            "Sampling sites, in the colours of their samples' mean position in the ordination. "
            "Sites of similar colour hold similar communities."
        )
        blocks.append(Figure("map", plot_grid(maps, legend, columns, height), caption))
    tests = comparison.tables["ordination_tests"].drop(columns="permutations")
    table = Table(
        "Two methods give the same beta diversity where Mantel's r is near 1 "
        "and the Procrustes m² of the first two axes is near 0.",
        tests.rename(columns=format_heading),
        dict.fromkeys(["Mantel r", "p", "Procrustes m²"], ".3f"),
        "comparison/ordination_tests.tsv",
    )
    return Section("Ordination", [*blocks, table])


def _get_title(ordination: Ordination) -> str:
    return f"Taxa by {ordination.method}" if ordination.method else "Sequences"


def _compute_colours(positions: Floats, ordination: Ordination) -> list[str]:
    plane = ordination.coordinates[:, :2]
    low, extent = plane.min(axis=0), np.ptp(plane, axis=0)
    x, y = np.where(extent > 0, (positions - low) / np.maximum(extent, 1e-12), 0.5).T
    mixed = np.einsum("in,jn,ijc->nc", [1 - y, y], [1 - x, x], CORNER_COLOURS)
    return [f"#{bytes(rgb).hex()}" for rgb in mixed.round().astype(int).tolist()]


def _plot_pcoa(run: RunResults, ordination: Ordination, sample_shapes: np.ndarray) -> Plot:
    plane = ordination.coordinates[:, :2]
    names = run.samples["sample"].iloc[ordination.samples].tolist()
    shapes = sample_shapes[ordination.samples].tolist()
    points = Points(
        plane[:, 0], plane[:, 1], _compute_colours(plane, ordination), shapes, names, labelled=True
    )
    x, y = (
        Axis(f"Axis {number}" + (f" ({fraction:.0%} of variation)" if fraction >= 0 else ""))
        for number, fraction in enumerate(ordination.explained[:2], 1)
    )
    return Plot([points], x, y, _get_title(ordination), aspect=1)


def _plot_map(run: RunResults, ordination: Ordination, sample_shapes: np.ndarray) -> Plot | None:
    if run.samples["latitude"].isna().all():
        return None
    samples = run.samples.iloc[ordination.samples]
    located = pd.DataFrame(
        {
            "latitude": samples["latitude"],
            "longitude": samples["longitude"],
            "name": samples["site"].where(samples["site"] != "", samples["sample"]),
            "shape": sample_shapes[ordination.samples],
            "x": ordination.coordinates[:, 0],
            "y": ordination.coordinates[:, 1],
        }
    ).dropna()
    if located.empty:
        return None
    aggregations = {"name": "first", "shape": "first", "x": "mean", "y": "mean"}
    sites = located.groupby(["latitude", "longitude"], as_index=False).agg(aggregations)
    east, north = sites["longitude"].to_numpy(), sites["latitude"].to_numpy()
    if np.ptp(east % 360) < np.ptp(east) - 1:  # the sites straddle the date line
        east = east % 360
    colours = _compute_colours(sites[["x", "y"]].to_numpy(), ordination)
    points = Points(
        east, north, colours, sites["shape"].tolist(), sites["name"].tolist(), labelled=True
    )
    aspect = max(np.cos(np.radians(north.mean())), 0.05)
    axes = Axis("Longitude (°E)"), Axis("Latitude (°N)")
    return Plot([points], *axes, _get_title(ordination), aspect)
