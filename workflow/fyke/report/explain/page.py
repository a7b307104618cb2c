"""Writes the page, with the sections for each kind of explanation that the classifier offers."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from fyke.classifiers.explanations import (
    PositionAttributor,
    PrototypeExplainer,
    format_prototype_fasta,
)
from fyke.classifiers.manifest import Manifest
from fyke.classifiers.model import Classifier
from fyke.core.atomic import write_text
from fyke.report.blocks import ScientificName, Section, Table, format_taxon
from fyke.report.explain.attribution import build_attribution_sections
from fyke.report.explain.prototypes import build_alignment_section, build_explanation_section
from fyke.report.formatting import floor_fractions
from fyke.report.html import render_page


def write_explanation_page(
    manifest: Manifest,
    classifier: Classifier,
    sequences: Sequence[str],
    assignments: pd.DataFrame,
    threads: int,
    page_path: Path,
    prototypes_path: Path | None = None,
    independent_path: Path | None = None,
) -> None:
    """Explain how `classifier` assigned `sequences`.

    Parameters
    ----------
    assignments
        The table of `fyke classify`, with a row for each sequence.
    prototypes_path, independent_path
        For a model with prototypes: a FASTA file to export them to, and a reference of independent
        sequences to align them with.
    """
    sections = [_build_assignments_section(assignments)]
    if isinstance(classifier, PositionAttributor):
        attribution = classifier.compute_attribution(sequences, threads)
        sections += build_attribution_sections(attribution, assignments)
    if isinstance(classifier, PrototypeExplainer):
        sections.append(build_explanation_section(classifier, sequences, assignments, threads))
        prototypes = classifier.get_prototypes()
        if independent_path:
            sections.append(build_alignment_section(prototypes, independent_path, manifest))
        if prototypes_path:
            write_text(prototypes_path, format_prototype_fasta(prototypes))
    title = f"The assignments of {manifest.method}, explained"
    write_text(page_path, render_page(title, sections, figure_files=False))


def _build_assignments_section(assignments: pd.DataFrame) -> Section:
    columns = {
        "Query": assignments["id"],
        "Taxon": list(map(format_taxon, assignments["taxon"], assignments["rank"], strict=True)),
        "Novel": ["yes" if is_novel else "no" for is_novel in assignments["novel"].fillna(False)],
        "Best species": list(map(ScientificName, assignments["best_species"])),
        "Probability": assignments["best_probability"],
        "Identity": floor_fractions(assignments["identity"]),
    }
    caption = "A novel sequence belongs to no species of the reference, whatever its best species."
    return Section("Assignments", [Table(caption, columns, {"Identity": ".1%"})])
