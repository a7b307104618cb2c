"""The tables and the section of the experiment `zero-shot`."""

import pandas as pd

from fyke.evaluation.metrics import summarise_calibration, summarise_zero_shot
from fyke.evaluation.zero_shot import ZERO_SHOT_RANKS
from fyke.report.blocks import Block, Figure, Section, Table, Text
from fyke.report.evaluation import ExperimentReport
from fyke.report.figures.axes import Axis
from fyke.report.figures.plots import Line, Mark, Plot, Points, plot_grid
from fyke.report.figures.svg import CIRCLE, COLOURS, GREY, LegendEntry, get_colour

TRIANGLE = 1
MIN_SPECIES_PER_BIN = 10  # counted in species, because a common one can supply many queries
DESCRIPTION = (
    "A fifth of the species lose their barcodes and stay in the tree and the communities. A fifth "
    "of the sites are held out, and each is queried with a barcode of each of its species. A "
    "prediction is correct at a rank if the most probable species belongs to the true taxon there. "
    "Scores are means over the splits."
)
ACCURACY_CAPTIONS = {
    "by_occurrence": "Accuracy, as a fraction of the queries.",
    "by_species": "Accuracy, as a mean over the species.",
}
CALIBRATION_CAPTION = (
    "Calibration error: the mean difference between probability and accuracy, over all queries."
)


def report_zero_shot(outcomes: pd.DataFrame, embedding: pd.DataFrame) -> ExperimentReport:
    """Report accuracy and calibration, and plot `embedding`, which is from `project_embedding`."""
    accuracy, calibration = summarise_zero_shot(outcomes), summarise_calibration(outcomes)
    # Calibration is defined over all queries, because the model is not told which are unseen.
    is_pooled = accuracy["queries"] == "all"
    blocks: list[Block] = [Text(DESCRIPTION)]
    for score, caption in ACCURACY_CAPTIONS.items():
        blocks.append(_pivot_by_rank(accuracy[~is_pooled], score, caption, ".1%"))
    blocks += [
        _pivot_by_rank(accuracy[is_pooled], "calibration_error", CALIBRATION_CAPTION, ".3f"),
        _draw_calibration(calibration),
        _draw_embedding(embedding),
    ]
    return ExperimentReport(
        [Section("Species with no barcode", blocks)],
        {"zero_shot.tsv": accuracy, "calibration.tsv": calibration, "embedding.tsv": embedding},
    )


def _pivot_by_rank(accuracy: pd.DataFrame, score: str, caption: str, spec: str) -> Table:
    wide = accuracy.pivot_table(score, ["queries", "weighed"], "rank")
    wide = wide[list(ZERO_SHOT_RANKS)].reset_index()
    headings = [rank.capitalize() for rank in ZERO_SHOT_RANKS]
    renamed = wide.set_axis(["Queries", "Sequence classified", *headings], axis=1)
    return Table(caption, renamed, dict.fromkeys(headings, spec), "zero_shot.tsv")


def _draw_calibration(calibration: pd.DataFrame) -> Figure:
    legend = [
        LegendEntry(rank, get_colour(index), CIRCLE) for index, rank in enumerate(ZERO_SHOT_RANKS)
    ]
    x, y = Axis("Predicted probability", (0, 1)), Axis("Fraction correct", (0, 1))
    plots = []
    for context, rows in calibration.groupby("weighed"):
        marks: list[Mark] = [Line([0, 1], [0, 1], GREY)]
        for entry in legend:
            series = rows[(rows["rank"] == entry.label) & (rows["species"] >= MIN_SPECIES_PER_BIN)]
            tooltips = [f"{count:,} queries" for count in series["queries"]]
            points = series["probability"], series["right"], entry.colour
            marks += [Line(*points), Points(*points, tooltips=tooltips)]
        plots.append(Plot(marks, x, y, f"Each sequence {context}"))
    caption = (
        "Calibration over all queries. On the grey line, probability equals accuracy. "
        f"A point needs queries of {MIN_SPECIES_PER_BIN} species."
    )
    return Figure("calibration", plot_grid(plots, legend, columns=2, height=400), caption)


def _draw_embedding(embedding: pd.DataFrame) -> Figure:
    order_colours = dict(zip(embedding["order"].value_counts().index, COLOURS, strict=False))
    legend = [LegendEntry(order, colour) for order, colour in order_colours.items()]
    if embedding["order"].nunique() > len(order_colours):
        legend.append(LegendEntry("other orders", GREY))
    legend += [
        LegendEntry("has a barcode", "#ffffff", CIRCLE),
        LegendEntry("has none", "#ffffff", TRIANGLE),
    ]
    points = Points(
        embedding["x"],
        embedding["y"],
        [order_colours.get(order, GREY) for order in embedding["order"]],
        [CIRCLE if barcoded else TRIANGLE for barcoded in embedding["barcoded"]],
        embedding["species"].tolist(),
    )
    caption = f"The embedding of the tree, by t-SNE of {len(embedding):,} of its species."
    svg = plot_grid([Plot([points], Axis(), Axis())], legend, height=640)
    return Figure("embedding", svg, caption)
