"""The heat map of relative abundances, and the rarefaction curves."""

import numpy as np

from fyke.core.arrays import Indices
from fyke.ecology.comparison import Comparison
from fyke.ecology.rarefaction import compute_rarefaction_curves
from fyke.report.blocks import Figure, Section
from fyke.report.figures.axes import Axis
from fyke.report.figures.heat_map import MAX_LABELLED_COLUMNS, draw_heat_map
from fyke.report.figures.plots import MAX_DETAILED_MARKS, Line, Plot, plot_grid
from fyke.report.figures.svg import COLOURS, LegendEntry
from fyke.report.sections.taxa import format_taxon_labels
from fyke.results.run_results import RunResults

MAX_HEAT_MAP_ROWS = 60


def build_composition_section(run: RunResults, comparison: Comparison) -> Section:
    if run.methods:
        method = run.methods[0]
        counts, noun, names = method.sample_counts, "taxa", format_taxon_labels(method)
        lineages = method.taxa["lineage"].tolist()[:MAX_HEAT_MAP_ROWS]
        rows = sorted(range(len(lineages)), key=lambda row: (not lineages[row], lineages[row]))
        labels = [names[row] for row in rows]
    else:
        counts, noun = run.motu_counts, "MOTUs"
        labels = [id_[:12] for id_ in run.curated.motus.table["id"][:MAX_HEAT_MAP_ROWS]]
        rows = list(range(len(labels)))
    if not rows:
        return Section("Composition", [])
    order, groups = _order_samples(run, comparison)
    reads, totals = counts[rows].toarray()[:, order], counts.sum(axis=0)[order]
    svg = draw_heat_map(reads, totals, labels, run.samples["sample"].iloc[order].tolist(), groups)
    if len(rows) < counts.shape[0]:
        noun = f"{len(rows)} most abundant of {counts.shape[0]:,} {noun}"
    caption = f"The relative read abundance of the {noun} in each sample."
    if run.methods:
        caption += " Taxa are in taxonomic order."
    if len(order) > MAX_LABELLED_COLUMNS:
        caption += f" Each of the {len(order):,} samples is a thin column, beside similar ones."
    return Section("Composition", [Figure("heat_map", svg, caption)])


def _order_samples(run: RunResults, comparison: Comparison) -> tuple[Indices, list[str]]:
    """Return the samples by region with the controls last, and the group label of each."""
    groups = np.where(run.is_field_sample, run.samples["region"], "controls").tolist()
    group_ids = {group: index for index, group in enumerate(dict.fromkeys(groups))}
    first_axis = np.zeros(len(groups))
    if len(groups) > MAX_LABELLED_COLUMNS and comparison.ordinations:
        first_axis[comparison.ordinations[0].samples] = comparison.ordinations[0].coordinates[:, 0]
    keys = [first_axis, [group_ids[group] for group in groups], ~run.is_field_sample]
    order = np.lexsort(np.array(keys))
    return order, [groups[sample] for sample in order]


def build_rarefaction_section(run: RunResults, _: Comparison) -> Section:
    counts = run.methods[0].field_counts if run.raw_only else run.field_motu_counts
    noun = "taxa" if run.raw_only else "MOTUs"
    if not len(samples := np.flatnonzero(counts.sum(axis=0))):
        return Section("Rarefaction", [])
    depths, richness = compute_rarefaction_curves(counts[:, samples])
    names = run.samples["sample"].iloc[samples].tolist()
    regions = [region or "no region" for region in run.samples["region"].iloc[samples]]
    groups = names if len(set(regions)) == 1 else regions
    distinct = list(dict.fromkeys(groups))
    colours = dict(zip(distinct, COLOURS, strict=False)) if len(distinct) <= len(COLOURS) else {}
    style = {"width": 0.7, "opacity": 0.3} if len(samples) > MAX_DETAILED_MARKS else {}
    lines = [
        Line(x, y, colours.get(group, COLOURS[0]), name, **style)
        for x, y, group, name in zip(depths, richness, groups, names, strict=True)
    ]
    axes = Axis("Sequencing depth (reads)", counts=True), Axis(f"Expected {noun}", counts=True)
    svg = plot_grid([Plot(lines, *axes)], [LegendEntry(*item) for item in colours.items()])
    caption = (
        f"The expected number of {noun} in each field sample at lower sequencing depths. Where a "
        "curve still rises at its end, more reads would find more. The rarest sequences were "
        "removed beforehand, which flattens every curve."
    )
    return Section("Rarefaction", [Figure("rarefaction", svg, caption)])
