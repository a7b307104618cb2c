"""Predictions as a Parquet file: a row per query, with its taxon probabilities in list columns."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from fyke.classifiers.predictions import EMPTY_PREDICTIONS, Predictions
from fyke.core.arrays import compute_offsets
from fyke.core.arrow import combine_chunks, convert_to_arrow, convert_to_numpy, make_string_array
from fyke.core.atomic import atomic_path

METADATA_KEY = b"predictions"


def write_predictions(path: Path, ids: Sequence[str], predictions: Predictions) -> None:
    """Write `predictions`, whose queries have the given `ids`."""
    probabilities = dict(predictions.take(np.arange(len(ids))).taxon_probabilities)
    row_counts = np.bincount(probabilities.pop("query"), minlength=len(ids))
    offsets = _to_arrow(compute_offsets(row_counts))
    columns = {"id": make_string_array(ids)}
    for name, column in probabilities.items():
        columns[name] = pa.LargeListArray.from_arrays(offsets, _to_arrow(column))
    for name, column in predictions.query_statistics.items():
        columns[name] = _to_arrow(column)
    metadata = json.dumps([predictions.has_probabilities, predictions.reported_columns])
    table = pa.Table.from_pydict(columns, metadata={METADATA_KEY: metadata})
    with atomic_path(path) as temporary_path:
        pq.write_table(table, temporary_path)


def read_predictions(paths: Sequence[Path]) -> tuple[list[str], Predictions]:
    """Return the sorted query ids of all shards, and their predictions in that order."""
    shards = [table for path in paths if len(table := pq.ParquetFile(path).read())]
    if not shards:
        return [], EMPTY_PREDICTIONS
    table = pa.concat_tables(shards).sort_by("id")
    probabilities, statistics = {}, {}
    for name in table.column_names[1:]:
        column = combine_chunks(table[name])
        if pa.types.is_large_list(column.type):
            probabilities["query"] = _to_numpy(column.value_parent_indices())
            probabilities[name] = _to_numpy(column.flatten())
        else:
            statistics[name] = _to_numpy(column)
    metadata = json.loads(table.schema.metadata[METADATA_KEY])
    return table["id"].to_pylist(), Predictions(probabilities, statistics, *metadata)


def _to_arrow(column: NDArray[Any]) -> pa.Array:
    """Convert a column, with NaN kept as a value."""
    return convert_to_arrow(column, is_null=np.zeros(len(column), bool))


def _to_numpy(column: pa.Array) -> NDArray[Any]:
    if pa.types.is_large_string(column.type):
        return np.array(column.to_pylist(), object)
    if pa.types.is_boolean(column.type):
        return convert_to_numpy(column.cast(pa.uint8())).astype(bool)
    return convert_to_numpy(column)
