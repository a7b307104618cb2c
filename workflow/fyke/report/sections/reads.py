"""Read tracking, from the sequencer to the curated table."""

import pandas as pd

from fyke.core.frames import read_parquet
from fyke.ecology.comparison import Comparison
from fyke.reads.fates import FATES
from fyke.report.blocks import Block, Collapsible, Figure, Section, Table, Text, format_taxon
from fyke.report.figures.axes import Axis
from fyke.report.figures.bars import draw_stacked_bars
from fyke.report.figures.svg import COLOURS, GREY, LegendEntry
from fyke.report.formatting import format_count, format_percent
from fyke.report.sections.summary import flag_pcrs
from fyke.results.run_results import RunResults

MAX_BARS = 24
MAX_COLOURED_FATES = 7  # the others are drawn together in grey


def build_reads_section(run: RunResults, _: Comparison) -> Section:
    input_reads = int(run.fates["reads"].sum())
    percent = format_percent(run.pcr_depths.sum(), input_reads)
    text = (
        f"Read tracking gives each of the {input_reads:,} reads one fate; a read pair counts as "
        f"one read. Filtering and denoising kept {percent} of them."
    )
    if run.uses_error_model:
        text += " Reads that the error model explains as errors are kept, and count for their ASV."
    elif not run.raw_only:
        text += " Denoising by obiclean discards rare sequences and the reads with errors."
    if joined_count := int(run.is_joined_asv.sum()):
        text += (
            f" For {format_count(joined_count, 'ASV')}, the mates do not overlap and were joined "
            "around a spacer of N; asvs.tsv marks which."
        )
    blocks: list[Block] = [Text(text), *_build_fate_blocks(run.fates, "read_fates", "reads.tsv")]
    for method in run.methods:
        if method.files.raw_reads and method.files.fates:
            fates, name = read_parquet(method.files.fates), method.name
            inner = _build_fate_blocks(fates, f"read_fates_{name}", f"{name}/reads.tsv")
            blocks.append(Collapsible(f"Fates under {name}, which takes unmerged reads", inner))
    columns = {
        "PCR": run.pcrs["label"],
        "Sample": run.pcrs["sample"],
        "Library": run.pcrs["library"],
        "Control": run.pcrs["control"],
        "Reads kept": run.pcr_depths,
        "Flag": flag_pcrs(run).tolist(),
    }
    pcrs = pd.DataFrame(columns).sort_values(["Flag", "Reads kept"], ascending=[False, True])
    caption = "Flagged PCRs first, then those with the fewest reads."
    blocks.append(Collapsible("Each PCR", [Table(caption, pcrs, file="reads.tsv")]))
    libraries = _build_library_table(read_parquet(run.files.libraries))
    return Section("Read fates", [*blocks, Collapsible("Each library", [libraries])])


def _build_fate_blocks(fates: pd.DataFrame, figure_name: str, file: str) -> list[Block]:
    table = fates.groupby(["library", "fate"], sort=False)["reads"].sum().unstack(fill_value=0)
    table = table.loc[table.sum(axis=1) > 0]
    if table.empty:
        return []
    totals = table.sum()
    observed = [fate for fate in FATES if totals.get(fate, 0) or fate == "kept"]
    ranked = sorted(observed, key=lambda fate: (fate != "kept", -totals[fate]))
    coloured, others = ranked[:MAX_COLOURED_FATES], ranked[MAX_COLOURED_FATES:]
    legend = list(map(LegendEntry, map(_format_code, coloured), COLOURS, strict=False))
    percents = 100 * table.div(table.sum(axis=1), axis=0)
    caption = "The fates of each library's reads."
    if len(table) > MAX_BARS:
        overall = (100 * totals / totals.sum()).to_frame("all libraries").T
        percents = pd.concat([overall, percents.nsmallest(MAX_BARS, "kept")])
        caption = f"The fates of all reads, and of the {MAX_BARS} libraries that lost the most."
    values = percents[coloured]
    if others:
        legend.append(LegendEntry("other", GREY))
        values = values.assign(other=percents[others].sum(axis=1))
    svg = draw_stacked_bars(percents.index.tolist(), legend, values, Axis("Reads (%)", (0, 100)))
    columns = {
        "Fate": list(map(_format_code, observed)),
        "Meaning": [FATES[fate] for fate in observed],
        "Reads": totals[observed],
        "Percentage": totals[observed] / totals.sum(),
    }
    listing = Table("Fates in the order of processing.", columns, {"Percentage": ".2%"}, file)
    return [Figure(figure_name, svg, caption), listing]


def _format_code(code: str) -> str:
    return code.replace("_", " ").replace("pcr", "PCR")


def _build_library_table(libraries: pd.DataFrame) -> Table:
    columns = {
        "Library": libraries["library"],
        "Reads": libraries["reads"],
        "Reverse primer first": libraries["reversed_reads"],
        "Qualities": [f"Phred+{offset}" for offset in libraries["phred_offset"]],
        "Binned": ["yes" if binned else "no" for binned in libraries["binned_qualities"]],
    }
    return Table("Reads of either orientation, and binned qualities, are used in full.", columns)


def build_curation_section(run: RunResults, _: Comparison) -> Section:
    method = run.methods[0] if run.methods else None
    if method is None or method.files.removed is None:
        return Section("Curation", [])
    removed, merge_text = read_parquet(method.files.removed), ""
    if merged_reads := int(removed["folded_reads"].sum()):
        merge_text = f" It merged {format_count(merged_reads, 'read')} into parent sequences."
    removed = removed[removed["reads"] > 0]
    if removed.empty:
        return Section("Curation", [Text(f"Curation removed nothing.{merge_text}")])
    taxa = removed.groupby(["reason", "lineage", "taxon", "rank"], as_index=False).agg(
        reads=("reads", "sum"), samples=("sample", "nunique"), inferred=("inferred", "any")
    )
    taxa = taxa.sort_values("reads", ascending=False, kind="stable")
    by_reason = taxa.groupby("reason", sort=False)["reads"].sum()
    reasons = "; ".join(f"{_format_code(str(key))}: {reads:,}" for key, reads in by_reason.items())
    remaining = method.sum_reads_by_assignment().to_dict()
    columns = {
        "Taxon": list(
            map(format_taxon, taxa["taxon"], taxa["rank"], taxa["inferred"], strict=True)
        ),
        "Reason": list(map(_format_code, taxa["reason"])),
        "Reads removed": taxa["reads"],
        "From samples": taxa["samples"],
        "Reads left in the run": [remaining.get(lineage, 0) for lineage in taxa["lineage"]],
    }
    total = by_reason.sum()
    percent = format_percent(total, total + method.pcr_counts.sum())
    text = f"Curation removed {format_count(total, 'read')}, {percent} of those kept ({reasons})."
    caption = "The most reads first. The taxa are the assignments that ignore the sample."
    table = Table(caption, columns, {}, f"{method.name}/removed.tsv", 500)
    return Section("Curation", [Text(text + merge_text), Collapsible("Removals by taxon", [table])])
