"""Lists, measures and checksums input files."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

# Assumed ratios, by file suffix.
COMPRESSION_RATIOS = dict.fromkeys([".gz", ".bz2", ".xz", ".zip", ".qza", ".xlsx"], 6)


def list_files(source: Path) -> list[Path]:
    """Return `source` itself or, for a directory, the non-hidden files directly in it."""
    if not source.is_dir():
        return [source]
    return sorted(path for path in source.glob("[!.]*") if path.is_file())


def get_file_signature(source: Path) -> list[tuple[int, int]]:
    """Return the size and modification time of each file of `source`.

    Comparing signatures also detects a file that was replaced by an older one.
    """
    return [(status.st_size, status.st_mtime_ns) for status in map(Path.stat, list_files(source))]


def estimate_uncompressed_mb(sources: Iterable[Path]) -> float:
    """Estimate the uncompressed size of files and directories, in megabytes."""
    files = [file for source in sources for file in list_files(source)]
    return sum(file.stat().st_size * COMPRESSION_RATIOS.get(file.suffix, 1) for file in files) / 1e6


def compute_checksum(path: Path) -> str:
    """Return the hexadecimal SHA-256 of a file."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
