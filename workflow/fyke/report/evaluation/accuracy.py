"""The tables and sections of the experiment `accuracy`."""

import pandas as pd

from fyke.core.ranks import MAIN_RANKS
from fyke.evaluation.metrics import summarise_accuracy, summarise_confusions, summarise_thresholds
from fyke.report.blocks import (
    Block,
    Collapsible,
    Figure,
    Notice,
    ScientificName,
    Section,
    Table,
    Text,
)
from fyke.report.evaluation import ExperimentReport
from fyke.report.figures.axes import Axis
from fyke.report.figures.plots import Line, Mark, Plot, Points, make_line_with_points, plot_grid
from fyke.report.figures.svg import LegendEntry, get_colour
from fyke.report.formatting import format_heading

SCHEMES = {
    "split": (
        "Split sampling",
        "Some barcodes of each species that has several are held out, and a model trained on the "
        "rest classifies them. This estimates accuracy on new haplotypes of referenced species.",
    ),
    "whole": (
        "Whole reference",
        "A model trained on every record classifies those same barcodes. This shows which species "
        "the marker cannot distinguish, and how much accuracy sequencing errors cost.",
    ),
}
PERCENTAGES = ["Accuracy", "Named", "Precision", "Rejected", "Share", "Misnamed"]
FORMATS = dict.fromkeys(PERCENTAGES, ".1%") | dict.fromkeys(["F1", "F-beta"], ".3f")


def report_accuracy(outcomes: pd.DataFrame, beta: float) -> ExperimentReport:
    """Report each scheme in a section. `beta` is that of the F-beta that selects thresholds."""
    tables = {
        "accuracy.tsv": summarise_accuracy(outcomes),
        "thresholds.tsv": summarise_thresholds(outcomes, beta),
        "confusions.tsv": summarise_confusions(outcomes),
    }
    methods, sections = outcomes["method"].unique().tolist(), []
    for scheme in SCHEMES:
        scheme_tables = (table[table["scheme"] == scheme] for table in tables.values())
        sections.append(_build_section(scheme, methods, *scheme_tables))
    return ExperimentReport(sections, {**tables})


def _build_section(
    scheme: str,
    methods: list[str],
    accuracy: pd.DataFrame,
    thresholds: pd.DataFrame,
    confusions: pd.DataFrame,
) -> Section:
    title, purpose = SCHEMES[scheme]
    if accuracy.empty:
        reason = "It needs splits, and a species with two different barcodes."
        return Section(title, [Notice("Not run", reason, serious=False)])
    legend = [LegendEntry(method, get_colour(index)) for index, method in enumerate(methods)]
    scores = accuracy.drop(columns=["trials", "accuracy_sd"])
    definitions = (
        "Accuracy and F1 are those of the forced choice, the most probable species. Named is the "
        "fraction of queries that are assigned at the rank, and precision the fraction of those "
        "assignments that are correct. Noise 1 is 2% substitutions, an insertion and a deletion; "
        "noise 2 is twice that."
    )
    species_scores = scores[scores["rank"] == "species"].drop(columns="rank")
    blocks: list[Block] = [
        Text(purpose),
        _build_table(definitions, species_scores, "accuracy"),
        Figure(
            f"{scheme}-accuracy",
            plot_grid(_plot_accuracy(accuracy, legend), legend, columns=3, height=260),
            "Accuracy and mean F1 over taxa of the forced choice, by rank.",
        ),
        Collapsible("Every rank", [_build_table("Means over trials.", scores, "accuracy")]),
    ]
    if len(thresholds):
        caption = (
            "Precision of the best species against the fraction of queries rejected, as the "
            "threshold on its probability rises. Points mark the best F-beta."
        )
        best = thresholds[thresholds["best"]].drop(columns="best")
        plots = plot_grid(_plot_thresholds(thresholds, legend), legend, columns=3)
        blocks.append(Figure(f"{scheme}-thresholds", plots, caption))
        blocks.append(_build_table("The thresholds with the best F-beta.", best, "thresholds"))
    if len(confusions):
        names = {
            name: pd.Series(map(ScientificName, confusions[name]), confusions.index, object)
            for name in ("species", "taken_for")
        }
        caption = (
            "Share is the fraction of a species' noiseless queries whose forced choice was the "
            "other species. Misnamed is the fraction that were also assigned to it."
        )
        table = _build_table(caption, confusions.assign(**names), "confusions")
        blocks.append(Collapsible("Confused species", [table]))
    return Section(title, blocks)


def _build_table(caption: str, rows: pd.DataFrame, file: str) -> Table:
    renamed = rows.drop(columns="scheme").rename(columns=format_heading)
    return Table(caption, renamed, FORMATS, f"{file}.tsv")


def _plot_accuracy(accuracy: pd.DataFrame, legend: list[LegendEntry]) -> list[Plot]:
    ranks = [rank for rank in MAIN_RANKS[::-1] if rank in set(accuracy["rank"])][:5]
    plotted = accuracy[accuracy["rank"].isin(ranks)]
    plots = []
    for score, label in (("accuracy", "Accuracy"), ("f1", "F1")):
        y = Axis(label, (plotted[score].min(), 1))
        for noise, rows in plotted.groupby("noise"):
            marks: list[Mark] = []
            for entry in legend:
                series = rows[rows["method"] == entry.label]
                x = [ranks.index(rank) for rank in series["rank"]]
                marks += make_line_with_points(x, series[score], entry.colour)
            plots.append(Plot(marks, Axis(categories=ranks), y, f"Noise {noise}"))
    return plots


def _plot_thresholds(thresholds: pd.DataFrame, legend: list[LegendEntry]) -> list[Plot]:
    x = Axis("Rejected", (0, thresholds["rejected"].max()))
    y = Axis("Precision", (thresholds["precision"].fillna(1).min(), 1))
    plots = []
    for noise, rows in thresholds.groupby("noise"):
        marks: list[Mark] = []
        for entry in legend:
            series = rows[rows["method"] == entry.label]
            best = series[series["best"]]
            tooltips = [f"threshold {threshold:.2f}" for threshold in best["threshold"]]
            marks.append(Line(series["rejected"], series["precision"], entry.colour))
            marks.append(
                Points(best["rejected"], best["precision"], entry.colour, tooltips=tooltips)
            )
        plots.append(Plot(marks, x, y, f"Noise {noise}"))
    return plots
