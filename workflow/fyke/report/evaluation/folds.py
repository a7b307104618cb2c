"""The tables and sections of the experiments `baselines`, `noise-grid` and `sweeps`."""

import pandas as pd

from fyke.evaluation.metrics import summarise_folds
from fyke.report.blocks import Collapsible, Figure, Section, Table, Text
from fyke.report.evaluation import ExperimentReport
from fyke.report.figures.axes import Axis
from fyke.report.figures.plots import Mark, Plot, make_line_with_points, plot_grid
from fyke.report.figures.svg import LegendEntry, get_colour
from fyke.report.formatting import format_heading, format_list

FORMATS = {"Accuracy": ".1%", "Accuracy sd": ".1%", "F1": ".3f", "Value": "g", "K": "g"}
DESCRIPTION = (
    "Each species' barcodes are divided among the folds, with all copies of a sequence in one "
    "fold, and are classified by a model trained on the other folds. Scores are those of the "
    "forced choice, averaged over the folds."
)


def report_baselines(outcomes: pd.DataFrame) -> ExperimentReport:
    """Report each k-mer classifier at its best k and training noise, and then at all of them."""
    file = "baselines.tsv"
    scores = summarise_folds(outcomes).drop(columns="setting").rename(columns={"value": "k"})
    means = scores.groupby(["model", "k", "train_noise"], as_index=False)[["accuracy"]].mean()
    best = means.sort_values("accuracy", ascending=False, kind="stable").drop_duplicates("model")
    caption = (
        "Each classifier at the k and training noise with the best accuracy over all test noise. "
        "These were selected on the same folds, so the scores are slightly optimistic."
    )
    best_table = _build_table(caption, best.drop(columns="accuracy").merge(scores), file)
    details = Collapsible("Every k and level of noise", [_build_table("", scores, file)])
    section = Section("K-mer baselines", [Text(DESCRIPTION), best_table, details])
    return ExperimentReport([section], {file: scores})


def report_noise_grid(outcomes: pd.DataFrame) -> ExperimentReport:
    """Report accuracy by training noise and test noise, with a panel for each method."""
    file, scores = "noise_grid.tsv", summarise_folds(outcomes)
    table = scores.drop(columns=["setting", "value"])
    caption = "Accuracy by the noise of training and of the queries."
    x = Axis("Training noise", categories="012")
    figure = _draw_panels("noise-grid", scores, "model", caption, x)
    section = Section("Noise grid", [Text(DESCRIPTION), figure, _build_table("", table, file)])
    return ExperimentReport([section], {file: table})


def report_sweeps(outcomes: pd.DataFrame) -> ExperimentReport:
    """Report accuracy against the value of each swept setting."""
    file, scores = "sweeps.tsv", summarise_folds(outcomes).drop(columns="model")
    caption = f"Accuracy of {format_list([*outcomes['model'].unique()])} as one setting changes."
    figure = _draw_panels("sweeps", scores, "setting", caption, Axis())
    details = Collapsible("The values", [_build_table("", scores, file)])
    section = Section("Sweeps", [Text(DESCRIPTION), figure, details])
    return ExperimentReport([section], {file: scores})


def _build_table(caption: str, rows: pd.DataFrame, file: str) -> Table:
    return Table(caption, rows.rename(columns=format_heading), FORMATS, file)


def _draw_panels(name: str, scores: pd.DataFrame, panel_key: str, caption: str, x: Axis) -> Figure:
    y = Axis("Accuracy", (scores["accuracy"].min(), 1))
    legend = [LegendEntry(f"Test noise {level}", get_colour(level)) for level in range(3)]
    plots = []
    for title, rows in scores.groupby(panel_key, sort=False):
        marks: list[Mark] = []
        for level, entry in enumerate(legend):
            series = rows[rows["test_noise"] == level].sort_values("value")
            marks += make_line_with_points(series["value"], series["accuracy"], entry.colour)
        plots.append(Plot(marks, x, y, str(title)))
    return Figure(name, plot_grid(plots, legend, columns=len(plots)), caption)
