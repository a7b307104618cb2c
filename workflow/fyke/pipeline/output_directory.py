"""Ownership of the output directory: Fyke never replaces a file that it did not write."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

from fyke.core.errors import UsageError
from fyke.pipeline.paths import FORMAT_FILE, RESERVED_NAMES, UNFINISHED_NOTICE
from fyke.pipeline.rule_helpers import compute_digest

RESULT_FORMAT = 1
STATE_DIRECTORY = "work/state"  # see workflow/rules/state.smk
CONFIG_DIRECTORY = "work/configs"  # see cli/snakemake.py
RUNS_DIRECTORY = "work/runs"  # see run_lock.py
TRIALS_DIRECTORY = "work/trials"  # only in the output directory of `fyke evaluate`
MISSING_RECORDS_MESSAGE = (
    "Snakemake has lost its records of the earlier jobs, so it cannot tell which results are out "
    "of date. Run the same command again, which will repeat every job."
)


def check_output_directory(directory: Path, markers: Sequence[str]) -> None:
    """Reject a directory in which results would overwrite, or be mistaken for, other files."""
    if directory.is_file():
        raise UsageError(f"{directory} is a file. Name a directory for the results.")
    if (directory / TRIALS_DIRECTORY).exists():
        raise UsageError(f"{directory} holds an evaluation. Choose another directory.")
    format_file = directory / FORMAT_FILE
    if format_file.is_file() and format_file.read_text().strip() not in ("", str(RESULT_FORMAT)):
        raise UsageError(f"{directory} was written by a newer Fyke. Update, or use another --out.")
    # A run that was killed early has made only some of these.
    own_files = FORMAT_FILE, STATE_DIRECTORY, CONFIG_DIRECTORY, RUNS_DIRECTORY
    if any((directory / name).exists() for name in own_files) or _has_own_provenance(directory):
        if any(markers) and (directory / "report.html").exists():
            raise UsageError(
                f"{directory} holds the results of a run with one marker, which would be mistaken "
                "for those of this run with several. Choose another directory for the results."
            )
        return
    names = [name for name in (*RESERVED_NAMES, *markers) if name]
    if conflicts := [name for name in names if _has_content(directory / name)]:
        raise UsageError(
            f"{directory} already holds {', '.join(conflicts)}, which Fyke did not write and "
            "would replace. Choose another directory for the results."
        )


def get_state_file(directory: Path, working_directory: Path) -> str:
    """Return the file which shows that `directory` was written from `working_directory`."""
    return f"{STATE_DIRECTORY}/{compute_digest(os.path.relpath(working_directory, directory))}"


def is_unfinished(directory: Path) -> bool:
    return (directory / UNFINISHED_NOTICE).exists()


def _has_own_provenance(directory: Path) -> bool:
    """Recognise results whose `work` directory has been deleted."""
    try:
        provenance = json.loads((directory / "provenance.json").read_bytes())
    except OSError, ValueError:
        return False
    return isinstance(provenance, dict) and provenance.keys() >= {"format", "fyke", "settings"}


def _has_content(path: Path) -> bool:
    return any(path.iterdir()) if path.is_dir() else path.exists()
