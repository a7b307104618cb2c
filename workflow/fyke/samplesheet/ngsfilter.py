"""Reads the tag files of OBITools 1 (ngsfilter) and OBITools 4 (obimultiplex) as sample sheets."""

import re
from dataclasses import dataclass
from pathlib import Path

from fyke.core.content import Content
from fyke.core.errors import make_input_error, raise_together
from fyke.core.table_reader import Header, Table, find_header, make_column_key, parse_table
from fyke.samplesheet.cells import MAX_LINKER_LENGTH
from fyke.samplesheet.columns import KEY_BY_SYNONYM, PRIMERS, TAGS
from fyke.samplesheet.design import LinkerLengths, PrimerMix
from fyke.sequence.alphabet import normalise_sequence

TAG_PAIR_KEYS = ("sample_tag", "tags")
FIELDS = ("experiment", "sample", "sample_tag", *PRIMERS)
_PRIMER = re.compile("[ACGTURYSWKMBDHVNI]{12,}", re.IGNORECASE)
_BASES = re.compile(rf"[ACGT:]{{6,}}|.*{_PRIMER.pattern}.*", re.IGNORECASE)
_SPACER_PARAMETER = re.compile(r"@param\W+(?:(forward|reverse)_)?spacer\b(.*)", re.IGNORECASE)

Record = tuple[int, dict[str, str]]  # the row number, and the cells by key


@dataclass(frozen=True)
class TagFile:
    table: Table  # with the columns of a sheet
    spacers: dict[str, int]  # the bases between tag and primer, by "forward", "reverse" or a primer

    def get_linker_lengths(self, mix: PrimerMix) -> LinkerLengths:
        """A spacer of 0 is the default in OBITools' template, so it leaves detection enabled."""
        forward, reverse = (
            next((self.spacers[key] for key in keys if key in self.spacers), 0) or None
            for keys in ((*mix.forward, "forward"), (*mix.reverse, "reverse"))
        )
        return forward, reverse


def read_ngsfilter(path: Path, content: Content) -> TagFile | None:
    """Parse `content`, or return None if it is not a tag file."""
    header = find_header(content, {*KEY_BY_SYNONYM, *TAG_PAIR_KEYS})
    if header and len(_PRIMER.findall(" ".join(header.row[1][3:5]))) == 2:
        header = None  # a data row whose sample has the name of a column, such as R1
    keys = {
        KEY_BY_SYNONYM.get(key, key)
        for key in map(make_column_key, header.row[1] if header else ())
    }
    if keys.intersection(["r1", *TAGS]):
        return None
    lines = _list_lines(content)
    has_header = header is not None and not header.row[1][0].startswith("#") and "sample" in keys
    if header and has_header:
        if not keys.intersection(TAG_PAIR_KEYS):
            return None
        records = _parse_records_with_header(path, content, header)
    else:
        records = _parse_records_without_header(path, lines)
    if not records:
        return None
    for _, record in records:
        _convert_to_sheet_columns(record)
    headings = tuple(dict.fromkeys(key for _, record in records for key in record))
    rows = [(number, tuple(cells.get(key, "") for key in headings)) for number, cells in records]
    return TagFile(Table(path, headings, rows), _parse_spacers(path, lines))


def _list_lines(content: Content) -> list[tuple[int, str]]:
    if isinstance(content, str):
        return list(enumerate(content.split("\n"), 1))
    return [(number, "\t".join(cells)) for rows in content[:1] for number, cells in rows]


def _parse_records_with_header(path: Path, content: Content, header: Header) -> list[Record]:
    table = parse_table(path, content, header)
    renamed = {"tags": "sample_tag", "forward": PRIMERS[0], "reverse": PRIMERS[1]}
    columns = {renamed.get(key, key): table.get_column(key) for key in table.keys if key}
    records = []
    for index, (number, cells) in enumerate(table.rows):
        if not cells[0].startswith(("#", "@param")):
            record = {key: column[index] for key, column in columns.items()}
            annotations = "".join(cell for cell in cells if re.match(r"\s*[FT]?\s*@", cell))
            records.append((number, _parse_annotations(annotations) | record))
    return records


def _parse_records_without_header(path: Path, lines: list[tuple[int, str]]) -> list[Record]:
    records: list[Record] = []
    errors = []
    for number, line in lines:
        text, *annotations = re.split(r'(?<![^\s,;"FT])@', line.strip(), maxsplit=1)
        fields = _split_fields(text)
        is_title = not records and not any(map(_BASES.fullmatch, fields[2:]))
        if not any(fields) or fields[0].startswith("#") or is_title:
            continue
        if len(fields) < len(FIELDS) or not (records or any(map(_PRIMER.search, fields[3:5]))):
            cause = "this is neither a sheet's header nor a row of an ngsfilter file"
            remedy = "Give experiment, sample, tags, forward primer and reverse primer"
            errors.append(make_input_error(path, cause, remedy, f"row {number}"))
        record = dict(zip(FIELDS, fields, strict=False))
        records.append((number, _parse_annotations("".join(annotations)) | record))
    raise_together(errors)
    return records


def _split_fields(text: str) -> list[str]:
    """Split at tabs or commas, so that names may contain spaces, or else at white space."""
    for delimiter in "\t,;":
        fields = [field.strip().strip('"') for field in text.split(delimiter)]
        if len(fields) >= len(FIELDS) and fields[1] and len(fields[3].split()) == 1:
            return fields
    return [field.strip('",;') for field in text.split()]


def _parse_annotations(annotations: str) -> dict[str, str]:
    pairs = re.findall(r'(\w+)\s*=([^;"]*)', annotations)
    return {make_column_key(key): value.strip() for key, value in pairs}


def _convert_to_sheet_columns(record: dict[str, str]) -> None:
    forward, colon, reverse = record.pop("sample_tag").partition(":")
    record.update(forward_tag=forward, reverse_tag=reverse if colon else forward)
    control_type = record.get("control_type", "").casefold()
    if record.get("type", "").casefold() == "control":  # as metabaR marks them
        record.setdefault("control", "positive" if control_type == "positive" else "negative")


def _parse_spacers(path: Path, lines: list[tuple[int, str]]) -> dict[str, int]:
    """Parse `@param,forward_spacer,2`, `@param,spacer,2` and `@param,spacer,PRIMER,2`."""
    spacers: dict[str, int] = {}
    for number, line in lines:
        if parameter := _SPACER_PARAMETER.match(line.lstrip('" ')):
            *primers, length = re.findall(r"[\w.-]+", parameter[2].partition("#")[0]) or [""]
            if not re.fullmatch("[0-9]{1,2}", length) or int(length) > MAX_LINKER_LENGTH:
                cause = f"the spacer {length!r} is not a number from 0 to {MAX_LINKER_LENGTH}"
                remedy = "Give the number of bases between tag and primer"
                raise make_input_error(path, cause, remedy, f"row {number}")
            directions = [parameter[1].lower()] if parameter[1] else ["forward", "reverse"]
            keys = list(map(normalise_sequence, primers)) or directions
            spacers |= dict.fromkeys(keys, int(length))
    return spacers
