"""Runs one of Fyke's workflows with Snakemake, and turns a failure into one clear error."""

import os
import shutil
import signal
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, chdir, contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import IO, Any, TextIO

from fyke.cli.run_monitor import RunMonitor
from fyke.core.atomic import write_text
from fyke.core.cache_directory import get_cache_directory
from fyke.core.cores import count_usable_cores
from fyke.core.errors import DISK_FULL, ERROR_PREFIX, DataError, UsageError
from fyke.core.source import bundled
from fyke.core.startup import import_without_gc
from fyke.pipeline.output_directory import (
    CONFIG_DIRECTORY,
    MISSING_RECORDS_MESSAGE,
    STATE_DIRECTORY,
)
from fyke.pipeline.rule_helpers import compute_digest, format_json

LOG_FILE = "logs/snakemake.log"
SHOWN_LINE_COUNT = 25
MIN_FREE_BYTES = 1 << 16
DISK_FULL_MESSAGES = ("No space left", "disk is full", "Disk quota")
# The options under which Snakemake only reports on a workflow, by their argparse names.
READ_ONLY_MODES = (
    *("dryrun", "lint", "list_rules", "list_target_rules", "summary", "detailed_summary"),
    *("dag", "rulegraph", "filegraph", "d3dag"),
)


@dataclass(frozen=True)
class SnakemakeOptions:
    """The options of a `fyke` command that concern Snakemake."""

    profile: str = "local"
    cores: int | None = None
    conda: bool = False
    dry_run: bool = False
    extra_arguments: Sequence[str] = ()  # those after `--`

    def __post_init__(self) -> None:
        if not self.profile_directory.is_dir():
            raise UsageError(
                f"--profile {self.profile}: give local, slurm or a Snakemake profile's directory."
            )

    @property
    def profile_directory(self) -> Path:
        is_bundled = self.profile in ("local", "slurm")
        return bundled("profiles") / self.profile if is_bundled else Path(self.profile).resolve()

    @property
    def shows_output(self) -> bool:
        """Users who give arguments to Snakemake expect its own output."""
        return self.dry_run or bool(self.extra_arguments)

    @cached_property
    def is_read_only(self) -> bool:
        if self.dry_run or not self.extra_arguments:
            return self.dry_run
        parser = import_without_gc("snakemake.cli").get_argument_parser()
        parsed, _ = parser.parse_known_args(list(self.extra_arguments))
        return any(getattr(parsed, mode) for mode in READ_ONLY_MODES)

    def list_arguments(self) -> list[str]:
        arguments = [*self.extra_arguments, "--profile", str(self.profile_directory)]
        cores = self.cores or (count_usable_cores() if self.profile == "local" else None)
        if cores:
            arguments += ["--cores", str(cores)]
        if self.dry_run:
            arguments.append("--dry-run")
        if self.conda:
            arguments += ["--software-deployment-method", "conda"]
        return arguments


def run_snakemake(
    snakefile: str,
    config: dict[str, Any],
    output_directory: Path,
    options: SnakemakeOptions,
    default_arguments: Sequence[str] = (),
    fastq_mb: float = 0,
) -> None:
    """Run a workflow in this process, with `output_directory` as its working directory.

    Parameters
    ----------
    snakefile
        A path in the repository, such as "Snakefile".
    config
        The workflow's config. Its key `out` is set here.
    default_arguments
        Arguments for Snakemake, which those of the user override.
    fastq_mb
        The size of the FASTQ files that the run reads, for the progress bar.
    """
    # ./profiles/default belongs to another workflow, and RunLock replaces Snakemake's lock.
    arguments = ["--workflow-profile", "none", *default_arguments, *_redirect_cache(), "--nolock"]
    arguments += [*options.list_arguments(), "--snakefile", str(bundled(snakefile))]
    run = partial(_invoke_snakemake, arguments, config, output_directory, options, fastq_mb)
    error = run()
    if error and MISSING_RECORDS_MESSAGE in str(error):
        error = run()
    if error:
        raise error


