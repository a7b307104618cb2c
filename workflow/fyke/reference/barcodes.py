"""A prepared reference, which every method trains on, and its JSON file."""

import hashlib
import json
from dataclasses import astuple, dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fyke.core.atomic import write_text
from fyke.core.errors import make_input_error
from fyke.reference.taxonomy import Taxonomy
from fyke.samplesheet.design import Primers

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Reference:
    """Barcodes with their taxa.

    Attributes
    ----------
    ids
        The id of each record. Ids may repeat.
    sequences
        The barcode of each record: normalised, on the forward strand, without primers, and possibly
        with IUPAC ambiguity codes.
    taxa
        Each record's node in `taxonomy`, of shape (record_count,). It may be of any rank.
    primers
        The primer pairs to which the records were trimmed, if any.
    sources
        The names of the input files.
    synonyms
        The accepted name of each synonym, for the species of the reference's genera.
    """

    ids: list[str]
    sequences: list[str]
    taxa: NDArray[np.int32]
    taxonomy: Taxonomy
    primers: tuple[Primers, ...] = ()
    sources: tuple[str, ...] = ()
    synonyms: dict[str, str] = field(default_factory=dict)

    @cached_property
    def checksum(self) -> str:
        """The SHA-256 of the barcodes and lineages, independent of record order and file format."""
        records = zip(self.sequences, self.taxa.tolist(), strict=True)
        lines = sorted(
            f"{bases}\t{self.taxonomy.format_lineage(node)}\n" for bases, node in records
        )
        return hashlib.sha256("".join(lines).encode()).hexdigest()

    def save(self, path: Path) -> None:
        stored = {
            "format": FORMAT_VERSION,
            "ids": self.ids,
            "sequences": self.sequences,
            "taxa": self.taxa.tolist(),
            "taxonomy": self.taxonomy.to_json(),
            "primers": [astuple(pair) for pair in self.primers],
            "sources": self.sources,
            "synonyms": self.synonyms,
        }
        write_text(path, json.dumps(stored))

    @classmethod
    def load(cls, path: Path) -> Reference:
        stored = json.loads(path.read_bytes())
        if stored["format"] != FORMAT_VERSION:
            cause = f"the file has format version {stored['format']}, not {FORMAT_VERSION}"
            raise make_input_error(path, cause, "Delete it and run again")
        return cls(
            stored["ids"],
            stored["sequences"],
            np.array(stored["taxa"], np.int32),
            Taxonomy.from_json(stored["taxonomy"]),
            tuple(Primers(*pair) for pair in stored["primers"]),
            tuple(stored["sources"]),
            stored.get("synonyms", {}),
        )
