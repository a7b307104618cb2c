"""Assignment of sequencing libraries to `reads` jobs."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from pathlib import Path

from fyke.samplesheet.design import Library


def compute_size_mb(libraries: Iterable[Library]) -> float:
    return sum(file.stat().st_size for library in libraries for file in library.files) / 1e6


def read_previous_batches(path: Path, batch_mb: float) -> dict[str, str]:
    """Return the batch of each library as stored at `path`, if that was for this `batch_mb`."""
    stored = json.loads(path.read_bytes()) if path.exists() else {}
    return dict(stored["batches"]) if stored.get("batch_mb") == batch_mb else {}


def format_batches(batches: dict[str, list[Library]], batch_mb: float) -> str:
    by_library = {library.name: batch for batch in batches for library in batches[batch]}
    return json.dumps({"batch_mb": batch_mb, "batches": by_library}, sort_keys=True)


def assign_batches(
    libraries: Sequence[Library],
    batch_mb: float,
    previous_batches: dict[str, str],
    markers_by_library: Mapping[str, Hashable],
) -> dict[str, list[Library]]:
    """Give each tagged library its own batch, and pack per-sample files up to `batch_mb`.

    A library stays in its batch of `previous_batches`, and a new library never joins an existing
    batch, so adding libraries rereads no FASTQ file. Libraries are packed together only if they
    hold the same markers, since each marker may have its own reading settings.
    """
    batches = defaultdict(list)
    open_batches: dict[Hashable, tuple[str, float]] = {}  # the name and the remaining megabytes
    for library in libraries:
        if library.name in previous_batches:
            batch = previous_batches[library.name]
        elif len(library.tag_pairs) > 1:
            batch = _make_batch_name(library.name, len(previous_batches))
        else:
            size_mb, markers = compute_size_mb([library]), markers_by_library.get(library.name)
            batch, remaining_mb = open_batches.get(markers, ("", 0))
            if size_mb > remaining_mb or not batch:
                batch = _make_batch_name(library.name, len(previous_batches))
                remaining_mb = batch_mb
            open_batches[markers] = batch, remaining_mb - size_mb
        batches[batch].append(library)
    return dict(batches)


def _make_batch_name(library: str, previous_library_count: int) -> str:
    """Return a readable name that is safe in a path and differs from those of earlier runs."""
    digest = hashlib.sha256(f"{library}\n{previous_library_count}".encode()).hexdigest()[:8]
    return "-".join([*re.findall(r"[A-Za-z0-9]+", library[:40]), digest])
