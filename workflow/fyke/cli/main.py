"""The entry point. Commands import what is slow only when they run, so that help is quick."""

import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from fyke import __version__
from fyke.cli.classify import classify
from fyke.cli.demo import demo
from fyke.cli.evaluate import evaluate
from fyke.cli.explain import explain
from fyke.cli.init import init
from fyke.cli.run import run
from fyke.cli.train import train
from fyke.core.errors import FykeError, UsageError, print_error
from fyke.core.startup import exit_without_cleanup, reduce_gc_frequency

SNAKEMAKE_METAVAR = "[OPTIONS] [-- SNAKEMAKE ARGS]"
# The parser would keep the last value of each, and ignore the others.
SINGLE_INPUT_OPTIONS = ("--taxonomy", "--checklist", "--tree", "--communities", "--primers")

app = typer.Typer(
    help="eDNA metabarcoding from raw reads to species tables.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(demo)
app.command()(init)
app.command("check", help="Take run's arguments, and list every input error.")(run)
app.command(options_metavar=SNAKEMAKE_METAVAR)(run)
for command in (train, classify, explain):
    app.command()(command)
app.command(options_metavar=SNAKEMAKE_METAVAR)(evaluate)


def _show_version(is_requested: bool) -> None:
    if is_requested:
        print(f"fyke {__version__}")
        raise typer.Exit


@app.callback()
def _add_version_option(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    pass


def split_arguments(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return Fyke's own arguments, and those after `--`, which alone go to Snakemake."""
    own, forwarded = list(arguments), []
    if "--" in own and own[0] in ("check", "run", "evaluate"):
        own, forwarded = own[: own.index("--")], own[own.index("--") + 1 :]
    if "--reads" in own:  # `--reads R1 R2` becomes two options, since each takes one value
        index = own.index("--reads") + 2
        if index < len(own) and not own[index].startswith("-"):
            own.insert(index, "--reads")
    return own, forwarded


def main(arguments: Sequence[str] | None = None) -> int:
    """Return 0, 1 for bad data, 2 for bad usage or 130 for an interrupt."""
    if arguments is not None:
        return _run_command(arguments)
    reduce_gc_frequency()
    status = _run_command(sys.argv[1:])
    if "snakemake" in sys.modules:  # a normal exit would wait a second for its scheduler's timer
        exit_without_cleanup(status)
    return status


def _reject_repeated_options(arguments: Sequence[str]) -> None:
    names = [argument.partition("=")[0] for argument in arguments]
    for option in SINGLE_INPUT_OPTIONS:
        if names.count(option) > 1:
            raise UsageError(f"{option} is given {names.count(option)} times. Give it once.")


def _run_command(arguments: Sequence[str]) -> int:
    own, forwarded = split_arguments(arguments)
    try:
        _reject_repeated_options(own)
        app(own, prog_name="fyke", obj=forwarded)
    except SystemExit as exit_request:
        return int(exit_request.code or 0)
    except (FykeError, OSError) as error:
        return print_error(error)
    return 0
