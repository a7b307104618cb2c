"""The stage that compares a run's methods and writes its report."""

from pathlib import Path

from fyke.core.atomic import atomic_path, write_text
from fyke.core.frames import write_tsv
from fyke.ecology.comparison import Comparison
from fyke.ecology.settings import ComparisonSettings
from fyke.report.html import render_page, write_figures
from fyke.report.sections.agreement import build_agreement_section
from fyke.report.sections.checklist import build_checklist_section
from fyke.report.sections.composition import build_composition_section, build_rarefaction_section
from fyke.report.sections.error_rates import build_error_rates_section
from fyke.report.sections.methods import build_methods_section
from fyke.report.sections.ordination import build_ordination_section
from fyke.report.sections.prototypes import build_prototypes_section
from fyke.report.sections.rank_agreement import build_rank_agreement_section
from fyke.report.sections.reads import build_curation_section, build_reads_section
from fyke.report.sections.summary import build_summary_section
from fyke.report.sections.taxa import build_samples_section, build_taxa_section
from fyke.report.sections.unassigned import build_novel_section, build_unassigned_section
from fyke.report.sections.validation import (
    build_audit_section,
    build_controls_section,
    build_name_matches_section,
)
from fyke.report.settings import ReportSettings
from fyke.results.run_files import MethodFiles, RunFiles
from fyke.results.run_results import RunResults

SECTION_BUILDERS = (
    build_summary_section,
    build_taxa_section,
    build_samples_section,
    build_reads_section,
    build_error_rates_section,
    build_curation_section,
    build_controls_section,
    build_composition_section,
    build_rarefaction_section,
    build_novel_section,
    build_unassigned_section,
    build_ordination_section,
    build_agreement_section,
    build_rank_agreement_section,
    build_checklist_section,
    build_name_matches_section,
    build_prototypes_section,
    build_audit_section,
    build_methods_section,
)


def write_report(
    run: RunFiles,
    methods: list[MethodFiles],
    settings: ReportSettings,
    comparison: ComparisonSettings,
    seed: int,
    threads: int,
    page: Path,
    figures: Path,
    tables: Path,
) -> None:
    """Write the HTML file `page`, and replace the directories `figures` and `tables`.

    The page presents the first of `methods`, and compares the others with it. `seed` determines
    the permutations of the Mantel tests.
    """
    results = RunResults(run, methods)
    analyses = Comparison(results, comparison, seed, threads)
    sections = [build_section(results, analyses) for build_section in SECTION_BUILDERS]
    with atomic_path(tables) as temporary:
        temporary.mkdir()
        for name, table in analyses.tables.items():
            write_tsv(temporary / f"{name}.tsv", table)
    write_figures(figures, sections)
    write_text(page, render_page(settings.title, sections))
