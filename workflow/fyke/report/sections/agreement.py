"""The agreement between methods on species and their read counts."""

import numpy as np
import pandas as pd

from fyke.ecology.agreement import STATISTICS, Agreement
from fyke.ecology.comparison import Comparison
from fyke.ecology.concordance import compute_pearson_r
from fyke.report.blocks import Block, Collapsible, Dna, Figure, Id, Section, Table, Text
from fyke.report.figures.axes import Axis
from fyke.report.figures.plots import Box, Label, Line, Mark, Plot, Points, plot_grid
from fyke.report.figures.svg import GREY, LegendEntry, get_colour
from fyke.report.formatting import format_heading
from fyke.results.run_results import RunResults

SIGNIFICANCE_LEVEL = 0.05


def build_agreement_section(run: RunResults, comparison: Comparison) -> Section:
    title, tables = "Agreement between methods", comparison.tables
    if not comparison.agreements:
        return Section(title, [])
    names = [method.name for method in run.methods]
    summary, minimum = tables["agreement_summary"], min(comparison.settings.min_reads)
    overview = summary[(summary["level"] == "sample") & (summary["min_reads"] == minimum)]
    overview = overview.drop(columns=["level", "min_reads", "units"])
    blocks: list[Block] = [
        Text(
            "Methods are compared on species, without controls. Kendall's tau-b is 1 where two "
            "methods rank the species of a sample alike by reads, and Cohen's kappa is 1 where "
            "they find the same species; 0 is no better than chance. Undefined values are empty."
        ),
        Table("Medians over samples.", overview.rename(columns=format_heading)),
        _draw_box_plots(comparison, names[0], names),
        _draw_richness(comparison, names, minimum),
    ]
    if len(names) > 2:
        blocks += [
            Collapsible(f"Agreement with {name}", [_draw_box_plots(comparison, name, names)])
            for name in names[1:]
        ]
    file = "comparison/agreement_summary.tsv"
    medians = Table("Medians.", summary.rename(columns=format_heading), file=file)
    blocks.append(Collapsible("Every level and threshold", [medians]))
    if len(paired := tables["raw_against_clean"]):
        caption = (
            "Wilcoxon's signed-rank test of whether a method agrees with the baseline as well on "
            "raw reads as on denoised ones. The p-values are not corrected for multiple tests."
        )
        file = "comparison/raw_against_clean.tsv"
        table = Table(caption, paired.rename(columns=format_heading), {"p": ".4f"}, file)
        blocks.append(Collapsible("Raw reads against denoised reads", [table]))
    return Section(title, [*blocks, _build_disagreement_table(tables["disagreements"])])


def _index_agreements(
    comparison: Comparison, baseline: str
) -> dict[tuple[str, str, int], Agreement]:
    """Return the agreements with `baseline`, by the other method, the level and the threshold."""
    return {
        (item.method_b if item.method_a == baseline else item.method_a, *item.key[2:]): item
        for item in comparison.agreements
        if baseline in item.key[:2]
    }


def _draw_box_plots(comparison: Comparison, baseline: str, names: list[str]) -> Figure:
    agreements = _index_agreements(comparison, baseline)
    others = [name for name in names if name != baseline]
    levels = list(dict.fromkeys(level for _, level, _ in agreements))
    thresholds = sorted(set(comparison.settings.min_reads))
    paired = comparison.tables["raw_against_clean"]
    paired = paired[(paired["baseline"] == baseline) & (paired["p_value"] < SIGNIFICANCE_LEVEL)]
    significant = set(zip(paired["statistic"], paired["level"], paired["min_reads"], strict=True))
    colours = {name: get_colour(index) for index, name in enumerate(names)}
    step = 0.8 / len(others)
    plots = []
    for statistic in STATISTICS:
        minimum = min(np.nanmin(item.values[statistic], initial=0) for item in agreements.values())
        for level in levels:
            marks: list[Mark] = []
            for index, threshold in enumerate(thresholds):
                for method_index, other in enumerate(others):
                    values = agreements[other, level, threshold].values[statistic]
                    centre = index - 0.4 + step * (method_index + 0.5)
                    marks.append(Box(centre, values, colours[other], 0.8 * step))
                if (statistic, level, threshold) in significant:
                    marks.append(Label(index, 1.04, "*"))
            x = Axis("Minimum reads in one PCR", categories=[str(t) for t in thresholds])
            y = Axis(format_heading(statistic), (minimum, 1))
            plots.append(Plot(marks, x, y, f"By {level.replace('pcr', 'PCR')}"))
    legend = [LegendEntry(f"{other} against {baseline}", colours[other]) for other in others]
    caption = f"Agreement with {baseline} by read threshold: median, quartiles and range."
    if significant:
        caption += (
            f" A star marks a difference between raw and denoised reads (p < {SIGNIFICANCE_LEVEL})."
        )
    return Figure(f"agreement_{baseline}", plot_grid(plots, legend, len(levels), 250), caption)


def _draw_richness(comparison: Comparison, names: list[str], threshold: int) -> Figure:
    agreements, plots = _index_agreements(comparison, names[0]), []
    for method_index, other in enumerate(names[1:], 1):
        item = agreements[other, "sample", threshold]
        a, b = item.values["species_a"], item.values["species_b"]
        max_richness, r = max(a.max(), b.max()), compute_pearson_r(a, b)
        marks: list[Mark] = [
            Line([0, max_richness], [0, max_richness], GREY),
            Points(a, b, get_colour(method_index), tooltips=item.level.units),
        ]
        x, y = (Axis(f"Species by {name}", counts=True) for name in (names[0], other))
        plots.append(Plot(marks, x, y, f"r = {r:.2f}" if abs(r) <= 1 else ""))
    caption = "The species richness of each sample. The grey line marks equal richness."
    return Figure("richness", plot_grid(plots, (), 3, 290), caption)


def _build_disagreement_table(table: pd.DataFrame) -> Block:
    if table.empty:
        return Text("The methods assign every ASV that they share to the same taxon.")
    return Table(
        "ASVs on which methods disagree, the most abundant first. In a conflict the taxa "
        "exclude each other; a difference in depth means that one taxon contains the other.",
        {
            "Id": list(map(Id, table["id"])),
            "Reads": table["reads"],
            "Kind": table["kind"],
            **dict(table.iloc[:, 3:-2].add_prefix("By ").items()),  # one column per method
            "Inferred by": [names.replace("+", ", ") for names in table["inferred"]],
            "Sequence": [Dna(sequence) for sequence in table["sequence"]],
        },
        file="comparison/disagreements.tsv",
        max_rows=500,
    )
