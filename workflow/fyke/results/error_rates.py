"""Joins the error rates of the denoising shards into one table."""

from pathlib import Path

from fyke.core.frames import read_parquet, write_parquet
from fyke.core.schemas import ERROR_RATES


def join_error_rates(shard_paths: list[Path], path: Path) -> None:
    """Write the rows of `shard_paths` in an order that does not depend on the number of shards."""
    write_parquet(path, read_parquet(shard_paths).sort_values(ERROR_RATES.names), ERROR_RATES)
