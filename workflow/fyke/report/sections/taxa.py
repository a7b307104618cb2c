"""The tables of detected taxa and of samples."""

from collections import Counter
from typing import Any

import numpy as np

from fyke.core.arrays import Indices
from fyke.core.sparse import iterate_rows, rank_nonempty_rows
from fyke.ecology.comparison import Comparison
from fyke.reference.checklist import make_name_key, make_species_key
from fyke.report.blocks import (
    Dna,
    Id,
    ScientificName,
    Section,
    Table,
    Text,
    format_taxon,
    italicise_names,
)
from fyke.report.formatting import floor_fractions, format_list, format_percent
from fyke.results.run_results import MethodResults, RunResults

COLUMN_DEFINITIONS = {
    "confidence": "Confidence is the probability that the assignment is correct.",
    "identity": "Identity is the sequence identity to the nearest reference barcode.",
}


def format_taxon_labels(method: MethodResults) -> list[str]:
    """Return the display name of each row of `method.taxa`."""
    taxa = method.taxa
    return list(map(format_taxon, method.labels, taxa["rank"], taxa["inferred"], strict=True))


def build_taxa_section(run: RunResults, comparison: Comparison) -> Section:
    if not run.methods:
        return Section("Sequences", [_build_sequence_table(run)])
    method = run.methods[0]
    if not len(rows := rank_nonempty_rows(method.field_counts)):
        return Section("What was found", [Text("No field sample holds an assigned taxon.")])
    taxa, counts = method.taxa.iloc[rows], method.field_counts[rows]
    calls = method.representative_calls.reindex(
        taxa["lineage"], columns=["confidence", "identity", "candidates"]
    )
    candidates = calls["candidates"].astype(object).where(calls["candidates"].notna(), "")
    other_taxa = {
        other.name: set(map(make_name_key, other.taxa["taxon"][other.field_counts.sum(axis=1) > 0]))
        for other in run.methods[1:]
    }
    new_records = comparison.species_lists.find_new_records(method.name)
    samples, regions = run.samples["sample"].tolist(), run.samples["region"].tolist()
    labels = [method.labels[row] for row in rows]
    columns = {
        "Taxon": list(map(format_taxon, labels, taxa["rank"], strict=True)),
        "Rank": taxa["rank"],
        "Family": taxa["family"],
        "Reads": counts.sum(axis=1),
        "Samples": counts.count_nonzero(axis=1),
        "Where": [_describe_locations(*row, samples, regions) for row in iterate_rows(counts)],
        "Confidence": floor_fractions(calls["confidence"]),
        "Identity": floor_fractions(calls["identity"]),
        "Also by": [
            ", ".join(name for name, keys in other_taxa.items() if key in keys)
            for key in map(make_name_key, taxa["taxon"])
        ],
        "Note": [
            _format_note(*values, new_records)
            for values in zip(taxa["species"], taxa["inferred"], candidates, strict=True)
        ],
    }
    sentences = ["Taxa in field samples, each with the values of its most abundant ASV."]
    sentences += [text for name, text in COLUMN_DEFINITIONS.items() if calls[name].notna().any()]
    formats = {"Confidence": ".1%", "Identity": ".1%"}
    table = Table(" ".join(sentences), columns, formats, f"{method.name}/taxa.tsv")
    return Section("What was found", [table])


def _describe_locations(
    columns: Indices, reads: Indices, samples: list[str], regions: list[str]
) -> str:
    """List the samples of a taxon or, if there are more than three, their number by region."""
    counts = Counter(regions[column] or "no region" for column in columns.tolist())
    if len(columns) > 3 and set(counts) != {"no region"}:
        items = [f"{count} in {region}" for region, count in counts.most_common()]
        return format_list([item.replace(" ", "\xa0", 3) for item in items], 4, ", ")
    order = np.argsort(-reads, kind="stable")
    return format_list([samples[column] for column in columns[order]], 3, ", ")


def _format_note(
    species: str, inferred: bool, candidates: str, new_records: dict[str, list[str]]
) -> str:
    notes = ["Inferred: it has no barcode in the reference."] if inferred else []
    if (regions := new_records.get(make_species_key(species))) is not None:
        names = format_list(regions, 3)
        notes.append(f"New record for {names}." if regions else "Not on the checklist.")
    if nearest := [ScientificName(name) for name in candidates.split(";") if name and not species]:
        notes.append(f"Nearest: {format_list(nearest, 3)}.")
    return italicise_names(" ".join(notes), nearest[:3])


def _build_sequence_table(run: RunResults) -> Table:
    table = run.uncurated.table
    columns = {
        "Id": list(map(Id, table["id"])),
        "Reads": table["reads"],
        "Samples": run.sum_by_sample(run.uncurated.pcr_counts).count_nonzero(axis=1),
        "Length": table["sequence"].str.len(),
        "Sequence": list(map(Dna, table["sequence"].tolist())),
    }
    return Table("ASVs before curation, the most abundant first.", columns, {}, "variants.tsv", 500)


def build_samples_section(run: RunResults, _: Comparison) -> Section:
    depths = np.bincount(run.pcr_samples, run.pcr_depths).astype(int)
    columns: dict[str, Any] = {
        **{key.capitalize(): run.samples[key] for key in ("sample", "control", "site", "region")},
        "PCRs": np.bincount(run.pcr_samples),
        "Reads kept": depths,
    }
    if run.methods:
        columns |= _summarise_samples(run.methods[0], depths)
    if not run.raw_only:
        columns["MOTUs"] = run.motu_counts.count_nonzero(axis=0)
    return Section("Samples", [Table("Every sample of the sheet, controls included.", columns)])


def _summarise_samples(method: MethodResults, depths: Indices) -> dict[str, Any]:
    species, labels = method.taxa["species"].tolist(), format_taxon_labels(method)
    richness, top_taxa = [], []
    for (rows, reads), depth in zip(iterate_rows(method.sample_counts.T), depths, strict=True):
        richness.append(len({species[row] for row in rows.tolist()} - {""}))
        top = {labels[rows[index]]: reads[index] for index in np.argsort(-reads, kind="stable")[:3]}
        items = [f"{name}\xa0({format_percent(part, reads.sum())})" for name, part in top.items()]
        reason = "None: curation removed every read" if depth else "None: no read was kept"
        top_taxa.append(italicise_names(", ".join(items) or reason, top))
    return {
        "After curation": method.sample_counts.sum(axis=0),
        "Taxa": method.sample_counts[np.flatnonzero(method.is_named)].count_nonzero(axis=0),
        "Species": richness,
        "Most abundant": top_taxa,
    }
