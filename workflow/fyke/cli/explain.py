"""`fyke explain`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fyke.cli.options import ConfigFile, Cores, check_output_path
from fyke.core.cores import count_usable_cores
from fyke.core.errors import UsageError, make_input_error
from fyke.core.extras import require_extra

MAX_QUERIES = 10_000


def explain(
    queries: Annotated[Path, Argument(help="FASTA, or a table of id and sequence.")],
    model: Annotated[Path, Option(help="A network's directory, from `fyke train` or from a run.")],
    out: Annotated[Path, Option(help="The HTML page to write.", dir_okay=False)],
    prototypes: Annotated[
        Path | None,
        Option(help="For a model with prototypes: write them as FASTA.", dir_okay=False),
    ] = None,
    independent: Annotated[
        Path | None,
        Option(help="For a model with prototypes: identified sequences to align them with."),
    ] = None,
    config: ConfigFile = None,
    cores: Cores = None,
) -> None:
    """Show which bases led a network to its assignments."""
    require_extra("networks", "fyke explain")
    from fyke import api
    from fyke.classifiers.manifest import read_manifest
    from fyke.classifiers.queries import read_queries
    from fyke.classifiers.registry import METHODS
    from fyke.classifiers.stages import load_classifier
    from fyke.pipeline.config import load_config
    from fyke.report.explain.page import write_explanation_page

    for option, path in (("--out", out), ("--prototypes", prototypes)):
        check_output_path(option, path, queries, model, config, independent)
    if prototypes and prototypes.resolve() == out.resolve():
        raise UsageError("--out and --prototypes name the same file.")
    manifest = read_manifest(model)
    method = manifest.method
    if not METHODS[method].explainable:
        supported = ", ".join(name for name in METHODS if METHODS[name].explainable)
        raise UsageError(f"{model} is a model of {method}. Give one of {supported}.")
    if (prototypes or independent) and not METHODS[method].prototypes:
        raise UsageError(f"A model of {method} has no prototypes to write or to check.")
    rows = read_queries(queries)
    if not 0 < len(rows) <= MAX_QUERIES:
        cause = f"it holds {len(rows):,} sequences"
        raise make_input_error(queries, cause, f"Give between 1 and {MAX_QUERIES:,} to explain")
    settings = load_config(config).get_method_settings(method).model_dump(exclude_unset=True)
    threads, sequences = cores or count_usable_cores(), [row.sequence for row in rows]
    assignments = api.classify(sequences, model, settings=settings, threads=threads)
    assignments["id"] = [row.id for row in rows]
    classifier = load_classifier(model, settings)
    write_explanation_page(
        manifest, classifier, sequences, assignments, threads, out, prototypes, independent
    )
    print(f"Wrote {out}.")
