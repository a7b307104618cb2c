"""Checks of the inputs: the positive controls, the reference, and species names across sources."""

from fyke.ecology.comparison import Comparison
from fyke.ecology.controls import FOUND, MISSING, UNEXPECTED
from fyke.report.blocks import (
    Block,
    Collapsible,
    Dna,
    Id,
    ScientificName,
    Section,
    Table,
    Text,
    mark_inferred,
)
from fyke.report.formatting import format_count, format_list
from fyke.results.run_results import RunResults

MAX_AUDIT_ROWS, MAX_NAME_ROWS = 200, 500
NAME_MATCHES_TEXT = (
    "A species that is in the tree can be inferred even if it has no barcode. A reference species "
    "that the tree lacks is attached beside its relatives. If there is a tree, a name that occurs "
    "only in the communities is ignored, so check those names for synonyms and misspellings."
)


def build_controls_section(_: RunResults, comparison: Comparison) -> Section:
    table = comparison.tables["positive_controls"]
    if table.empty:
        return Section("Positive controls", [])
    found, missing, unexpected = (
        (table["status"] == status).sum() for status in (FOUND, MISSING, UNEXPECTED)
    )
    text = (
        f"After curation the controls contain {found:,} of the {found + missing:,} expected taxa "
        f"or sequences, and {format_count(unexpected, 'other MOTU')}. Curation did not use the "
        "expected contents."
    )
    columns = {
        "Control": table["sample"],
        "Status": table["status"],
        "Expected": [name[:60] for name in table["expected"]],
        "Assigned to": list(map(mark_inferred, table["named"], table["inferred"], strict=True)),
        "Reads": table["reads"],
        "MOTU": list(map(Id, table["id"])),
    }
    file = "comparison/positive_controls.tsv"
    return Section("Positive controls", [Text(text), Table("", columns, file=file)])


def build_audit_section(run: RunResults, comparison: Comparison) -> Section:
    if not run.files.reference:
        return Section("Reference audit", [])
    names = ("shared_barcodes", "mislabelled", "unsequenced")
    shared, mislabelled, unsequenced = (comparison.tables[name] for name in names)
    groups = [species.split(";") for species in shared["species"].tolist()]
    text = (
        f"The reference has {format_count(len(shared), 'barcode')} that several species share "
        f"({len(set().union(*groups)):,} species in all; {shared['in_run'].sum():,} of the "
        f"barcodes are in this run), and {format_count(len(mislabelled), 'record')} that may be "
        "mislabelled."
    )
    if run.files.checklist:
        count = format_count(unsequenced["species"].nunique(), "species")
        text += f" It has no barcode for {count} of the checklist."
    views = [
        (
            "Species that share a barcode",
            "Such a sequence is assigned to the common ancestor, unless a checklist resolves it.",
            {
                "Ancestor": shared["ancestor"],
                "Species": [ScientificName(format_list(group, 8)) for group in groups],
                "In this run": ["yes" if in_run else "" for in_run in shared["in_run"]],
                "Sequence": list(map(Dna, shared["sequence"])),
            },
        ),
        (
            "Records that may be mislabelled",
            "Each is nearly identical to a record of another family, and unlike any of its own.",
            {
                "Record": mislabelled["id"],
                "Labelled": list(map(ScientificName, mislabelled["taxon"])),
                "Family": mislabelled["family"],
                "Resembles": list(map(ScientificName, mislabelled["resembles"])),
                "Of family": mislabelled["of_family"],
                "Edits": mislabelled["edits"],
            },
        ),
        (
            "Checklist species with no barcode",
            "These can only be inferred, so their absence from the results is weak evidence.",
            {
                "Species": list(map(ScientificName, unsequenced["species"])),
                "Family": unsequenced["family"],
                "Region": unsequenced["region"],
                "Genus has one": unsequenced["genus_has_barcode"].map({True: "yes", False: "no"}),
            },
        ),
    ]
    blocks: list[Block] = [Text(text)]
    for name, (title, caption, columns) in zip(names, views, strict=True):
        table = Table(caption, columns, file=f"comparison/{name}.tsv", max_rows=MAX_AUDIT_ROWS)
        if table.row_count:
            blocks.append(Collapsible(title, [table]))
    return Section("Reference audit", blocks)


def build_name_matches_section(_: RunResults, comparison: Comparison) -> Section:
    """Report which species names the reference, tree and communities have in common."""
    counts, partial_matches = comparison.tables["name_counts"], comparison.tables["names"]
    blocks: list[Block] = []
    if len(partial_matches):
        count_columns = {"Found in": counts["found_in"], "Names": counts["names"]}
        blocks = [Text(NAME_MATCHES_TEXT), Table("Species names by source.", count_columns)]
    missing = partial_matches[~partial_matches["found_in"].str.contains("tree")]
    if len(missing):
        names = [ScientificName(name) for name in missing["name"]]
        columns = {"Name": names, "Found in": missing["found_in"]}
        table = Table("", columns, {}, "comparison/names.tsv", MAX_NAME_ROWS)
        blocks.append(Collapsible("Names that are in no tree", [table]))
    return Section("Names in the tree and communities", blocks)
