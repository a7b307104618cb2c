"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

from fyke.core.errors import UsageError

Results = Annotated[Path | None, Option(help="The output directory.")]
Reference = Annotated[list[Path] | None, Option(help="The reference barcodes. May be repeated.")]
Taxonomy = Annotated[Path | None, Option(help="An NCBI taxdump or a table of taxa.")]
Tree = Annotated[Path | None, Option(help="For phylo: a Newick tree of species.")]
Communities = Annotated[Path | None, Option(help="For phylo: a table of site and species.")]
PrimerPair = Annotated[
    tuple[str, str] | None,
    Option(metavar="FORWARD REVERSE", help="Cut records to these primers' amplicon."),
]
ConfigFile = Annotated[Path | None, Option(help="A YAML file of settings.")]
Seed = Annotated[int | None, Option(help="The seed of every random draw.")]
Cores = Annotated[int | None, Option(min=1, help="Cores to use. Default: all.")]
Profile = Annotated[
    str, Option(metavar="local|slurm|DIR", help="Where jobs run: a Snakemake profile.")
]
Conda = Annotated[bool, Option("--conda", help="Run jobs in conda environments.")]
DryRun = Annotated[bool, Option("--dry-run", help="List the jobs and run none.")]


def check_output_path(option: str, output: Path | None, *inputs: Path | None) -> None:
    """Reject an `output` that is one of `inputs`, or lies inside one."""
    if output and any(output.resolve().is_relative_to(path.resolve()) for path in inputs if path):
        raise UsageError(f"{option} {output} would write over an input. Name another file.")
