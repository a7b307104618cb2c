"""What the reads jobs found out about each library's layout, for the console and the report."""

import json
from collections import defaultdict
from collections.abc import Container
from pathlib import Path

from fyke.core.atomic import write_text
from fyke.reads.statistics import load_statistics


def write_read_notes(statistics_paths: list[Path], libraries: Container[str], path: Path) -> None:
    """Write each distinct note on `libraries` as a JSON key, with the names of its libraries."""
    libraries_by_note = defaultdict(list)
    for entry in sorted(load_statistics(statistics_paths), key=lambda entry: entry.library):
        for note in entry.notes if entry.library in libraries else ():
            libraries_by_note[note].append(entry.library)
    write_text(path, json.dumps(libraries_by_note))


def load_read_notes(path: Path) -> list[tuple[str, list[str]]]:
    """Return each note with its libraries, those of the most libraries first."""
    return sorted(json.loads(path.read_bytes()).items(), key=lambda item: (-len(item[1]), item[0]))
