"""Compares the positive controls with their expected contents. This never affects filtering."""

from collections.abc import Container
from pathlib import Path

import numpy as np
import pandas as pd

from fyke.core.errors import make_input_error, raise_together
from fyke.core.table_reader import read_table
from fyke.reference.checklist import make_species_key
from fyke.results.run_results import RunResults, is_inferred
from fyke.sequence.alphabet import find_invalid_characters, normalise_sequence

TAXON_KEYS, SEQUENCE_KEYS = ("taxon", "species"), ("sequence", "asv")
COLUMNS = ["sample", "status", "expected", "named", "reads", "id", "inferred"]
FOUND, MISSING, UNEXPECTED = "found", "missing", "unexpected"


def read_expected(path: Path, samples: Container[str] | None = None) -> pd.DataFrame:
    """Read the table of `curation.expected` as the columns `sample`, `taxon` and `sequence`.

    A row with an empty `sample` applies to every positive control. If `samples` is given, any
    other sample name raises a `DataError`.
    """
    table = read_table(path, required=[], optional=["sample", *TAXON_KEYS, *SEQUENCE_KEYS])
    if not any(key in table for key in TAXON_KEYS + SEQUENCE_KEYS) or not len(table):
        remedy = "Add a `taxon` or `sequence` column"
        raise make_input_error(path, "it lists no taxon or sequence", remedy)
    sequence_key = table.find_key(SEQUENCE_KEYS)
    sequences = [normalise_sequence(text) for text in table.get_column(sequence_key)]
    sample_names, taxa = table.get_column("sample"), table.get_column(table.find_key(TAXON_KEYS))
    errors = [
        table.make_error(row, sequence_key, f"'{invalid}' is not a nucleotide code", "Correct it")
        for row, sequence in enumerate(sequences)
        if (invalid := find_invalid_characters(sequence))
    ]
    errors += [
        table.make_error(row, "sample", f"the sheet has no sample '{name}'", "Check its spelling")
        for row, name in enumerate(sample_names)
        if name and samples is not None and name not in samples
    ]
    raise_together(errors)
    rows = pd.DataFrame({"sample": sample_names, "taxon": taxa, "sequence": sequences})
    return rows[(rows["taxon"] != "") | (rows["sequence"] != "")].drop_duplicates()


def check_controls(run: RunResults) -> pd.DataFrame:
    """Build positive_controls.tsv: a row for each expected item, and for each unexpected MOTU.

    A sequence must match exactly. A taxon is found if a curated sequence is assigned within it.
    """
    if not run.files.expected:
        return pd.DataFrame(columns=COLUMNS)
    expected, rows = read_expected(run.files.expected), []
    if not run.methods:  # without assignments, a taxon can be neither found nor missing
        expected = expected[expected["sequence"] != ""]
    positives = set(run.samples["sample"][run.samples["control"] == "positive"])
    # The table serves all markers, so it may name samples that this marker lacks.
    for sample in sorted({*positives, *expected["sample"]} & {*run.samples["sample"]}):
        applies = expected["sample"].isin([sample, ""] if sample in positives else [sample])
        if not applies.any():
            continue
        observed = _get_sample_sequences(run, sample)
        lineages = [set(map(make_species_key, text.split(";"))) for text in observed["lineage"]]
        matched_motus: set[str] = set()
        for taxon, sequence in expected.loc[applies, ["taxon", "sequence"]].to_numpy():
            key = make_species_key(taxon)
            is_in_taxon = np.array([key in lineage for lineage in lineages], bool)
            matches = observed[observed["sequence"] == sequence if sequence else is_in_taxon]
            status = FOUND if len(matches) else MISSING
            rows.append((sample, status, taxon or sequence, *_summarise_sequences(matches)))
            matched_motus.update(matches["motu"])
        others = observed[~observed["motu"].isin(matched_motus)].groupby("motu", sort=False)
        rows += [(sample, UNEXPECTED, "", *_summarise_sequences(motu)) for _, motu in others]
    return pd.DataFrame(rows, columns=COLUMNS)


def _summarise_sequences(table: pd.DataFrame) -> tuple[str, int, str, bool]:
    """Return the last four COLUMNS: the total reads, and the first sequence's other values."""
    if table.empty:
        return "", 0, "", False
    first = table.iloc[0]
    return first["taxon"], table["reads"].sum(), first["motu"], is_inferred(table)[0]


def _get_sample_sequences(run: RunResults, sample: str) -> pd.DataFrame:
    """Return a sample's curated sequences with their calls in it, by descending reads."""
    reads = run.curated.pcr_counts @ np.asarray(run.pcrs["sample"] == sample, np.int64)
    table: pd.DataFrame = run.curated.table.assign(reads=reads)[reads > 0]
    if run.methods and (calls := run.primary_method.calls) is not None:
        sample_calls = calls[calls["sample"] == sample]
        table = table[["id", "sequence", "reads", "motu"]].merge(sample_calls, on="id")
    return table.sort_values("reads", ascending=False, kind="stable")
