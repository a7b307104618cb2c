"""The ranks at which the assignments of two methods agree."""

import pandas as pd

from fyke.ecology.comparison import Comparison
from fyke.ecology.rank_agreement import OUTCOMES
from fyke.report.blocks import Collapsible, Figure, Section
from fyke.report.figures.axes import Axis
from fyke.report.figures.bars import draw_stacked_bars
from fyke.report.figures.svg import COLOURS, GREY, LegendEntry
from fyke.results.run_results import RunResults

MAX_REGIONS = 40
OUTCOME_COLOURS = (*(COLOURS[index] for index in (0, 4, 2, 6, 1, 5)), GREY)


def build_rank_agreement_section(_: RunResults, comparison: Comparison) -> Section:
    pairs = comparison.tables["rank_agreement"].groupby(["method_a", "method_b"], sort=False)
    figures = [draw_rank_agreement(rows, number) for number, (_pair, rows) in enumerate(pairs, 1)]
    others = [Collapsible("Other pairs of methods", figures[1:])] if figures[1:] else []
    return Section("Depth of agreement", [*figures[:1], *others])


def draw_rank_agreement(rows: pd.DataFrame, number: int) -> Figure:
    """Draw the rows of rank_agreement.tsv of one pair of methods. `number` names the figure."""
    counts = rows.pivot_table("sequences", "region", "agree_at", "sum", 0, observed=True)
    counts = counts.reindex(columns=list(OUTCOMES), fill_value=0)
    totals = counts.sum(axis=1).nlargest(MAX_REGIONS).sort_index()
    default_label = "No region" if len(counts) > 1 else "All samples"
    labels = [f"{region or default_label} ({total:,})" for region, total in totals.items()]
    percents = 100 * counts.loc[totals.index].div(totals, axis=0)
    first, second = rows.iloc[0][["method_a", "method_b"]]
    caption = (
        f"The lowest rank at which {first} and {second} assign an ASV to the same taxon. An ASV "
        "counts once for each sample that contains it. See comparison/rank_agreement.tsv."
    )
    legend = list(map(LegendEntry, OUTCOMES, OUTCOME_COLOURS, strict=True))
    svg = draw_stacked_bars(labels, legend, percents, Axis("ASVs (%)", (0, 100)))
    return Figure(f"rank-agreement-{number}", svg, caption)
