"""Groups PCRs into batches: what was sequenced together, and so shares errors and contamination."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from fyke.core.table_reader import make_column_key
from fyke.samplesheet.design import Pcr

BatchKey = tuple[str, str]  # a tagged library and "", or "" and the value of the column `batch`


def list_batch_keys(columns: Mapping[str, Any]) -> list[BatchKey]:
    """Return the batch of each PCR.

    A batch is a library of several samples, or all libraries that hold one sample each, split by
    the sample sheet's `batch` column if it has one.

    Parameters
    ----------
    columns
        The columns `library` and `sample`, and the sheet's extra columns, with a value per PCR.
    """
    libraries = list(columns["library"])
    samples_by_library = defaultdict(set)
    for library, sample in zip(libraries, columns["sample"], strict=True):
        samples_by_library[library].add(sample)
    batch_columns = (columns[name] for name in columns if make_column_key(name) == "batch")
    return [
        (library, "") if len(samples_by_library[library]) > 1 else ("", batch)
        for library, batch in zip(
            libraries, next(batch_columns, [""] * len(libraries)), strict=True
        )
    ]


def join_replicate_batches(keys: Sequence[BatchKey], samples: Sequence[str]) -> list[int]:
    """Return each PCR's batch index, after joining the batches that hold PCRs of one sample.

    The indices are consecutive from 0, in the order of each joined batch's least key, so they
    depend neither on the order of the PCRs nor on the names of the samples.
    """
    parents = {key: key for key in keys}

    def find_root(key: BatchKey) -> BatchKey:
        while parents[key] != key:
            parents[key] = parents[parents[key]]
            key = parents[key]
        return key

    first_keys: dict[str, BatchKey] = {}
    for key, sample in zip(keys, samples, strict=True):
        root, other_root = sorted(map(find_root, (key, first_keys.setdefault(sample, key))))
        parents[other_root] = root
    indices = {root: index for index, root in enumerate(sorted(set(map(find_root, parents))))}
    return [indices[find_root(key)] for key in keys]


def index_denoising_batches(pcrs: Sequence[Pcr]) -> list[int]:
    """Return the index of the batch in which each of `pcrs` is denoised."""
    names = dict.fromkeys(name for pcr in pcrs for name in pcr.others)
    columns = {name: [pcr.others.get(name, "") for pcr in pcrs] for name in names}
    columns |= {"library": [pcr.library for pcr in pcrs], "sample": [pcr.sample for pcr in pcrs]}
    return join_replicate_batches(list_batch_keys(columns), columns["sample"])
