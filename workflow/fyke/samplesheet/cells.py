"""Parsers for each type of cell in a sample sheet. They raise `CellError` for an invalid value."""

import re
from contextlib import suppress

from fyke.core.table_reader import make_column_key, parse_number
from fyke.samplesheet.columns import CONTROL_BY_KEYWORD
from fyke.sequence.alphabet import MAX_PRIMER_LENGTH, find_invalid_characters, normalise_sequence
from fyke.sequence.primer_overlap import measure_3_prime_distances

MAX_TAG_LENGTH = 24
MIN_PRIMER_LENGTH = 8
MAX_LINKER_LENGTH = 40
MAX_PRIMERS_PER_CELL = 32
PLACEHOLDER = "FILL_IN"  # marks the cells of a drafted sheet that the user must fill in
_NULL_VALUES = {"", "-", "na", "n/a", "nan", "none"}
_FORMULA_ERRORS = {"#N/A", "#REF!", "#NAME?", "#VALUE!", "#DIV/0!", "#NUM!", "#NULL!"}
_END_LABELS = re.compile("^5['\u2019\u2032]|3['\u2019\u2032]$")
_DEGREE_MARKS = re.compile("[°º'\"\u2019\u201d\u2032\u2033]")


class CellError(Exception):
    """An invalid cell. The arguments are the cause and the remedy, as for `make_input_error`."""


def is_null(cell: str) -> bool:
    """Return whether `cell` means "no value". Names are not tested, since `NA` is a valid one."""
    return cell.casefold() in _NULL_VALUES


def parse_sample(cell: str) -> str:
    if cell in ("", PLACEHOLDER):
        raise CellError("the sample has no name", "Name it, or remove the row")
    return parse_name(cell)


def parse_name(cell: str) -> str:
    if re.search(r"[\x00-\x1f]", cell):
        raise CellError(f"{cell!r} holds an invisible character", "Retype it on one line")
    if cell in _FORMULA_ERRORS:  # as a name it would pool unrelated rows
        raise CellError(f"{cell} is a spreadsheet's error", "Correct the formula, or type the name")
    return cell


def parse_marker(cell: str) -> str:
    if cell and not re.fullmatch(r"\w[\w .+-]{0,59}", cell):
        remedy = "Use up to 60 letters, digits, spaces and . _ + -, starting with a letter or digit"
        raise CellError(f"the marker {cell!r} cannot name a directory of results", remedy)
    return cell


def parse_tag(cell: str) -> str:
    tag = _parse_bases(cell)
    if set(tag).difference("ACGT"):
        remedy = "Write the tag in A, C, G and T, without the random bases before it"
        raise CellError(f"{cell!r} is not an exact tag", remedy)
    if len(tag) > MAX_TAG_LENGTH:
        remedy = f"Give the {MAX_TAG_LENGTH} bases or fewer that directly precede the primer"
        raise CellError(f"the tag has {len(tag)} bases", remedy)
    return tag


def parse_primer(cell: str) -> str:
    """Return the normalised primer, or "" for a null cell."""
    primer = _parse_bases(cell)
    if invalid := find_invalid_characters(primer):
        remedy = "Write its sequence in IUPAC codes, with I for inosine"
        raise CellError(f"the primer {cell!r} holds {invalid!r}", remedy)
    if primer and not MIN_PRIMER_LENGTH <= len(primer) <= MAX_PRIMER_LENGTH:
        cause = (
            f"the primer has {len(primer)} bases, not {MIN_PRIMER_LENGTH} to {MAX_PRIMER_LENGTH}"
        )
        raise CellError(cause, "Give all that binds the template, without adapter or tag")
    return primer


def parse_primer_list(cell: str) -> tuple[str, ...]:
    """Return the primers of a cell, which must overlap each other, or ("",) for a null cell."""
    parts = [cell] if is_null(cell) else re.split(r"[,;|/+\n]", cell)
    primers = [primer for part in parts if part.strip() for primer in _parse_spaced_primers(part)]
    if len(primers) > MAX_PRIMERS_PER_CELL:
        cause = f"the cell lists {len(primers)} primers, more than {MAX_PRIMERS_PER_CELL}"
        raise CellError(cause, "Combine them with IUPAC codes")
    if not primers and not is_null(cell):
        raise CellError(f"{cell!r} holds no primer", "Write the sequence, or none")
    if (distances := measure_3_prime_distances(primers or [""])) is None:
        remedy = "List only variants of one primer in a cell, and give other pairs their own rows"
        raise CellError(f"the primers in {cell!r} do not overlap", remedy)
    return tuple(distances)


def _parse_spaced_primers(text: str) -> list[str]:
    """Spaces separate primers if the parts are overlapping primers, and otherwise group bases."""
    with suppress(CellError):
        primers = list(map(parse_primer, text.split()))
        if len(primers) > 1 and measure_3_prime_distances(primers):
            return primers
    return [parse_primer(text.strip())]


def parse_control(cell: str) -> str:
    """Return "negative", "positive", or "" for a sample."""
    keyword = make_column_key(cell)
    if keyword in CONTROL_BY_KEYWORD:
        return CONTROL_BY_KEYWORD[keyword]
    if cell.casefold() in {"no", "false", "0", "sample"} or (is_null(cell) and cell != "-"):
        return ""
    remedy = "Write negative or positive, and leave the cell empty for a sample"
    raise CellError(f"{cell!r} is not a type of control", remedy)


def parse_degrees(cell: str, limit: int, hemispheres: str) -> float | None:
    """Parse a coordinate within `limit` degrees of 0. `hemispheres` is "NS" or "EW"."""
    if is_null(cell):
        return None
    degrees = parse_number(cell.removesuffix("°"))
    if degrees is None:
        degrees = _parse_sexagesimal(cell.upper(), hemispheres)
    if degrees is None or abs(degrees) > limit:
        remedy = "Write decimal degrees, negative for south and west"
        raise CellError(f"{cell!r} is not a number from -{limit} to {limit}", remedy)
    return degrees


def _parse_sexagesimal(text: str, hemispheres: str) -> float | None:
    """Parse `4.47 S`, `S 4° 28.2'` or `4°28'12"S`. Return None for any other text."""
    marks = [character for character in text[:1] + text[-1:] if character in hemispheres]
    parts = _DEGREE_MARKS.sub(" ", text.strip(hemispheres)).replace(",", ".").split()
    if len(marks) != 1 or not re.fullmatch(r"(\d+ ){0,2}\d+(\.\d+)?", " ".join(parts)):
        return None
    if any(float(part) >= 60 for part in parts[1:]):
        return None
    degrees = round(sum(float(part) / 60**power for power, part in enumerate(parts)), 7)
    return degrees if marks[0] == hemispheres[0] else -degrees


def _parse_bases(cell: str) -> str:
    if cell == PLACEHOLDER:
        raise CellError("this is still to be filled in", "Write the sequence, or none")
    return "" if is_null(cell) else normalise_sequence(_END_LABELS.sub("", cell))
