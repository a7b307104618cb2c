"""Reads and validates the sequences that a user passes for classification."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from fyke.core.errors import make_input_error, raise_together
from fyke.reference.records import (
    ID_KEYS,
    MAX_BARCODE_LENGTH,
    SEQUENCE_KEYS,
    describe_invalid_bases,
    get_first_column,
    is_fasta,
    parse_fasta,
    parse_sequence_table,
    read_artifact_content,
)
from fyke.sequence.alphabet import normalise_sequence


class Query(NamedTuple):
    id: str
    sequence: str
    sample: str = ""


def read_queries(path: Path) -> list[Query]:
    """Read FASTA, or a table with the column `sequence` and optionally `id` and `sample`."""
    content = read_artifact_content(path)
    if isinstance(content, str) and not content.strip():
        return []
    if is_fasta(content):
        entries = parse_fasta(str(content))
        queries = [Query("".join(header.split()[:1]), sequence) for header, sequence in entries]
    else:
        table = parse_sequence_table(path, content, set(ID_KEYS))
        ids, sequences = get_first_column(table, ID_KEYS), get_first_column(table, SEQUENCE_KEYS)
        queries = list(map(Query, ids, sequences, table.get_column("sample"), strict=True))
    return validate_queries(queries, path)


def validate_queries(queries: Iterable[Query], source: Path | str) -> list[Query]:
    """Normalise `queries`, number those without an id, and report every invalid sequence."""
    normalised = [
        Query(query_id or str(number), normalise_sequence(sequence), sample)
        for number, (query_id, sequence, sample) in enumerate(queries, 1)
    ]
    errors = []
    for query_id, sequence, _ in normalised:
        cause = describe_invalid_bases(sequence)
        if len(sequence) > MAX_BARCODE_LENGTH:
            cause = f"it is longer than {MAX_BARCODE_LENGTH:,} bases"
        if cause:
            location = f"sequence {query_id[:100]}"
            errors.append(make_input_error(source, cause, "Correct or remove it", location))
    raise_together(errors)
    return normalised
