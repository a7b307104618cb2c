"""`fyke classify`."""

from pathlib import Path
from typing import Annotated

import typer

from fyke.cli.options import ConfigFile, Cores, check_output_path
from fyke.core.cores import count_usable_cores


def classify(
    queries: Annotated[Path, typer.Argument(help="FASTA, or a table of id, sequence, sample.")],
    model: Annotated[Path, typer.Option(help="A model directory from `fyke train` or from a run.")],
    out: Annotated[Path, typer.Option(help="The tab-separated table to write.", dir_okay=False)],
    config: ConfigFile = None,
    preset: Annotated[str | None, typer.Option(help="`obitools`: ecotag's own answers.")] = None,
    cores: Cores = None,
) -> None:
    """Assign sequences to taxa with a saved model."""
    from fyke import api
    from fyke.classifiers.manifest import read_manifest
    from fyke.core.frames import write_tsv
    from fyke.core.ranks import UNKNOWN
    from fyke.pipeline.config import load_config

    check_output_path("--out", out, queries, model, config)
    method = read_manifest(model).method
    run_config = load_config(config, {"preset": preset})
    check_output_path("--out", out, run_config.checklist)
    table = api.classify(
        queries,
        model,
        settings=run_config.get_method_settings(method).model_dump(exclude_unset=True),
        checklist=run_config.checklist,
        threads=cores or count_usable_cores(),
    )
    write_tsv(out, table)
    species_count, unknown_count = (table["species"] != "").sum(), (table["taxon"] == UNKNOWN).sum()
    print(
        f"Wrote {out}: {len(table):,} sequences, "
        f"{species_count:,} with a species, {unknown_count:,} unknown."
    )
