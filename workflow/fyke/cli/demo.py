"""`fyke demo`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from fyke.core.errors import UsageError

OWNERSHIP_FILE = ".fyke-demo"


def demo(
    out: Annotated[Path, Option(help="The directory for the survey and its results.")] = Path(
        "fyke-demo"
    ),
    methods: Annotated[
        str | None, Option(metavar="A,B|all", help="The methods to run. Default: those installed.")
    ] = None,
    seed: Annotated[int, Option(min=0, help="The seed of the simulation.")] = 1,
) -> None:
    """Run a simulated survey, and compare it with the truth."""
    from fyke.classifiers.registry import METHODS
    from fyke.cli.run import run_workflow
    from fyke.cli.snakemake import SnakemakeOptions
    from fyke.core.extras import get_install_command, is_extra_installed, require_extra
    from fyke.demo.simulate import simulate_survey
    from fyke.demo.truth import compare_with_truth
    from fyke.pipeline.config import load_config
    from fyke.pipeline.output_directory import check_output_directory
    from fyke.pipeline.run_config import resolve_run_config

    campaign = out / "campaign"
    if campaign.exists() and not (campaign / OWNERSHIP_FILE).exists():
        raise UsageError(f"{campaign} exists and is not the demo's. Choose another with --out.")
    has_networks = is_extra_installed("networks")
    installed = [name for name, method in METHODS.items() if has_networks or not method.network]
    options = {
        "samples": campaign / "samples.tsv",
        "reference": campaign / "reference.fasta",
        "checklist": campaign / "checklist.tsv",
        "tree": campaign / "tree.nwk",
        "communities": campaign / "communities.tsv",
        "methods": methods or installed,
        "out": out,
        "report": {"title": "A simulated survey of fictional fish"},
    }
    config = load_config(None, options)
    if not any(METHODS[method].uses_auxiliary_inputs for method in config.methods):
        config = load_config(None, options | {"tree": None, "communities": None})
    for method in config.methods:
        if METHODS[method].network:
            require_extra("networks", f"The method {method}")
    check_output_directory(out, [])
    campaign.mkdir(parents=True, exist_ok=True)
    (campaign / OWNERSHIP_FILE).touch()
    simulate_survey(campaign, seed)
    print(f"Simulated a survey in {campaign}. A first run also compiles Fyke's kernels.")
    run_workflow(resolve_run_config(config), SnakemakeOptions())
    print("\nAgainst the truth of the simulation:")
    for method in config.methods:
        print(compare_with_truth(out, campaign / "truth.tsv", method).summary)
    if not (methods or has_networks):
        print(f"\nTo try the neural network methods too: {get_install_command('networks')}")
