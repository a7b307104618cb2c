"""The overlap of the methods' species with each other and with the checklist."""

from collections import Counter

import pandas as pd

from fyke.ecology.comparison import Comparison
from fyke.ecology.species_lists import ALL_REGIONS, CHECKLIST, TaxonSets
from fyke.report.blocks import (
    Block,
    Collapsible,
    Figure,
    ScientificName,
    Section,
    Table,
    Text,
    mark_inferred,
)
from fyke.report.figures.axes import Axis
from fyke.report.figures.bars import draw_overlap_bars, draw_stacked_bars
from fyke.report.figures.svg import GREY, LegendEntry, get_colour
from fyke.report.formatting import format_count, format_heading, format_list
from fyke.results.run_results import RunResults

MAX_BARS = 16
MAX_REGION_FIGURES = 12


def build_checklist_section(run: RunResults, comparison: Comparison) -> Section:
    overall, *regional = comparison.species_lists.species_sets
    by_source, tables = overall.by_source, comparison.tables
    title = "Checklist" if CHECKLIST in by_source else "Species by method"
    if len(by_source) < 2 or not any(by_source.values()):
        return Section(title, [])
    blocks: list[Block] = []
    if CHECKLIST in by_source:
        name, unlisted = run.methods[0].name, comparison.species_lists.unlisted_regions
        blocks += [_summarise_checklist(name, by_source[name], by_source[CHECKLIST], unlisted)]
        blocks += [_build_count_table(tables["checklist"])]
    blocks.append(_draw_overlap(overall, "overlap"))
    regional = [sets for sets in regional if any(sets.by_source.values())]
    if 1 < len(regional) <= MAX_REGION_FIGURES:
        figures = [
            _draw_overlap(sets, f"overlap_region_{number}")
            for number, sets in enumerate(regional, 1)
        ]
        blocks.append(Collapsible("Overlap in each region", figures))
    exclusive = tables["single_source"]
    if len(exclusive := exclusive[exclusive["region"] == ALL_REGIONS]):
        blocks.append(_draw_single_source(exclusive, list(by_source)))
    species = tables["species"]
    names = map(mark_inferred, species["species"], species["inferred"], strict=True)
    columns = {
        "Region": [region or "whole survey" for region in species["region"]],
        "Family": species["family"],
        "Species": list(map(ScientificName, names)),
        "According to": [sources.replace("+", ", ") for sources in species["sources"]],
    }
    table = Table("Each species, with its sources.", columns, file="comparison/species.tsv")
    return Section(title, [*blocks, Collapsible("Every species", [table])])


def _summarise_checklist(
    method: str, found: set[str], listed: set[str], unlisted: list[str]
) -> Text:
    text = (
        f"Of the {format_count(len(listed), 'species')} on the checklist, {method} found "
        f"{len(found & listed):,}."
    )
    if new_count := len(found - listed):
        text += f" It also found {new_count:,} unlisted: new records, errors or synonyms."
    if unlisted:
        text += f" The checklist does not cover {format_list(unlisted)}."
    return Text(text)


def _build_count_table(table: pd.DataFrame) -> Table:
    by_rank = table.sort_values("rank", ascending=False, kind="stable")
    by_rank["region"] = [region or "whole survey" for region in by_rank["region"]]
    caption = (
        "With the checklist taken as the truth, a false presence is found but not listed, and a "
        "false absence is listed but not found."
    )
    return Table(caption, by_rank.rename(columns=format_heading), file="comparison/checklist.tsv")


def _draw_overlap(sets: TaxonSets, name: str) -> Figure:
    counts = Counter(sets.get_sources_by_taxon().values())
    caption = (
        f"Species in {sets.region or 'the whole survey'}. Each bar counts those that the marked "
        "sources have and the others lack."
    )
    if len(counts) > MAX_BARS:
        caption += f" These are the largest {MAX_BARS} of {len(counts)} combinations."
    svg = draw_overlap_bars(list(sets.by_source), counts.most_common(MAX_BARS))
    return Figure(name, svg, caption)


def _draw_single_source(exclusive: pd.DataFrame, sources: list[str]) -> Figure:
    table = exclusive.pivot(index="family", columns="source", values="species").fillna(0)
    largest = table.loc[table.sum(axis=1).nlargest(MAX_BARS).index]
    present = [source for source in sources if source in table]
    colours = {name: get_colour(index) for index, name in enumerate(sources)} | {CHECKLIST: GREY}
    legend = [LegendEntry(f"only {source}", colours[source]) for source in present]
    labels = [family or "family not known" for family in largest.index]
    caption = "Species that only one source has, by family."
    if len(table) > MAX_BARS:
        caption += f" These are the first {MAX_BARS} of {len(table)} families."
    svg = draw_stacked_bars(labels, legend, largest[present], Axis("Species", counts=True))
    return Figure("single_source", svg, caption)
