"""The error rates that denoising fitted, against those observed around abundant ASVs."""

import math
from collections import defaultdict

import numpy as np
import pandas as pd

from fyke.core.frames import read_parquet
from fyke.ecology.comparison import Comparison
from fyke.report.blocks import Collapsible, Figure, Section, Table, Text
from fyke.report.figures.axes import Axis
from fyke.report.figures.plots import Line, Plot, Points, plot_grid
from fyke.report.figures.svg import CIRCLE, COLOURS, DARK_GREY, LegendEntry
from fyke.report.formatting import format_list
from fyke.results.run_results import RunResults
from fyke.samplesheet.batches import join_replicate_batches, list_batch_keys

MAX_POINTS = 600  # in one panel
RATE_COLUMNS = ["fitted_rate", "observed_rate"]
TRANSITIONS = ("A>G", "G>A", "C>T", "T>C")
KINDS = ("transition", "transversion", "insertion", "deletion", "terminal indel")
KIND_COLOURS = dict(zip(KINDS, COLOURS, strict=False))
PANEL_TITLES = {
    "reliable": "Substitutions, reliable calls",
    "uncertain": "Substitutions, uncertain calls",
    "": "Insertions and deletions",
}


def build_error_rates_section(run: RunResults, _: Comparison) -> Section:
    rates = read_parquet(run.files.error_rates) if run.files.error_rates else pd.DataFrame()
    if rates.empty:
        return Section("Error rates", [])
    text = (
        "Denoising fitted a model of PCR and sequencing errors to each batch. A sequence is an ASV "
        "if that model cannot explain its reads as errors of more abundant sequences."
    )
    caption = (
        "Each point is one kind of error in one batch, averaged over its most abundant ASVs. The "
        "model fits where the points follow the diagonal. Rare errors scatter more, and those that "
        "were never observed lie along the lower edge."
    )
    batch_names = _name_batches(run.pcrs)
    figure = Figure("error_rates", _draw_rates(rates, batch_names), caption)
    table = _build_batch_table(rates, batch_names)
    return Section("Error rates", [Text(text), figure, Collapsible("Each batch", [table])])


def _classify_error(error: str) -> str:
    """Return the key of `KIND_COLOURS` for an error such as `A>G` or `deletion in ...`."""
    if ">" in error:
        return "transition" if error in TRANSITIONS else "transversion"
    return error.partition(" in ")[0]


def _draw_rates(rates: pd.DataFrame, batch_names: dict[str, str]) -> str:
    """Draw the means over the ASVs. One ASV's rate of a rare error is either 0 or far too high."""
    means = rates.groupby(["quality", "batch", "error"], as_index=False)[RATE_COLUMNS].mean()
    means = means.assign(batch=means["batch"].map(batch_names))
    panels = (
        (means[means["quality"] == quality], title) for quality, title in PANEL_TITLES.items()
    )
    plots = [_make_plot(panel, title) for panel, title in panels if len(panel)]
    legend = [LegendEntry(kind, colour, CIRCLE) for kind, colour in KIND_COLOURS.items()]
    return plot_grid(plots, legend, len(PANEL_TITLES))


def _make_plot(rates: pd.DataFrame, title: str) -> Plot:
    indices = np.linspace(0, len(rates) - 1, min(len(rates), MAX_POINTS)).round()
    rates = rates.iloc[indices.astype(int)]
    values = rates[RATE_COLUMNS].to_numpy()
    exponents = np.log10(values[values > 0])
    limits = math.ceil(exponents.min()) - 1, math.ceil(exponents.max())
    fitted, observed = np.log10(values.clip(min=10.0 ** limits[0])).T
    points = Points(
        fitted,
        observed,
        [KIND_COLOURS[_classify_error(error)] for error in rates["error"]],
        tooltips=(rates["error"] + ", " + rates["batch"]).tolist(),
    )
    x, y = (Axis(label, limits, exponents=True) for label in ("Fitted rate", "Observed rate"))
    return Plot([points, Line(limits, limits, DARK_GREY, width=1)], x, y, title)


def _name_batches(pcrs: pd.DataFrame) -> dict[str, str]:
    """Return the libraries and `batch` values of each denoising batch, by its number from 1."""
    keys, names = list_batch_keys(dict(pcrs)), defaultdict(set)
    for key, index in zip(keys, join_replicate_batches(keys, pcrs["sample"].tolist()), strict=True):
        names[str(index + 1)].add("".join(key) or "per-sample files")
    return {index: format_list(sorted(each), 3) for index, each in names.items()}


def _build_batch_table(rates: pd.DataFrame, batch_names: dict[str, str]) -> Table:
    means = rates.groupby(["batch", "quality"], as_index=False).agg(
        asvs=("id", "nunique"), observed=("observed_rate", "mean"), fitted=("fitted_rate", "mean")
    )
    columns = {
        "Batch": means["batch"].map(batch_names),
        "Errors": means["quality"].map(PANEL_TITLES),
        "ASVs": means["asvs"],
        "Observed rate": means["observed"],
        "Fitted rate": means["fitted"],
    }
    formats = dict.fromkeys(["Observed rate", "Fitted rate"], ".2e")
    return Table("The mean rates over the kinds of error and the abundant ASVs.", columns, formats)
