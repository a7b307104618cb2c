"""The tables and the section of the experiment `novelty`."""

import pandas as pd

from fyke.evaluation.datasets import MIN_COMMON_SPECIES_RECORDS
from fyke.evaluation.group_traits import MIN_LASSO_GROUPS, TRAITS, fit_trait_effects
from fyke.evaluation.novelty_metrics import (
    CONDITION_KEYS,
    average_scores,
    fit_condition_effects,
    label_conditions,
    score_assignments,
    score_detectors,
)
from fyke.report.blocks import Block, Collapsible, Figure, Section, Table, Text
from fyke.report.evaluation import ExperimentReport
from fyke.report.figures.axes import Axis
from fyke.report.figures.plots import Mark, Plot, Points, make_line_with_points, plot_grid
from fyke.report.figures.svg import GREY, LegendEntry, get_colour
from fyke.report.formatting import format_heading, format_percent

PLOTTED_DETECTORS = ("divergence", "vote", "k2p", "distance", "perfect")
SERIES_OFFSET = 0.05  # along the x axis, so that equal values do not overlap
RESPONSES = ["accuracy", "missed"]
POOLED_KEYS = [key for key in CONDITION_KEYS if key != "group"]
BASE_CONDITION = "length == 'whole' and database == 'sufficient' and noise == 0"
DESCRIPTION = (
    f"Species with under {MIN_COMMON_SPECIES_RECORDS} records are removed from the reference, or a "
    "random fifth of the species where most are that rare. Of the other species, 30% of the "
    "distinct barcodes are held out with all their copies. A model is trained on the remaining "
    "records, or on half of them in the small database. It classifies the held-out records and "
    "the unknown species, without noise and with 2% substitutions."
)
CAPTIONS = {
    "unknown_calls": (
        "Assignments under your settings. Known named is the fraction of known sequences assigned "
        "to their species, and unknown named the fraction of unknown ones assigned to any species."
    ),
    "groups": "Distances within and between species, in differences per base, capped at 30%.",
    "detectors": (
        "Missed is the fraction of unknown sequences accepted where 95% of the known ones are. The "
        "calibrated columns use the thresholds that training set for 95%. Distance is a plain "
        "nearest neighbour with one threshold, and perfect fails only on identical sequences."
    ),
    "effects": "The coefficient of each condition in a linear model, with its standard error.",
    "lasso": "LASSO regression of the vote's results on the groups' traits. 0 is no effect.",
}


def report_novelty(outcomes: pd.DataFrame, groups: pd.DataFrame) -> ExperimentReport:
    """Report how often unknown species are assigned. `groups` is from `describe_groups`.

    The tables about detectors have no rows unless a network classified known queries.
    """
    outcomes = label_conditions(outcomes)
    assignments = average_scores(score_assignments(outcomes), POOLED_KEYS)
    scores = score_detectors(outcomes)
    detectors = average_scores(scores, [*POOLED_KEYS, "detector"])
    effects = fit_condition_effects(scores[scores["detector"] != "perfect"], RESPONSES)
    votes = scores.query(f"{BASE_CONDITION} and detector == 'vote'")
    traits = groups.join(votes.groupby("group")[RESPONSES].mean(), on="group")
    tables = {
        "unknown_calls": assignments,
        "groups": traits if len(scores) else groups,
        "detectors": detectors,
        "effects": effects,
        "lasso": fit_trait_effects(traits, RESPONSES),
    }
    summary = _format_summary(assignments, detectors)
    table_blocks = {name: _build_table(name, rows) for name, rows in tables.items() if len(rows)}
    blocks: list[Block] = [*(Text(line, "lead") for line in summary), Text(DESCRIPTION)]
    blocks.append(table_blocks.pop("unknown_calls"))
    if len(scores):
        blocks.append(_draw_detectors(detectors))
        if len(traits) >= MIN_LASSO_GROUPS:
            blocks.append(_draw_groups(traits))
    blocks += [Collapsible(name.capitalize(), [table]) for name, table in table_blocks.items()]
    files = {f"{name}.tsv": table for name, table in tables.items()}
    return ExperimentReport(
        [Section("Species that the reference lacks", blocks)],
        {**files, "unknown_species.txt": "".join(f"{line}\n" for line in summary)},
    )


def _format_summary(assignments: pd.DataFrame, detectors: pd.DataFrame) -> list[str]:
    """Return a line for each method, and one with the lower bound on the miss rate."""
    lines = []
    for row in assignments.query(BASE_CONDITION).to_dict("records"):
        line = (
            f"When a species is missing from this reference, {row['method']} gives "
            f"{format_percent(row['unknown_named'], 1)} of its sequences the name of "
            "another species."
        )
        if not pd.isna(row["known_named"]):
            named = format_percent(row["known_named"], 1)
            line += f" It names {named} of the new haplotypes of referenced species correctly."
        lines.append(line)
    if len(detectors):
        bound = detectors.query(f"{BASE_CONDITION} and detector == 'perfect'")["missed"].mean()
        lines.append(
            f"Of a missing species' sequences, {format_percent(bound, 1)} are identical to a "
            "barcode of another. Only a longer marker could show that those are unknown."
        )
    return lines


def _build_table(name: str, rows: pd.DataFrame) -> Table:
    formats = dict.fromkeys(rows.select_dtypes(float).columns, ".1%")
    formats |= {"auroc": ".3f", "records_a_species": ".1f", "species": ",.0f", "noise": ".0%"}
    formats |= dict.fromkeys(TRAITS, ".2g") if name == "lasso" else {}
    formats = {format_heading(column): spec for column, spec in formats.items()}
    return Table(CAPTIONS[name], rows.rename(columns=format_heading), formats, f"{name}.tsv")


def _draw_detectors(detectors: pd.DataFrame) -> Figure:
    rows = detectors[detectors["method"] == detectors["method"].iloc[0]]
    legend = [
        LegendEntry(name, GREY if name == "perfect" else get_colour(index))
        for index, name in enumerate(PLOTTED_DETECTORS)
    ]
    lengths, plots = rows["length"].unique().tolist(), []
    max_missed = rows.loc[rows["detector"].isin(PLOTTED_DETECTORS), "missed"].max()
    y = Axis("Unknown sequences missed", (0, max_missed))
    for (noise, database), panel in rows.groupby(["noise", "database"], sort=False):
        marks: list[Mark] = []
        for index, entry in enumerate(legend):
            series = panel[panel["detector"] == entry.label]
            x = [lengths.index(length) + SERIES_OFFSET * (index - 2) for length in series["length"]]
            marks += make_line_with_points(x, series["missed"], entry.colour)
        title = f"{database} database, noise {noise:.0%}".capitalize()
        plots.append(Plot(marks, Axis("Fragment", categories=lengths), y, title))
    caption = (
        f"Unknown sequences accepted where 95% of the known are, for {rows['method'].iloc[0]}."
    )
    return Figure("detectors", plot_grid(plots, legend, columns=2, height=260), caption)


def _draw_groups(groups: pd.DataFrame) -> Figure:
    names = [lineage.rpartition(";")[2] for lineage in groups["group"]]
    points = Points(groups["accuracy"], groups["missed"], tooltips=names, labelled=True)
    plot = Plot([points], Axis("Accuracy on known species"), Axis("Unknown sequences missed"))
    correlation = groups[RESPONSES].corr().to_numpy()[0, 1]
    caption = "The network's vote in each group."
    if pd.notna(correlation):
        caption += f" Pearson's r is {correlation:.2f}."
    return Figure("groups", plot_grid([plot]), caption)
