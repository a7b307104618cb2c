"""What the rules of both workflows use: the job command, params, inputs and error reporting."""

import hashlib
import os
import re
import shlex
import shutil
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from fyke import __version__
from fyke.classifiers.registry import METHODS
from fyke.core.errors import FykeError, print_error
from fyke.core.files import get_file_signature, list_files
from fyke.core.source import PACKAGE, bundled
from fyke.pipeline.versions import STAGE_VERSIONS

UserFiles = Mapping[str, Path | list[Path] | None]  # by role, such as "reference"

WILDCARD_SYNTAX = re.compile(r"\{.*\}|<\w+>")


def get_job_command(wildcards: Any, threads: int) -> str:
    """Return the shell words that start a job of `pipeline/jobs.py`, for use as a param.

    The conda environments set FYKE_PYTHON to their own interpreter. Snakemake does not track a
    param that takes `threads`, so moving the installation reruns nothing.
    """
    python, launcher = shlex.quote(sys.executable), shlex.quote(str(PACKAGE / "launch.py"))
    return f"${{FYKE_PYTHON:-{python} -P}} {launcher} --threads {threads}"


def format_json(value: Any) -> str:
    return to_json(value, inf_nan_mode="null").decode()


def compute_digest(value: Any) -> str:
    """Return a short param that changes when `value` does."""
    return hashlib.sha256(format_json(value).encode()).hexdigest()[:16]


def compute_plan_digest(settings: Any, files: Iterable[Path]) -> str:
    """Return a digest of `settings`, the user's `files`, and the versions of Fyke's stages."""
    versions = __version__, STAGE_VERSIONS, [method.version for method in METHODS.values()]
    return compute_digest([settings, versions, list(map(get_file_signature, files))])


def match_any(names: Iterable[str]) -> str:
    """Return a wildcard constraint that matches `names`, and nothing if there are none."""
    return "|".join(["(?!)", *map(re.escape, names)])


def declare_inputs(get_files: Callable[[Any], UserFiles]) -> Callable[[Any], list[str]]:
    """Return an input function for the user's files that `get_files` gives for the wildcards.

    Snakemake rejects an input whose path looks like a wildcard, or whose modification time is in
    the future. Such a file is left out here, and is tracked by `describe_inputs` alone.
    """

    def list_inputs(wildcards: Any) -> list[str]:
        now = time.time()
        return [
            str(path)
            for path in _list_paths(get_files(wildcards))
            if not WILDCARD_SYNTAX.search(str(path))
            and all(file.stat().st_mtime <= now for file in [path, *list_files(path)])
        ]

    return list_inputs


def describe_inputs(get_files: Callable[[Any], UserFiles]) -> Callable[[Any], dict[str, Any]]:
    """Return a params function with the path of each single file by role, and a `signature`.

    The signature covers sizes and modification times. Unlike Snakemake's test for a newer input,
    it also changes when a file is replaced by an older one.
    """

    def describe(wildcards: Any) -> dict[str, Any]:
        files = get_files(wildcards)
        paths = {
            role: str(path or "") for role, path in files.items() if not isinstance(path, list)
        }
        signatures = [(path, get_file_signature(path)) for path in _list_paths(files)]
        return paths | {"signature": compute_digest(signatures)}

    return describe


def _list_paths(files: UserFiles) -> list[Path]:
    groups = (value if isinstance(value, list) else [value] for value in files.values() if value)
    return list(dict.fromkeys(path for group in groups for path in group))


@contextmanager
def exit_on_error() -> Iterator[None]:
    """Report an error in the user's input as one message, not as Snakemake's traceback."""
    try:
        yield
    except (FykeError, OSError) as error:
        sys.exit(print_error(error))


def install_slurm_status_wrappers() -> None:
    """Put the wrappers of `workflow/slurm-status` before `squeue` and `sacct` on PATH."""
    commands = {name: shutil.which(name) for name in ("squeue", "sacct")}
    if all(commands.values()) and "FYKE_SACCT" not in os.environ:
        os.environ.update({f"FYKE_{name.upper()}": str(path) for name, path in commands.items()})
        os.environ["PATH"] = f"{bundled('workflow/slurm-status')}{os.pathsep}{os.environ['PATH']}"
