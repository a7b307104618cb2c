"""The description of a trial, and the one schema in which every trial records its results."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from fyke.classifiers.neural.settings import NETWORK_DETECTORS
from fyke.reference.taxonomy import ROOT

BASELINES = "baselines"  # in place of a method: all the k-mer classifiers of `baselines.py`
NEIGHBOUR_DETECTORS = ("k2p", "identity", "distance")  # these predict the nearest barcode's species
DETECTORS = ("divergence", *NETWORK_DETECTORS, "vote", *NEIGHBOUR_DETECTORS)
ACCEPTED_FRACTION = 0.95  # of the queries of known species, at which detectors are compared

type Scheme = Literal["split", "whole", "fold", "novelty", "zero-shot"]
type Database = Literal["sufficient", "small"]


@dataclass(frozen=True)
class Trial:
    """One model that is trained on part of the reference and classifies another part.

    Trials that differ only in `method`, `setting`, `value` and `train_noise` have the same
    training records and the same queries.

    Attributes
    ----------
    method
        A key of the registry, or BASELINES.
    scheme
        How the reference is split: see `runner.make_dataset`.
    fold, fold_count
        For the scheme `fold`: the held-out fold, and the number of folds.
    clade, length, database
        For the scheme `novelty`: the node of the taxonomy that the trial is confined to, the
        fragment length in bases (0 for the whole marker), and `small` to halve the training set.
    setting, value
        A setting of the method that the trial overrides; for the baselines `k`, the k-mer size.
    train_noise
        For the scheme `fold`: the index into TRAINING_NOISE that the model is trained with.
    """

    method: str
    scheme: Scheme
    seed: int
    fold: int = 0
    fold_count: int = 0
    clade: int = ROOT
    length: int = 0
    database: Database = "sufficient"
    setting: str = ""
    value: int | float = 0
    train_noise: int = 0


# A row for each query, noise level, context and rank. Taxa are lineages, empty for none.
OUTCOMES = pa.schema(
    [
        # The trial's fields, with the lineage of its clade as `group`.
        *((name, pa.string()) for name in ("method", "scheme", "group", "database", "setting")),
        *((name, pa.int64()) for name in ("seed", "fold", "length", "train_noise")),
        ("value", pa.float64()),
        ("model", pa.string()),  # the method, its variant in zero-shot trials, or the baseline
        ("noise", pa.int64()),  # an index into the dataset's `noise_levels`
        ("species", pa.string()),  # the query's true species
        ("known", pa.bool_()),  # whether the training set has a barcode of that species
        ("weighed", pa.string()),  # the context: "alone" or "in its sample"
        ("rank", pa.string()),
        ("truth", pa.string()),  # the true taxon at the rank
        ("best", pa.string()),  # the taxon of the most probable species: the forced choice
        ("named", pa.string()),  # the assigned taxon, if the assignment reaches the rank
        ("probability", pa.float64()),  # of `best`; null if the method gives none
        ("novel", pa.bool_()),
        # Null but for networks in the scheme `novelty`: the species of the nearest barcode, and
        # each detector's score minus its threshold for ACCEPTED_FRACTION (`distance` has none).
        ("nearest", pa.string()),
        *((name, pa.float64()) for name in DETECTORS),
    ]
)


def read_outcomes(paths: Iterable[Path], columns: Sequence[str] | None = None) -> pd.DataFrame:
    """Concatenate `columns` (by default all) of the outcome files at `paths`."""
    tables = [pq.ParquetFile(path).read(columns) for path in paths]
    outcomes: pd.DataFrame = pa.concat_tables(tables).to_pandas()
    return outcomes


def is_correct(outcomes: pd.DataFrame, column: str = "best") -> pd.Series[bool]:
    """Return whether `column` holds the true taxon. A query without one is never correct."""
    return (outcomes[column] == outcomes["truth"]) & (outcomes["truth"] != "")
