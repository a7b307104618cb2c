"""The entry points of the rules of workflow/evaluate.smk, in the manner of `jobs.py`."""

import shutil
from pathlib import Path

from fyke.pipeline.jobs import Json


def run_trials(
    trials: Json,
    settings: Json,
    prepared: Path,
    tree: Path | None,
    communities: Path | None,
    taxonomy: Path | None,
    threads: int,
    outcomes: Path,
) -> None:
    from fyke.classifiers.model import AuxiliaryInputs
    from fyke.evaluation import runner
    from fyke.evaluation.outcomes import Trial

    parsed = [Trial(**fields) for fields in trials]
    inputs = AuxiliaryInputs(tree, communities, taxonomy)
    checkpoints = outcomes.with_suffix(".checkpoints")
    runner.run_trials(parsed, settings, prepared, inputs, threads, checkpoints, outcomes)
    shutil.rmtree(checkpoints, ignore_errors=True)


def run_embedding(
    method: str,
    settings: Json,
    seed: int,
    prepared: Path,
    tree: Path | None,
    communities: Path | None,
    taxonomy: Path | None,
    threads: int,
    embedding: Path,
) -> None:
    from fyke.classifiers.model import AuxiliaryInputs
    from fyke.evaluation.runner import write_embedding

    inputs = AuxiliaryInputs(tree, communities, taxonomy)
    write_embedding(method, settings, seed, prepared, inputs, threads, embedding)


def run_evaluation_page(
    outcomes: list[Path],
    prepared: Path,
    clades: list[int],
    beta: Json,
    embedding: Path | None,
    page: Path,
) -> None:
    from fyke.report.evaluation.page import write_evaluation

    write_evaluation(outcomes, prepared, clades, beta, page, embedding)
