"""Ties each stage's golden output to the versions under which it was produced."""

import hashlib
import json

import pyarrow.parquet as pq

from fyke.classifiers.registry import METHODS
from fyke.pipeline.versions import STAGE_VERSIONS
from helpers.golden import GOLDEN

DIGESTS_FILE = GOLDEN / "digests.json"

# For each stage, the stages whose output it reads.
UPSTREAM = {
    "reads": [],
    "denoise": ["reads"],
    "sequence_tables": ["denoise"],
    "prepare": [],
    **{f"assign {method}": ["denoise", "prepare", method] for method in METHODS},
    "curate": ["sequence_tables", *(f"assign {method}" for method in METHODS)],
    "explain": ["curate"],
    "report": ["curate"],
    "exports": ["curate"],
}
GOLDEN_PATTERNS = {
    "sequence_tables": ["**/reads.tsv", "*/variants.*"],
    **{f"assign {method}": [f"*/{method}/assignments.tsv"] for method in METHODS},
    "curate": [f"**/{name}.tsv" for name in ("calls", "detections", "taxa", "removed", "pcrs")],
    "explain": ["**/prototypes.fasta"],
    "report": ["*/comparison/*"],
    "exports": ["*/motus.tsv", "*/asvs.*", "*/exports/**/*.*"],
}
# These stages write no table for users, so their output is taken from a default run.
WORK_PATTERNS = {
    "reads": "work/inserts/reads/*.parquet",
    "denoise": "work/inserts/shards/*.parquet",
    "prepare": "work/reference.json",
}


def get_versions(stage):
    """Return the version of `stage`, and of every stage and method that precedes it."""
    if stage in METHODS:
        return {stage: METHODS[stage].version}
    name = stage.split()[0]
    versions = {name: STAGE_VERSIONS[name]}
    for upstream in UPSTREAM[stage]:
        versions |= get_versions(upstream)
    return versions


def read_canonical_content(path):
    """Return a file's content, without the order of a Parquet file's rows, which threads decide."""
    if path.suffix != ".parquet":
        return path.read_bytes()
    return repr(sorted(tuple(row.values()) for row in pq.read_table(path).to_pylist())).encode()


def compute_stage_digests(default_output):
    """Return the digest and the versions of each stage, given the results of a default run."""
    digests = {}
    for stage in UPSTREAM:
        if stage in WORK_PATTERNS:
            paths = list(default_output.glob(WORK_PATTERNS[stage]))
        else:
            paths = [path for pattern in GOLDEN_PATTERNS[stage] for path in GOLDEN.glob(pattern)]
        assert paths, stage
        digest = hashlib.sha256(b"".join(map(read_canonical_content, sorted(paths))))
        digests[stage] = {"digest": digest.hexdigest()[:16], "versions": get_versions(stage)}
    return digests


def find_unversioned_changes(digests):
    """Return the stages whose output differs from the recorded one under the same versions."""
    recorded = json.loads(DIGESTS_FILE.read_text())
    return [
        stage
        for stage, entry in recorded.items()
        if digests[stage]["versions"] == entry["versions"] and digests[stage] != entry
    ]
