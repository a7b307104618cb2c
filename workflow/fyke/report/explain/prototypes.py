"""The sections for a model with prototypes: each query's logits, and a test by local alignment."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from Bio.Align import PairwiseAligner

from fyke.classifiers.explanations import Prototype, PrototypeExplainer, explain_assignments
from fyke.classifiers.manifest import Manifest
from fyke.core.errors import make_input_error
from fyke.reference.barcodes import Reference
from fyke.reference.prepare import load_reference
from fyke.report.blocks import Block, Collapsible, Notice, ScientificName, Section, Table, Text
from fyke.report.formatting import format_count, format_heading
from fyke.report.sections.prototypes import FIGURE_GUIDE, build_explanation_blocks
from fyke.sequence.alphabet import reverse_complement

MAX_SHOWN_QUERIES, MAX_EXPANDED_QUERIES = 500, 3
MAX_ALIGNMENT_SIZE = 500_000_000  # the bases of the independent sequences times the prototypes
MATCH_SCORE, MISMATCH_SCORE, GAP_SCORE = 2, -1, -2
ALIGNMENT_COLUMNS = ["record", "species", "best", "others_mean", "passes", "others_passing", "rank"]


def build_explanation_section(
    explainer: PrototypeExplainer, sequences: Sequence[str], assignments: pd.DataFrame, threads: int
) -> Section:
    rows = list(zip(assignments["id"], sequences, assignments["taxon"], strict=True))
    blocks: list[Block] = [Text(FIGURE_GUIDE)]
    if len(rows) > MAX_SHOWN_QUERIES:
        text = (
            f"These are the first {MAX_SHOWN_QUERIES} of {len(rows):,}. Give the others in a file."
        )
        blocks.append(Notice("Not every query is shown", text))
    explained = explain_assignments(explainer, rows[:MAX_SHOWN_QUERIES], threads)
    for number, assignment in enumerate(explained, 1):
        title = f"{assignment.query_id}: {assignment.taxon}"
        query_blocks = build_explanation_blocks(assignment, f"prototypes-{number}")
        if len(rows) <= MAX_EXPANDED_QUERIES:
            blocks += [Text(title, "lead"), *query_blocks]
        else:
            blocks.append(Collapsible(title, query_blocks))
    return Section("Prototypes", blocks)


def build_alignment_section(
    prototypes: Sequence[Prototype], path: Path, manifest: Manifest
) -> Section:
    """Report `align_prototypes` for the reference at `path`, cut with the model's primers."""
    independent, rejected = load_reference(path, primers=manifest.primers)
    base_count = sum(map(len, independent.sequences))
    if base_count > (max_base_count := MAX_ALIGNMENT_SIZE // len(prototypes)):
        remedy = f"Give this model up to {max_base_count:,} at a time"
        raise make_input_error(path, f"it holds {base_count:,} bases", remedy)
    results = align_prototypes(prototypes, independent)
    if results.empty:
        remedy = "Name them as the reference does"
        raise make_input_error(path, "none of its species is in the model", remedy)
    summary = (
        f"{results['passes'].sum():,} of {format_count(len(results), 'sequence')} passed: a "
        "prototype of its species aligns better than those of other taxa do on average (Waggoner "
        f"et al. 2025). So would {results['others_passing'].mean():.0%} of the wrong taxa. The "
        "stricter test is the species' rank among all taxa by the mean score of their prototypes, "
        f"which is first for {(results['rank'] == 1).sum():,}."
    )
    table = results.assign(
        species=pd.Series(map(ScientificName, results["species"]), dtype=object),
        passes=results["passes"].map({True: "yes", False: "no"}),
    ).rename(columns=format_heading)
    caption = (
        f"Smith-Waterman scores: {MATCH_SCORE} for a match, {MISMATCH_SCORE} for a mismatch and "
        f"{GAP_SCORE} for a gap."
    )
    formats = {"Best": ".0f", "Others mean": ".1f", "Others passing": ".0%"}
    blocks: list[Block] = [Text(summary), Table(caption, table, formats)]
    if omitted_count := len(independent.ids) - len(results):
        text = f"The model lacks the species of {format_count(omitted_count, 'record')}."
        blocks.append(Notice("Omitted", text, serious=False))
    if rejected:
        columns = {
            "Record": [record.id for record in rejected],
            "Reason": [record.reason for record in rejected],
        }
        blocks.append(Table("These records could not be used.", columns))
    return Section("Independent sequences", blocks)


def align_prototypes(prototypes: Sequence[Prototype], independent: Reference) -> pd.DataFrame:
    """Score all prototypes against each record by Smith-Waterman alignment (Waggoner et al. 2025).

    Returns
    -------
    pandas.DataFrame
        `ALIGNMENT_COLUMNS`, for each record of a species that has prototypes. A record `passes` if
        the `best` score of those prototypes exceeds the mean score of all others, `others_mean`.
        `others_passing` is the fraction of other taxa that would also pass, and `rank` is that of
        the species among all taxa, by the mean score of their prototypes.
    """
    aligner = PairwiseAligner(
        mode="local", match_score=MATCH_SCORE, mismatch_score=MISMATCH_SCORE, gap_score=GAP_SCORE
    )
    sources = [prototype.source for prototype in prototypes]
    segment_indices, segments = pd.factorize(np.array([source.bases for source in sources], object))
    labels, class_names = pd.factorize(np.array([source.taxon for source in sources], object))
    class_taxa = [name.split(";") for name in class_names]
    nodes = independent.taxonomy.get_ancestors_at_rank("species")[independent.taxa].tolist()
    rows = []
    for record, sequence, node in zip(independent.ids, independent.sequences, nodes, strict=True):
        species = independent.taxonomy.names[node]
        is_own = np.array([_contains_species(taxa, species) for taxa in class_taxa])
        if not is_own.any():
            continue
        # The record may be on either strand: the one with the higher total score counts.
        strand_scores = [
            np.array([aligner.score(strand, segment) for segment in segments])[segment_indices]
            for strand in (sequence, reverse_complement(sequence))
        ]
        scores = pd.Series(max(strand_scores, key=np.sum))
        maxima, means = scores.groupby(labels).max(), scores.groupby(labels).mean()
        best, others_mean = maxima[is_own].max(), scores[~is_own[labels]].mean()
        others_passing = (maxima[~is_own] > others_mean).mean()
        rank = 1 + (means[~is_own] > means[is_own].max()).sum()
        rows.append((record, species, best, others_mean, best > others_mean, others_passing, rank))
    return pd.DataFrame(rows, columns=ALIGNMENT_COLUMNS)


def _contains_species(taxa: list[str], species: str) -> bool:
    """Return whether `taxa` include `species` or one of its subspecies."""
    is_binomial = " " in species
    return species in taxa or (is_binomial and any(name.startswith(f"{species} ") for name in taxa))
