"""The stage that explains the detections of a method with prototypes."""

from pathlib import Path
from typing import Any, cast

from fyke.classifiers.explanations import (
    EXPLAINED_ASSIGNMENTS,
    PrototypeExplainer,
    explain_assignments,
    format_prototype_fasta,
)
from fyke.classifiers.stages import load_classifier
from fyke.core.atomic import write_text
from fyke.results.run_files import MethodFiles, RunFiles
from fyke.results.run_results import RunResults


def explain_detections(
    run_files: RunFiles,
    method_files: MethodFiles,
    settings: dict[str, Any],
    threads: int,
    explanations_path: Path,
    prototypes_path: Path,
) -> None:
    """Explain the most abundant sequence of each species as JSON, and export the prototypes."""
    [results] = RunResults(run_files, [method_files]).methods
    calls = results.representative_calls
    calls = calls[calls["rank"] == "species"].sort_values("taxon")
    sequences = calls["id"].map(results.sequences.table.set_index("id")["sequence"])
    assignments = list(zip(calls["id"], sequences, calls["taxon"], strict=True))
    # This job requests no GPU.
    classifier = load_classifier(cast(Path, method_files.model), settings | {"device": "cpu"})
    explainer = cast(PrototypeExplainer, classifier)
    explained = explain_assignments(explainer, assignments, threads)
    write_text(prototypes_path, format_prototype_fasta(explainer.get_prototypes()))
    write_text(explanations_path, EXPLAINED_ASSIGNMENTS.dump_json(explained).decode())
