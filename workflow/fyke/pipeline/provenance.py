"""Records of what each job ran on, and `provenance.json`, which gathers them."""

import json
import os
import platform
import sys
from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from fyke.core.atomic import write_text

PROVENANCE_FORMAT = 1


def write_job_record(path: Path) -> None:
    """Record the date, the device and the libraries that this process has imported."""
    record = {
        "date": _format_current_time(),
        "device": _describe_device(),
        "executable": sys.executable,
        "versions": {"python": platform.python_version(), **find_imported_versions()},
    }
    write_text(path, json.dumps(record))


def find_imported_versions() -> dict[str, str]:
    """Return the version of each distribution from which this process has imported a module.

    This reads the names of the metadata directories beside each module, and a distribution's file
    list only where no name matches. `importlib.metadata.packages_distributions` parses every
    distribution's files, which takes longer than many jobs.
    """
    modules_by_directory = defaultdict(set)
    for name, module in list(sys.modules.items()):
        is_top_level = "." not in name and not name.startswith("_")
        is_library = is_top_level and name != "fyke" and name not in sys.stdlib_module_names
        if is_library and (file := getattr(module, "__file__", None)):
            path = Path(file)
            entry = path.parent if path.stem == "__init__" else path
            modules_by_directory[entry.parent].add(entry.name)
    versions = {}
    for directory, entries in modules_by_directory.items():
        distributions = {
            path.stem.split("-")[0].lower(): path
            for path in directory.iterdir()
            if path.suffix in (".dist-info", ".egg-info") and "-" in path.stem
        }
        unmatched = {e for e in entries if e.removesuffix(".py").lower() not in distributions}
        imported_names = {entry.removesuffix(".py").lower() for entry in entries}
        for name, path in distributions.items():
            if name in imported_names or (unmatched and _provides_any(path, unmatched)):
                versions[name.replace("_", "-")] = path.stem.split("-")[1]
    return dict(sorted(versions.items()))


def _provides_any(metadata_directory: Path, entries: set[str]) -> bool:
    file_list = metadata_directory / "RECORD"
    text = b"\n" + file_list.read_bytes() if file_list.is_file() else b""
    return any(f"\n{entry}{end}".encode() in text for entry in entries for end in "/,")


def _describe_device() -> str:
    torch = sys.modules.get("torch")
    if torch and torch.cuda.is_initialized():
        return f"GPU: {torch.cuda.get_device_name()}, CUDA {torch.version.cuda}"
    model = platform.machine()
    if os.access("/proc/cpuinfo", os.R_OK):
        with Path("/proc/cpuinfo").open() as lines:
            names = (line.split(":")[1].strip() for line in lines if line.startswith("model name"))
            model = next(names, model)
    return f"CPU: {model}"


def _format_current_time() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def write_provenance(
    description: dict[str, Any], job_records: Iterable[Path], output_directory: Path, path: Path
) -> None:
    """Write `description` with the date and what the jobs of `job_records` ran on.

    Parameters
    ----------
    description
        `fyke`, `versions`, `settings` and `inputs`.
    job_records
        Files of `write_job_record` under `output_directory`. A job is named after its file.
    """
    jobs = {}
    for file in sorted(job_records):
        marker = file.relative_to(output_directory).parents[2]
        jobs[str(marker / file.stem)] = json.loads(file.read_bytes())
    # Jobs in different environments, or of different dates, may have used different versions.
    versions: dict[str, set[str]] = defaultdict(set)
    for record in [description, *jobs.values()]:
        for name, version in record["versions"].items():
            versions[name].update(version.split(", "))
    provenance = {
        "format": PROVENANCE_FORMAT,
        **description,
        "versions": {name: ", ".join(sorted(versions[name])) for name in sorted(versions)},
        "date": _format_current_time(),
        "devices": sorted({job["device"] for job in jobs.values()}),
        "jobs": jobs,
    }
    write_text(path, json.dumps(provenance, indent=2, ensure_ascii=False) + "\n")
