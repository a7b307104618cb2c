"""The command line of a job, which calls one entry point of `jobs.py` or `evaluation_jobs.py`."""

import argparse
import inspect
import json
import signal
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn, get_args, get_origin

from fyke.core.errors import FykeError, print_error
from fyke.core.extras import EXTRA_MODULES, require_extra
from fyke.core.startup import exit_without_cleanup, reduce_gc_frequency
from fyke.pipeline import jobs
from fyke.pipeline.provenance import write_job_record


def main() -> NoReturn:
    """Run `[--threads N] [--record FILE] JOB [--PARAMETER VALUE...]...`."""
    reduce_gc_frequency()
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Python's handler would wait for worker threads
    parser = argparse.ArgumentParser(description="Run one job of a Fyke workflow.", add_help=False)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--record", type=Path, help="where to record the libraries and the device")
    parser.add_argument("job")
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    function = _find_entry_point(options.job)
    arguments = parse_job_arguments(function, options.arguments, options.threads)
    print(f"{options.job}, with {options.threads} threads of {sys.executable}", flush=True)
    try:
        _call_entry_point(function, arguments)
        if options.record:
            write_job_record(options.record)
    except (FykeError, OSError) as error:
        sys.exit(print_error(error))
    exit_without_cleanup(0)


def _call_entry_point(function: Callable[..., None], arguments: dict[str, Any]) -> None:
    try:
        function(**arguments)
    except ModuleNotFoundError as error:  # plain Snakemake has not checked the extras beforehand
        for extra, module in EXTRA_MODULES.items():
            if error.name == module:
                require_extra(extra, "This job")
        raise


def _find_entry_point(job: str) -> Callable[..., None]:
    name = f"run_{job}"
    module = jobs if hasattr(jobs, name) else import_module("fyke.pipeline.evaluation_jobs")
    function: Callable[..., None] = getattr(module, name)
    return function


def parse_job_arguments(
    function: Callable[..., None], words: list[str], threads: int
) -> dict[str, Any]:
    """Parse an option for each parameter of `function`, by its annotation.

    A `list` takes any number of values, and an optional parameter or a `str` one or none. `Path`,
    `int` and `str` are given as they are, and any other type as JSON.
    """
    parser = argparse.ArgumentParser(prog=function.__name__, description=function.__doc__)
    parameters = inspect.signature(function).parameters
    for name, parameter in parameters.items():
        option, value_type = f"--{name.replace('_', '-')}", parameter.annotation
        settings: dict[str, Any] = {"required": True}
        if name == "threads":
            settings = {"default": threads}
        elif get_origin(value_type) is list:
            [value_type], settings["nargs"] = get_args(value_type), "*"
        elif type(None) in get_args(value_type):
            value_type, settings = get_args(value_type)[0], {"nargs": "?"}
        elif value_type is str:
            settings |= {"nargs": "?", "const": ""}
        convert = value_type if value_type in (Path, int, str) else json.loads
        parser.add_argument(option, type=convert, **settings)
    return vars(parser.parse_args(words))
