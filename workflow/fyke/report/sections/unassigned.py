"""The sequences without a species: candidate novel species, and unassigned sequences."""

import numpy as np
import pandas as pd

from fyke.core.ranks import UNKNOWN
from fyke.core.sparse import mask_counts, rank_nonempty_rows
from fyke.ecology.comparison import Comparison
from fyke.report.blocks import (
    Block,
    Collapsible,
    Dna,
    Id,
    ScientificName,
    Section,
    Table,
    Text,
    format_taxon,
    mark_inferred,
)
from fyke.report.formatting import floor_fractions, format_count, format_list
from fyke.results.run_results import RunResults

MAX_ROWS = 100
MIN_NOVEL_IDENTITY = 0.75  # a less similar sequence is off-target DNA, not a novel relative


def build_novel_section(run: RunResults, _: Comparison) -> Section:
    """Use the first method that detects novelty, preferring one on denoised sequences."""
    title = "Candidate novel sequences"
    for method in sorted(run.methods, key=lambda method: method.files.raw_reads):
        if len(method.taxa) and (table := method.sequences.table)["novel"].notna().any():
            break
    else:
        return Section(title, [])
    is_novel = table["novel"].fillna(False) & (table.get("identity", 1) >= MIN_NOVEL_IDENTITY)
    counts = run.sum_by_sample(method.sequences.pcr_counts)
    counts = mask_counts(counts, np.asarray(is_novel, bool), run.is_field_sample)
    if not len(rows := rank_nonempty_rows(counts)):
        return Section(title, [Text(f"{method.name} finds none in the samples.")])
    lead = (
        f"{method.name} flags {format_count(len(rows), 'sequence')} as species that the reference "
        "lacks. One that is close to its nearest reference may also be a new haplotype of it."
    )
    table, counts = table.iloc[rows[:MAX_ROWS]], counts[rows[:MAX_ROWS]]
    if "nearest" in table:
        names = [format_list(text.split(";"), 3) for text in table["nearest"]]
        nearest = {"Nearest reference": list(map(ScientificName, names))}
    else:
        nearest = {"Best species": _format_best_species(table)}
    taxa = map(format_taxon, table["taxon"], table["rank"], table["inferred"], strict=True)
    columns = {
        "Id": list(map(Id, table["id"])),
        "Assigned to": list(taxa),
        "Reads": counts.sum(axis=1),
        "Samples": counts.count_nonzero(axis=1),
        **nearest,
        "Identity": floor_fractions(table["identity"]),
        "Sequence": list(map(Dna, table["sequence"])),
    }
    caption = "The most abundant in field samples first. A click selects a whole sequence."
    file = f"{method.name}/assignments.tsv"
    return Section(title, [Text(lead), Table(caption, columns, {"Identity": ".1%"}, file)])


def build_unassigned_section(run: RunResults, _: Comparison) -> Section:
    title = "Unknown sequences"
    if not run.methods or not len(run.methods[0].taxa):
        return Section(title, [])
    table = run.methods[0].sequences.table
    is_unknown = np.asarray(table["taxon"] == UNKNOWN)
    is_higher_taxon = np.asarray(table["species"] == "") & ~is_unknown
    blocks: list[Block] = []
    if is_unknown.any():
        caption = "The most abundant unassigned ASVs. A click selects one, for a BLAST search."
        blocks.append(_build_table(run, np.flatnonzero(is_unknown), caption))
    if is_higher_taxon.any():
        caption = "No species is assigned where several share a barcode, or the reference lacks it."
        block = _build_table(run, np.flatnonzero(is_higher_taxon), caption)
        subtitle = "Sequences assigned only to genus or above"
        blocks.append(Collapsible(subtitle, [block]) if blocks else block)
    if not is_unknown.any():
        blocks.insert(0, Text("Every curated sequence has a taxonomic assignment at some rank."))
    return Section(title, blocks)


def _format_best_species(table: pd.DataFrame) -> list[ScientificName]:
    pairs = zip(table["best_species"], table["best_inferred"].fillna(False), strict=True)
    return [ScientificName(mark_inferred(*pair)) for pair in pairs]


def _build_table(run: RunResults, rows: np.ndarray, caption: str) -> Table:
    method = run.methods[0]
    if len(rows) > MAX_ROWS:
        caption, rows = f"{caption} The file has {len(rows) - MAX_ROWS:,} more.", rows[:MAX_ROWS]
    table = method.sequences.table.iloc[rows]
    taxa = zip(table["taxon"], table["rank"], strict=True)
    columns = {
        "Id": list(map(Id, table["id"])),
        "Taxon": [format_taxon(name, rank) if rank else "" for name, rank in taxa],
        "Reads": table["reads"],
        "Samples": run.sum_by_sample(method.sequences.pcr_counts[rows]).count_nonzero(axis=1),
        "Best species": _format_best_species(table),
        "Identity": floor_fractions(table.get("identity", np.full(len(table), np.nan))),
        "Sequence": list(map(Dna, table["sequence"])),
    }
    return Table(caption, columns, {"Identity": ".1%"}, f"{method.name}/assignments.tsv")
