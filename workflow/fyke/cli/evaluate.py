"""`fyke evaluate`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Context, Option

from fyke.cli.options import (
    Communities,
    Conda,
    ConfigFile,
    Cores,
    DryRun,
    PrimerPair,
    Profile,
    Reference,
    Seed,
    Taxonomy,
    Tree,
)
from fyke.core.errors import UsageError

if TYPE_CHECKING:
    from fyke.cli.snakemake import SnakemakeOptions
    from fyke.pipeline.config import Config
    from fyke.pipeline.evaluation import EvaluationConfig


def evaluate(
    context: Context,
    out: Annotated[Path, Option(help="The output directory.")],
    reference: Reference = None,
    taxonomy: Taxonomy = None,
    tree: Tree = None,
    communities: Communities = None,
    methods: Annotated[
        str | None,
        Option(
            metavar="A,B|all",
            help="Default: those of a run, and the usual networks.",
        ),
    ] = None,
    primers: PrimerPair = None,
    experiments: Annotated[
        str | None,
        Option(
            metavar="A,B",
            help="By default accuracy, novelty, zero-shot. Also baselines, noise-grid, sweeps.",
        ),
    ] = None,
    fragment: Annotated[
        list[int] | None,
        Option(min=0, help="A length to cut the marker to, or 0 for none. Default: 300 and 150."),
    ] = None,
    groups: Annotated[
        str | None, Option(metavar="RANK", help="Test unknown species within each taxon of a rank.")
    ] = None,
    splits: Annotated[int, Option(min=0, help="The number of random splits.")] = 3,
    config: ConfigFile = None,
    seed: Seed = None,
    cores: Cores = None,
    profile: Profile = "local",
    conda: Conda = False,
    dry_run: DryRun = False,
) -> None:
    """Measure how accurately each method classifies a reference's own barcodes."""
    from fyke.api import parse_primers
    from fyke.classifiers.registry import METHODS
    from fyke.cli.snakemake import SnakemakeOptions
    from fyke.core.extras import require_extra
    from fyke.evaluation.experiments import (
        EXPERIMENT_EXTRAS,
        EvaluationRequest,
        parse_experiments,
        plan_experiments,
    )
    from fyke.pipeline.config import load_config
    from fyke.pipeline.evaluation import (
        NOVELTY_SUMMARY,
        PAGE,
        build_evaluation_config,
        check_output_directory,
    )
    from fyke.reference.prepare import load_reference

    options = {"reference": reference, "taxonomy": taxonomy, "methods": methods, "seed": seed}
    run_config = load_config(config, options | {"tree": tree, "communities": communities})
    if run_config.reference is None:
        raise UsageError("Give --reference, or a config that names one.")
    snakemake_options = SnakemakeOptions(profile, cores, conda, dry_run, context.obj or ())
    experiment_names = parse_experiments(experiments)
    for name in experiment_names:
        if name in EXPERIMENT_EXTRAS and not conda:
            require_extra(EXPERIMENT_EXTRAS[name], f"The experiment {name}")
    method_names = select_methods(run_config, conda)
    check_output_directory(out)

    # The trials depend on the reference, so it is loaded here as well as in the workflow.
    primer_pairs = (parse_primers(*primers),) if primers else ()
    records, rejections = load_reference(
        run_config.reference_files, run_config.taxonomy, primer_pairs, run_config.preparation
    )
    request = EvaluationRequest(
        records,
        method_names,
        {name: run_config.get_method_settings(name).model_dump(mode="json") for name in METHODS},
        range(run_config.seed, run_config.seed + splits),
        fragment or None,
        groups,
    )
    trials = plan_experiments(request, experiment_names)
    evaluation = build_evaluation_config(run_config, primer_pairs, request, trials)
    if rejections:
        print(f"{len(rejections):,} records could not be used: see {out / 'rejected.tsv'}.")
    run_workflow(evaluation, out.resolve(), snakemake_options, run_config.sharding.shards)
    if not snakemake_options.shows_output:
        if "novelty" in trials:
            print((out / NOVELTY_SUMMARY).read_text(encoding="utf-8"), end="")
        print(f"Wrote {out / PAGE}.")


def select_methods(config: Config, conda: bool) -> tuple[str, ...]:
    """Return the requested methods, or else the default ones whose extra is installed.

    The defaults are those of a run, DEFAULT_NETWORK and, given a tree or communities, the methods
    that use them. With `conda`, the jobs' environments provide every extra.
    """
    from fyke.classifiers.registry import DEFAULT_NETWORK, METHODS
    from fyke.core.extras import get_install_command, is_extra_installed, require_extra
    from fyke.evaluation.experiments import list_zero_shot_methods

    if "methods" in config.model_fields_set:
        for name in config.methods:
            if METHODS[name].network and not conda:
                require_extra("networks", f"The method {name}")
        return config.methods
    names = [*config.methods, DEFAULT_NETWORK]
    if config.tree or config.communities:
        names += list_zero_shot_methods(METHODS)
    if conda or is_extra_installed("networks"):
        return tuple(names)
    skipped = [name for name in names if METHODS[name].network]
    print(
        f"Skipping {' and '.join(skipped)}: the extra 'networks' is not installed. "
        f"Install it with: {get_install_command('networks')}"
    )
    return tuple(name for name in names if name not in skipped)


def run_workflow(
    evaluation: EvaluationConfig,
    directory: Path,
    options: SnakemakeOptions,
    shards: int | Literal["auto"],
) -> None:
    """Run evaluate.smk in `directory`. On a cluster, pack each group into `shards` jobs."""
    from fyke.cli.snakemake import run_snakemake
    from fyke.pipeline.evaluation import submits_to_cluster
    from fyke.pipeline.output_directory import TRIALS_DIRECTORY

    if not options.is_read_only:
        # This marks the directory as an evaluation's, even if no job gets to run.
        (directory / TRIALS_DIRECTORY).mkdir(parents=True, exist_ok=True)
    arguments = []
    if submits_to_cluster(options.profile_directory):
        arguments = evaluation.list_group_arguments(shards)
        # The jobs of a group run in parallel up to `--cores`, and their GPU requests add up. With
        # as many cores as one network's threads, the networks run in turn on one GPU.
        cores = min(evaluation.network_threads, options.cores or evaluation.network_threads)
        options = replace(options, cores=cores)
    config = evaluation.model_dump(mode="json")
    run_snakemake("workflow/evaluate.smk", config, directory, options, arguments)
