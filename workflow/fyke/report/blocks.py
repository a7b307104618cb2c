"""The content blocks of an HTML page. Their text is plain, and is escaped on rendering."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from numbers import Integral, Real
from typing import Any

from markupsafe import Markup, escape

MAX_TABLE_ROWS = 2500
MAX_NOWRAP_LENGTH = 14  # a cell of up to this many characters is never wrapped


class ScientificName(str):
    """Text that is shown in italics."""


class Dna(str):
    """A sequence cell: it is shown truncated, and one click selects all of it."""


class Id(str):
    """An identifier cell: like `Dna`, but narrower."""


CELL_CLASSES = {ScientificName: "scientific-name", Dna: "dna", Id: "dna id"}


def italicise_names(text: str, names: Iterable[str]) -> Markup:
    """Escape `text`, and set each of `names` that is a `ScientificName` in italics."""
    scientific_names = [name for name in names if isinstance(name, ScientificName)]
    if not scientific_names:
        return escape(text)
    # The longest goes first, since a genus name is a substring of its species' names.
    longest, *others = sorted(scientific_names, key=len, reverse=True)
    parts = (italicise_names(part, others) for part in text.split(longest))
    return Markup("<i>{}</i>").format(longest).join(parts)


def mark_inferred(name: str, inferred: bool) -> str:
    """Append `(inferred)` to the name of a species that has no reference barcode."""
    return f"{name} (inferred)" if inferred else name


def format_taxon(name: str, rank: str, inferred: bool = False) -> str:
    """Return the name of a taxon for display: a `ScientificName` at genus rank or below."""
    name = mark_inferred(name, inferred)
    return ScientificName(name) if rank in ("genus", "subgenus", "species", "subspecies") else name


@dataclass(frozen=True)
class Text:
    """A paragraph. The `kind` "lead" is larger, and one click selects all of a "quote"."""

    text: str
    kind: str = ""


@dataclass(frozen=True)
class Tiles:
    """Headline numbers, as formatted values by label."""

    values: Mapping[str, str]


@dataclass(frozen=True)
class Notice:
    """A highlighted message: a warning if `serious`, and otherwise a remark."""

    title: str
    text: str
    serious: bool = True


@dataclass(frozen=True)
class Figure:
    """An inline SVG image. `name` is its element id and the stem of its file name."""

    name: str
    svg: str
    caption: str


@dataclass(frozen=True)
class Table:
    """A sortable, searchable table.

    Attributes
    ----------
    columns
        A data frame, or a mapping from headings to columns of equal length. NaN is shown empty.
    formats
        The format specification of numeric columns, by heading.
    file
        The result file that holds the complete table.
    max_rows
        The number of rows after which the table on the page is truncated.
    """

    caption: str
    columns: Any
    formats: Mapping[str, str] = field(default_factory=dict)
    file: str = ""
    max_rows: int = MAX_TABLE_ROWS

    @property
    def row_count(self) -> int:
        return len(self.columns[next(iter(self.columns))])

    def format_cells(self) -> dict[str, list[tuple[str, str]]]:
        """Return the CSS class and the text of each cell, by heading, without empty columns."""
        columns = {
            heading: [
                _format_cell(value, self.formats.get(heading))
                for value in islice(self.columns[heading], self.max_rows)
            ]
            for heading in self.columns
        }
        return {name: cells for name, cells in columns.items() if any(text for _, text in cells)}


def _format_cell(value: Any, spec: str | None) -> tuple[str, str]:
    if isinstance(value, str):
        is_nowrap = len(value) <= MAX_NOWRAP_LENGTH and (" " in value or "-" in value)
        return CELL_CLASSES.get(type(value), "nowrap" if is_nowrap else ""), value
    if not isinstance(value, Real) or math.isnan(value):
        return "number", ""
    return "number", format(value, spec or ("," if isinstance(value, Integral) else "z.2f"))


@dataclass(frozen=True)
class Collapsible:
    """Blocks that are hidden until the reader clicks on `title`."""

    title: str
    blocks: Sequence[Block]


Block = Text | Tiles | Notice | Figure | Table | Collapsible


@dataclass(frozen=True)
class Section:
    """A titled part of the page. A section without blocks is omitted."""

    title: str
    blocks: Sequence[Block]


def iterate_figures(blocks: Iterable[Block]) -> Iterator[Figure]:
    """Yield the figures among `blocks`, including those inside a `Collapsible`."""
    for block in blocks:
        if isinstance(block, Figure):
            yield block
        elif isinstance(block, Collapsible):
            yield from iterate_figures(block.blocks)
