"""Writes the tables, the figures and the page of an evaluation."""

from pathlib import Path

from fyke.core.atomic import write_text
from fyke.core.frames import read_parquet, write_tsv
from fyke.evaluation.group_traits import describe_groups
from fyke.evaluation.outcomes import read_outcomes
from fyke.reference.barcodes import Reference
from fyke.report.evaluation.accuracy import report_accuracy
from fyke.report.evaluation.folds import report_baselines, report_noise_grid, report_sweeps
from fyke.report.evaluation.novelty import report_novelty
from fyke.report.evaluation.zero_shot import report_zero_shot
from fyke.report.html import render_page, write_figures

# The accuracy trials have by far the most rows, so only the columns in use are read.
ACCURACY_COLUMNS = ["method", "scheme", "seed", "noise", "rank", "truth", "best", "named"]
ACCURACY_COLUMNS += ["probability"]
FOLD_REPORTERS = {
    "baselines": report_baselines,
    "noise-grid": report_noise_grid,
    "sweeps": report_sweeps,
}


def write_evaluation(
    outcomes: list[Path],
    prepared: Path,
    clades: list[int],
    beta: float,
    page: Path,
    embedding: Path | None = None,
) -> None:
    """Write `page`, and beside it each experiment's tables and the directory `figures`.

    Parameters
    ----------
    outcomes
        The outcome files, each in a directory that is named after its experiment.
    prepared, clades
        The prepared reference, and the nodes of its groups in the experiment `novelty`.
    beta
        The beta of the F-beta that selects thresholds.
    embedding
        The projected species vectors, which the experiment `zero-shot` needs.
    """
    sections = []
    for experiment in dict.fromkeys(path.parent.name for path in outcomes):
        paths = [path for path in outcomes if path.parent.name == experiment]
        if experiment == "accuracy":
            report = report_accuracy(read_outcomes(paths, ACCURACY_COLUMNS), beta)
        elif experiment == "novelty":
            groups = describe_groups(Reference.load(prepared), clades)
            report = report_novelty(read_outcomes(paths), groups)
        elif experiment == "zero-shot":
            assert embedding
            report = report_zero_shot(read_outcomes(paths), read_parquet(embedding))
        else:
            report = FOLD_REPORTERS[experiment](read_outcomes(paths))
        sections += report.sections
        for name, content in report.files.items():
            if isinstance(content, str):
                write_text(page.with_name(name), content)
            else:
                write_tsv(page.with_name(name), content)
    write_figures(page.with_name("figures"), sections)
    write_text(page, render_page("Evaluation of the reference", sections))
