"""The opening section: the main result, and the quality checks that need the reader's attention."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from fyke.core.schemas import FATES, PCR_COLUMNS
from fyke.core.sparse import rank_nonempty_rows
from fyke.curation.design import compute_median_depth, find_failed_pcrs
from fyke.ecology.comparison import Comparison
from fyke.ecology.controls import MISSING
from fyke.reference.checklist import make_species_key
from fyke.report.blocks import Notice, Section, Text, Tiles, italicise_names
from fyke.report.formatting import format_count, format_list, format_percent
from fyke.report.read_messages import (
    RAW_WINDOWS,
    describe_losses,
    describe_notes,
    format_loss_heading,
)
from fyke.report.sections.taxa import format_taxon_labels
from fyke.results.read_loss import find_read_losses
from fyke.results.run_results import MethodResults, RunResults

# A notice is shown above each of these fractions.
MAX_BLANK_FRACTION = 0.01  # of the median depth
MAX_LOSS_FRACTION = 0.5  # of a sample's reads in curation
MAX_UNKNOWN_FRACTION = 0.25  # of the curated reads
MAX_CONFLICT_FRACTION = 0.01  # of the curated reads
MAX_NAMED_LOSSES = 20  # for each fate
FAILED, CONTAMINATED_BLANK = "failed", "contaminated blank"


def build_summary_section(run: RunResults, comparison: Comparison) -> Section:
    sample_count, input_reads = int(run.is_field_sample.sum()), int(run.fates["reads"].sum())
    if run.methods:
        lead, tiles = _summarise_taxa(run, run.methods[0])
    else:
        tiles = {"ASVs": f"{len(run.uncurated.table):,}"}
        lead = (
            f"The run has {format_count(len(run.uncurated.table), 'amplicon sequence variant')} "
            "(ASVs). It had no reference, so they have no taxonomic assignment."
        )
    tiles["field sample" + "s" * (sample_count != 1)] = f"{sample_count:,}"
    tiles[f"of {input_reads:,} reads kept"] = format_percent(run.pcr_depths.sum(), input_reads)
    notices = [
        *_check_pcrs(run),
        *_check_positive_controls(comparison),
        *_check_read_loss(run),
        *_check_curation_loss(run),
        *_check_assignments(run, comparison),
    ]
    if run.files.notes and (notes := describe_notes(run.files.notes)):
        notices.append(Notice("Layout of the reads", " ".join(notes), serious=False))
    if not any(notice.serious for notice in notices):
        text = "No PCR failed and no sample lost many of its reads."
        if run.is_blank_pcr.any():
            text += " The negative controls are clean."
        else:
            text += " The sample sheet has no negative control, so contamination cannot be judged."
        notices.insert(0, Notice("Nothing needs attention", text, serious=False))
    return Section("Summary", [Text(lead, "lead"), Tiles(tiles), *notices])


def _summarise_taxa(run: RunResults, method: MethodResults) -> tuple[str, dict[str, str]]:
    reads, species = method.field_counts.sum(axis=1), method.taxa["species"].to_numpy()
    species_reads = Counter[str]()
    for row in np.flatnonzero((species != "") & (reads > 0)):
        species_reads[species[row]] += reads[row]
    higher_count = int(((species == "") & (reads > 0)).sum())
    total = method.sample_counts.sum(axis=0)[run.is_field_sample].sum()
    lead = f"Fyke found {format_count(len(species_reads), 'species')}"
    if higher_count:
        lead += f", and {format_count(higher_count, 'taxon')} assigned only to genus or above,"
    lead += f" in {format_count(int(run.is_field_sample.sum()), 'field sample')}."
    labels = format_taxon_labels(method)
    if top_taxa := [labels[row] for row in rank_nonempty_rows(method.field_counts)[:3]]:
        lead += f" The most reads come from {format_list(top_taxa)}."
    if len(run.methods) > 1:
        others = format_list([other.name for other in run.methods[1:]])
        lead += f" The assignments are those of {method.name}, compared below with {others}."
    return italicise_names(lead, top_taxa), {
        "species": f"{len(species_reads):,}",
        "higher taxon" if higher_count == 1 else "higher taxa": f"{higher_count:,}",
        "of curated reads assigned to species": format_percent(species_reads.total(), total),
    }


def flag_pcrs(run: RunResults) -> np.ndarray:
    """Return FAILED, CONTAMINATED_BLANK or an empty string for each PCR."""
    depths, is_blank = run.pcr_depths, run.is_blank_pcr
    has_detection = run.methods[0].pcr_counts.sum(axis=0) > 0 if run.methods else False
    is_deep = depths > MAX_BLANK_FRACTION * compute_median_depth(depths, is_blank)
    conditions = [find_failed_pcrs(depths, is_blank), is_blank & (has_detection | is_deep)]
    return np.select(conditions, [FAILED, CONTAMINATED_BLANK], "")


def _check_pcrs(run: RunResults) -> Iterator[Notice]:
    flags, labels, depths = flag_pcrs(run), run.pcrs["label"].tolist(), run.pcr_depths

    def describe_depths(pcrs: np.ndarray) -> str:
        items = [f"{labels[pcr]} ({format_count(depths[pcr], 'read')})" for pcr in pcrs.tolist()]
        median_depth = compute_median_depth(depths, run.is_blank_pcr)
        return f"{format_list(items)}, where the median PCR kept {median_depth:,.0f}."

    if len(failed := np.flatnonzero(flags == FAILED)):
        text = describe_depths(failed)
        successful_counts = np.bincount(run.pcr_samples, flags != FAILED)
        if samples := format_list(run.samples["sample"][successful_counts == 0].tolist()):
            text += f" No PCR worked for {samples}: a taxon that is missing there may be present."
        yield Notice(format_count(len(failed), "failed PCR"), text)
    if len(blanks := np.flatnonzero(flags == CONTAMINATED_BLANK)):
        text = describe_depths(blanks[np.argsort(-depths[blanks], kind="stable")])
        for method in run.methods[:1]:
            names = np.where(method.is_named, method.labels, "unknown sequences")
            taxa = format_list(names[rank_nonempty_rows(method.pcr_counts[:, blanks])].tolist(), 4)
            text += (
                f" Still there after curation: {taxa}. Treat these with care in samples."
                if taxa
                else " Curation removed all of these reads."
            )
        yield Notice(format_count(len(blanks), "contaminated blank PCR"), text)


def _check_positive_controls(comparison: Comparison) -> Iterator[Notice]:
    table = comparison.tables["positive_controls"]
    if len(missing := table[table["status"] == MISSING]):
        yield Notice(
            "A positive control lacks what it should hold",
            f"{format_list(missing['sample'].unique().tolist())}: {len(missing):,} missing. "
            "The same taxa may be missing from samples. See the positive controls.",
        )


def _check_read_loss(run: RunResults) -> Iterator[Notice]:
    fates = zip(*(run.fates[name].tolist() for name in FATES.names), strict=True)
    pcrs = zip(*(run.pcrs[name].tolist() for name in (*PCR_COLUMNS, "control")), strict=True)
    algorithm = RAW_WINDOWS if run.raw_only else run.settings["denoising"]["algorithm"]
    for noun, losses in zip(("sample", "library"), find_read_losses(fates, pcrs), strict=True):
        if losses:
            text = " ".join(describe_losses(losses, algorithm, MAX_NAMED_LOSSES))
            yield Notice(format_loss_heading(losses, noun), text)


def _check_curation_loss(run: RunResults) -> Iterator[Notice]:
    if run.methods and run.primary_method.files.removed is None:  # imported, and so not curated
        return
    is_successful = flag_pcrs(run) != FAILED  # failed PCRs have a notice of their own
    before, after = (
        np.bincount(run.pcr_samples, reads * is_successful)
        for reads in (run.pcr_depths, run.curated.pcr_counts.sum(axis=0))
    )
    names, lost = run.samples["sample"].tolist(), before - after
    if len(rows := np.flatnonzero(run.is_field_sample & (lost > MAX_LOSS_FRACTION * before))):
        rows = rows[np.argsort(after[rows] / before[rows], kind="stable")]
        samples = [f"{names[row]} lost {format_percent(lost[row], before[row])}" for row in rows]
        yield Notice(
            f"Curation took most reads of {format_count(len(rows), 'sample')}",
            f"{format_list(samples, 4)}. removed.tsv gives the reasons.",
        )


def _check_assignments(run: RunResults, comparison: Comparison) -> Iterator[Notice]:
    if not run.methods:
        return
    method, taxa = run.methods[0], run.methods[0].taxa
    total = method.sample_counts.sum(axis=0)[run.is_field_sample].sum()
    if (unknown := total - method.field_counts.sum()) > MAX_UNKNOWN_FRACTION * total:
        yield Notice(
            "Many reads have no name",
            f"{format_percent(unknown, total)} of the curated reads have no taxonomic assignment. "
            "The reference may lack local species, or the primers may amplify other groups too.",
        )
    disagreements = comparison.tables["disagreements"]
    conflicts = disagreements["reads"][disagreements["kind"] == "conflict"]
    if conflicts.sum() > MAX_CONFLICT_FRACTION * method.pcr_counts.sum():
        yield Notice(
            "Methods contradict each other",
            f"They assign mutually exclusive taxa to {format_count(len(conflicts), 'ASV')} with "
            f"{format_count(conflicts.sum(), 'read')}. See the agreement between methods.",
        )
    if inferred := taxa["taxon"][taxa["inferred"] & (method.field_counts.sum(axis=1) > 0)].tolist():
        text = f"The reference has no barcode of {format_list(inferred)}."
        yield Notice(format_count(len(inferred), "inferred species"), text, serious=False)
    # A detection in a control, or in a region that the checklist does not cover, is not a record.
    unlisted = comparison.species_lists.find_new_records(method.name)
    flagged = taxa["species"][np.full(len(taxa), taxa.get("new_record", False))].unique()
    if new_records := [name for name in flagged if make_species_key(name) in unlisted]:
        names = format_list(new_records)
        text = f"The checklist lacks {names} where found. Rule out errors and synonyms first."
        yield Notice(format_count(len(new_records), "new record"), text, serious=False)
