"""`fyke train`."""

from pathlib import Path
from typing import Annotated

import typer

from fyke.cli.options import (
    Communities,
    ConfigFile,
    Cores,
    PrimerPair,
    Reference,
    Seed,
    Taxonomy,
    Tree,
)
from fyke.core.cores import count_usable_cores
from fyke.core.errors import UsageError


def train(
    method: Annotated[str, typer.Option(help="The method to fit.")],
    out: Annotated[Path, typer.Option(help="The model directory. An existing model is replaced.")],
    reference: Reference = None,
    taxonomy: Taxonomy = None,
    tree: Tree = None,
    communities: Communities = None,
    primers: PrimerPair = None,
    config: ConfigFile = None,
    seed: Seed = None,
    cores: Cores = None,
) -> None:
    """Fit a method to a reference, and save the model."""
    from fyke import api
    from fyke.pipeline.config import load_config
    from fyke.reference.stage import write_rejections

    overrides = {"methods": [method], "reference": reference, "taxonomy": taxonomy, "seed": seed}
    run_config = load_config(config, overrides | {"tree": tree, "communities": communities})
    if run_config.reference is None or len(run_config.methods) > 1:
        raise UsageError("Give one --method, and --reference or a config that names one.")
    [method] = run_config.methods
    model = api.train(
        method,
        run_config.reference_files,
        out,
        taxonomy=run_config.taxonomy,
        tree=run_config.tree,
        communities=run_config.communities,
        primers=primers,
        settings=run_config.get_method_settings(method).get_model_settings(),
        preparation=run_config.preparation.model_dump(),
        seed=run_config.seed,
        threads=cores or count_usable_cores(),
    )
    directory, record_count = Path(model), len(model.reference.ids)
    species_count = model.reference.taxonomy.ranks.count("species")
    print(f"Wrote {out}, from {record_count:,} records of {species_count:,} species.")
    rejected_path = directory.with_name(f"{directory.name}.rejected.tsv")
    if model.rejected or rejected_path.exists():
        write_rejections(rejected_path, model.rejected)
        print(f"{len(model.rejected):,} records could not be used: see {rejected_path}.")
    _report_name_matches(directory)


def _report_name_matches(model_directory: Path) -> None:
    """If the model stores name matches, print their counts and write the partial ones to a TSV."""
    from fyke.classifiers.name_matches import list_partial_matches, read_name_matches

    if matches := read_name_matches(model_directory):
        from fyke.core.frames import write_tsv  # imports pandas

        path = model_directory.with_name(f"{model_directory.name}.names.tsv")
        partial_matches = list_partial_matches(matches)
        write_tsv(path, partial_matches)
        counts = "; ".join(f"{len(names):,} in {sources}" for sources, names in matches.items())
        print(f"Names: {counts}. {path} lists the {len(partial_matches):,} that some source lacks.")
