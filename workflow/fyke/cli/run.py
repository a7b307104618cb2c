"""`fyke run` and `fyke check`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Context, Option

from fyke.cli.options import (
    Communities,
    Conda,
    ConfigFile,
    Cores,
    DryRun,
    Profile,
    Reference,
    Results,
    Taxonomy,
    Tree,
)
from fyke.core.errors import UsageError

if TYPE_CHECKING:
    from fyke.cli.snakemake import SnakemakeOptions
    from fyke.pipeline.run_config import RunConfig

MIN_CHECKED_FASTQ_MB = 2000


def run(
    context: Context,
    samples: Annotated[Path | None, Option(help="The sample sheet, or an ngsfilter file.")] = None,
    out: Results = None,
    reference: Reference = None,
    reads: Annotated[
        list[Path] | None, Option(metavar="R1 [R2]", help="FASTQ files, if the sheet names none.")
    ] = None,
    taxonomy: Taxonomy = None,
    checklist: Annotated[Path | None, Option(help="Species known from the regions.")] = None,
    tree: Tree = None,
    communities: Communities = None,
    methods: Annotated[str | None, Option(metavar="A,B|all", help="The methods to run.")] = None,
    model: Annotated[
        list[str] | None, Option(metavar="METHOD=DIR", help="A model to use, in place of training.")
    ] = None,
    preset: Annotated[
        str | None, Option(metavar="obitools", help="Only the classic steps and thresholds.")
    ] = None,
    config: ConfigFile = None,
    cores: Cores = None,
    profile: Profile = "local",
    conda: Conda = False,
    dry_run: DryRun = False,
) -> None:
    """Take raw reads to tables of taxa and a report."""
    options: dict[str, Any] = {
        "samples": samples,
        "out": out,
        "reference": reference,
        "reads": reads,
        "taxonomy": taxonomy,
        "checklist": checklist,
        "tree": tree,
        "communities": communities,
        "methods": methods,
        "models": dict(map(_parse_model_option, model)) if model else None,
        "preset": preset,
    }
    from fyke.cli.snakemake import SnakemakeOptions
    from fyke.pipeline.config import load_config
    from fyke.pipeline.run_config import resolve_run_config

    snakemake_options = SnakemakeOptions(profile, cores, conda, dry_run, context.obj)
    loaded_config = load_config(config, options)
    if context.command.name == "check":
        from fyke.pipeline.check import check_inputs

        summary = check_inputs(loaded_config)
        if not conda:
            resolve_run_config(loaded_config).require_installed_methods()
        print(*summary, "No faults found.", sep="\n")
    else:
        run_workflow(resolve_run_config(loaded_config), snakemake_options)


def run_workflow(run: RunConfig, options: SnakemakeOptions) -> None:
    """Check the inputs of a long run, run the workflow and print its summary."""
    from fyke.classifiers.registry import METHODS
    from fyke.cli.snakemake import run_snakemake
    from fyke.cli.summary import summarise_run
    from fyke.pipeline.batches import compute_size_mb
    from fyke.pipeline.output_directory import is_unfinished

    if not options.conda:
        run.require_installed_methods()
    for warning in run.list_warnings():
        print(warning)
    fastq_mb = compute_size_mb(run.sheet.libraries)
    trained_methods = (name for marker in run.markers for name in marker.trained_methods)
    trains_network = any(METHODS[name].network for name in trained_methods)
    # The jobs of a short run meet an error about as soon as the check would.
    if options.profile != "local" or trains_network or fastq_mb > MIN_CHECKED_FASTQ_MB:
        from fyke.pipeline.check import check_inputs

        check_inputs(run.config)
    passes = (run.list_libraries(*markers) for markers in run.group_by_reading().values())
    values = run.config.model_dump(exclude_unset=True)
    directory = run.output_directory
    run_snakemake(
        "Snakefile", values, directory, options, fastq_mb=sum(map(compute_size_mb, passes))
    )
    if not (options.shows_output or is_unfinished(directory)):
        print(summarise_run(run))


def _parse_model_option(text: str) -> tuple[str, str]:
    method, _, directory = text.partition("=")
    if not directory:
        raise UsageError(f"--model {text}: name the method too, as in --model cnn=DIR.")
    return method, directory
