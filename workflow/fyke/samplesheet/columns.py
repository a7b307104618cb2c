"""The columns of a sample sheet, their synonyms, and the detection of misspelled headings."""

import re
from dataclasses import replace

from fyke.core.errors import DataError
from fyke.core.table_reader import Table, find_similar_keys, make_column_key, make_misspelling_error

TAGS = ("forward_tag", "reverse_tag")
PRIMERS = ("forward_primer", "reverse_primer")
LOCATION = ("site", "region", "latitude", "longitude")
COLUMNS = ("sample", "r1", "r2", "library", "pcr", *TAGS, *PRIMERS, "marker", "control", *LOCATION)

FASTQ_SUFFIX = re.compile(r"\.(fastq|fq)(\.(gz|bz2|xz|zst))?$", re.IGNORECASE)
CONTROL_BY_KEYWORD = {
    **dict.fromkeys(["negative", "negative_control", "neg", "blank", "ntc"], "negative"),
    **dict.fromkeys(["positive", "positive_control", "pos", "mock"], "positive"),
}

_DIRECTIONS = {"forward": ("forward", "fwd", "fw", "f"), "reverse": ("reverse", "rev", "rv", "r")}
KEY_BY_SYNONYM = {
    **{key: key for key in COLUMNS},
    **dict.fromkeys(["sample_id", "sampleid", "sample_name", "samples"], "sample"),
    **{
        template.format(mate): f"r{mate}"
        for template in ("read{}", "read_{}", "fastq{}", "fastq_{}", "fq{}")
        for mate in "12"
    },
    **{
        template.format(synonym, part): f"{direction}_{part}"
        for direction, synonyms in _DIRECTIONS.items()
        for synonym in synonyms
        for part in ("tag", "primer")
        for template in ("{0}_{1}", "{0}{1}", "{1}_{0}", "{1}{0}")
    },
    "lat": "latitude",
    **dict.fromkeys(["lon", "long", "lng"], "longitude"),
}


def standardise_headings(table: Table) -> Table:
    """Replace a synonym such as `tag_fwd` by its key, unless another heading has that key too."""
    keys = [KEY_BY_SYNONYM.get(key) for key in table.keys]
    headings = [
        key if key and key not in table and keys.count(key) == 1 else heading
        for heading, key in zip(table.headings, keys, strict=True)
    ]
    return replace(table, headings=tuple(headings))


def get_extra_columns(table: Table) -> dict[str, list[str]]:
    """Return the user's own columns, which are passed through to the results, by heading."""
    extra_columns: dict[str, list[str]] = {}
    for index, (heading, key) in enumerate(zip(table.headings, table.keys, strict=True)):
        if heading and key not in COLUMNS:
            name = f"{heading}_{index + 1}" if heading in extra_columns else heading
            extra_columns[name] = table.get_column_at(index)
    return extra_columns


def find_misspelled_columns(table: Table) -> list[DataError]:
    """Return an error for each extra column that was probably meant as a missing known one."""
    # `altitude` resembles `latitude`, whose absence is reported anyway if there is a longitude.
    absent_keys = [key for key in COLUMNS if key not in table and key not in ("latitude", "pcr")]
    errors = []
    for heading, cells in get_extra_columns(table).items():
        key = make_column_key(heading)
        suggestions = find_similar_keys(key, absent_keys) or [
            column
            for column in _infer_keys_from_cells(key, set(cells) - {""})
            if column in absent_keys
        ]
        if suggestions:
            errors.append(make_misspelling_error(table.path, heading, suggestions))
    return errors


def _infer_keys_from_cells(key: str, cells: set[str]) -> tuple[str, ...]:
    if not cells:
        return ()
    if "tag" in key and all(re.fullmatch("(?i)[ACGT:]{4,}", cell) for cell in cells):
        return TAGS
    if "prim" in key and all(re.fullmatch("(?i)[ACGTRYSWKMBDHVNI]{12,}", cell) for cell in cells):
        return PRIMERS
    if all(FASTQ_SUFFIX.search(cell) for cell in cells):
        return ("r1", "r2")
    if re.search("control|ctrl|blank|neg", key):
        return ("control",)
    tokens = (token for cell in cells for token in make_column_key(cell).split("_"))
    if "type" in key and {"control", *CONTROL_BY_KEYWORD}.intersection(tokens):
        return ("control",)
    return ()