def _invoke_snakemake(
    arguments: list[str],
    config: dict[str, Any],
    output_directory: Path,
    options: SnakemakeOptions,
    fastq_mb: float,
) -> UsageError | DataError | None:
    """Store the config, call Snakemake once, and return the error if it failed."""
    with ExitStack() as stack:
        config_directory = output_directory / CONFIG_DIRECTORY
        if options.is_read_only:
            config_directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            # Snakemake would create its working directory, and a directory of its own in it.
            if not (output_directory / STATE_DIRECTORY).exists():
                output_directory = config_directory
        config_file = _store_config(config | {"out": output_directory}, config_directory)
        paths = ["--configfile", str(config_file), "--directory", str(output_directory)]
        captured = stack.enter_context(tempfile.TemporaryFile("w+", errors="replace"))
        terminal = None if options.shows_output else stack.enter_context(_capture_output(captured))
        log = None if options.is_read_only else output_directory / LOG_FILE
        monitor = RunMonitor(output_directory, log, terminal, fastq_mb)
        with monitor, chdir(Path.cwd()):
            status = _call_main([*arguments, *paths, "--logger", "fyke"])
        sys.stderr.flush()
        captured.seek(0)
        output = captured.read() if status else ""
    return _describe_failure(status, output, monitor, output_directory) if status else None


def _redirect_cache() -> list[str]:
    """Move Snakemake's caches out of a read-only home, and return the arguments that help to."""
    cache = get_cache_directory()
    if cache.parent == Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"):
        return []
    os.environ["XDG_CACHE_HOME"] = str(cache)
    existing_environments = Path.home() / ".cache/fyke/conda"
    return [] if existing_environments.is_dir() else ["--conda-prefix", str(cache / "conda")]


def _store_config(config: dict[str, Any], directory: Path) -> Path:
    """Name the file after its content: the jobs of a run in progress read their file again."""
    path = directory / f"{compute_digest(config)}.json"
    if not path.exists():
        write_text(path, format_json(config))
    return path


@contextmanager
def _capture_output(file: IO[str]) -> Iterator[TextIO]:
    """Send the output of this process and its children to `file`, and yield the former stderr."""
    sys.stdout.flush()
    with open(os.dup(1), "w") as stdout, open(os.dup(2), "w") as stderr:  # noqa: PTH123
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
        try:
            yield stderr
        finally:
            sys.stdout.flush()
            os.dup2(stdout.fileno(), 1)
            os.dup2(stderr.fileno(), 2)


def _call_main(arguments: list[str]) -> int:
    """Return Snakemake's exit status. Raise Ctrl-C again, once it has cancelled its jobs."""
    snakemake, interrupts = import_without_gc("snakemake.cli"), []

    def record_interrupt(signal_number: int, _: object) -> None:
        interrupts.append(signal_number)
        raise KeyboardInterrupt

    previous_handler = signal.signal(signal.SIGINT, record_interrupt)
    try:
        snakemake.main(arguments)
    except SystemExit as exit_request:
        if not interrupts:
            return int(exit_request.code or 0)
    finally:
        signal.signal(signal.SIGINT, previous_handler)
    raise KeyboardInterrupt


def _describe_failure(
    status: int, output: str, monitor: RunMonitor, output_directory: Path
) -> UsageError | DataError:
    text = output + monitor.read_failed_logs()
    is_full = (
        output_directory.exists() and shutil.disk_usage(output_directory).free < MIN_FREE_BYTES
    )
    if is_full or any(message in text for message in DISK_FULL_MESSAGES):
        return DataError(DISK_FULL)
    lines = (line for line in text.splitlines() if line.startswith(ERROR_PREFIX))
    messages = [*(line.removeprefix(ERROR_PREFIX) for line in lines), *monitor.slurm_errors]
    if not messages:
        sys.stderr.writelines(output.splitlines(keepends=True)[-SHOWN_LINE_COUNT:])
        log = output_directory / LOG_FILE
        messages = [f"The run failed. {log} tells more." if log.exists() else "The run failed."]
    error_type = UsageError if status == UsageError.exit_status else DataError
    return error_type("\n".join(dict.fromkeys(messages)))
