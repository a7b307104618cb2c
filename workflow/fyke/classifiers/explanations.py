"""The two kinds of explanation that a classifier may offer: attributions and prototypes.

The report reads these records without PyTorch. Positions and prototype indices count from 0.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, runtime_checkable

from pydantic import TypeAdapter

from fyke.core.arrays import Floats


class Attribution(NamedTuple):
    """Scores along each query, of shape (query_count, width), with NaN beyond a query's end.

    Attributes
    ----------
    grad_cam
        The support for the most probable class, scaled to a maximum of 1 in each query.
    grad_energy
        The contribution to the energy, which supports a novel species, scaled likewise.
    variation
        The probability that two relatives of the most probable class differ at the position.
    """

    grad_cam: Floats
    grad_energy: Floats
    variation: Floats


@dataclass(frozen=True)
class Segment:
    """A substring of the barcode of a reference record."""

    taxon: str  # taxa that share the barcode are joined by semicolons
    record: str
    start: int
    bases: str


@dataclass(frozen=True)
class Prototype:
    number: int  # its index in the model, plus 1
    source: Segment


@dataclass(frozen=True)
class PrototypeMatch:
    """A prototype at the position of a query where its similarity is highest."""

    prototype: Prototype
    start: int
    similarity: float


@dataclass(frozen=True)
class LogitTerm:
    match: PrototypeMatch
    weight: float

    @property
    def contribution(self) -> float:
        return self.match.similarity * self.weight


@dataclass(frozen=True)
class ClassScore:
    """The `logit` of a taxon: the sum of the contributions of its terms, and of `remainder`."""

    taxon: str
    own_terms: list[LogitTerm]
    other_terms: list[LogitTerm]  # the largest terms of other taxa's prototypes
    remainder: float
    logit: float


@dataclass(frozen=True)
class PrototypeNeighbour:
    """A segment of the reference that is similar to a prototype, other than its source."""

    prototype: Prototype
    segment: Segment
    similarity: float


@dataclass(frozen=True)
class PrototypeExplanation:
    sequence: str  # the network's input: oriented, and truncated to its width
    scores: list[ClassScore]  # of the most probable class, and of the second if there is one
    most_activated: list[PrototypeMatch]
    neighbours: list[PrototypeNeighbour]  # of the prototypes of the most probable class


@dataclass(frozen=True)
class ExplainedAssignment:
    query_id: str
    sequence: str
    taxon: str
    explanation: PrototypeExplanation


EXPLAINED_ASSIGNMENTS = TypeAdapter(list[ExplainedAssignment])  # reads and writes them as JSON


@runtime_checkable
class PositionAttributor(Protocol):
    def compute_attribution(self, sequences: Sequence[str], threads: int) -> Attribution:
        """Score each position of one or more `sequences`, on the strand that is classified."""
        ...


@runtime_checkable
class PrototypeExplainer(Protocol):
    def get_prototypes(self) -> list[Prototype]: ...

    def explain_sequences(
        self, sequences: Sequence[str], threads: int
    ) -> list[PrototypeExplanation]:
        """Decompose the highest logits of each of `sequences` into the terms of prototypes."""
        ...


def explain_assignments(
    explainer: PrototypeExplainer, assignments: Sequence[tuple[str, str, str]], threads: int
) -> list[ExplainedAssignment]:
    """Explain `assignments`, each of which is a query id, its sequence and its assigned taxon."""
    sequences = [sequence for _, sequence, _ in assignments]
    explanations = explainer.explain_sequences(sequences, threads) if sequences else []
    return [
        ExplainedAssignment(*assignment, explanation)
        for assignment, explanation in zip(assignments, explanations, strict=True)
    ]


def format_prototype_fasta(prototypes: Sequence[Prototype]) -> str:
    """Return FASTA text whose headers give positions that count from 1 and include both ends."""
    records = []
    for prototype in prototypes:
        source = prototype.source
        records.append(
            f">prototype{prototype.number} record={source.record} "
            f"position={source.start + 1}-{source.start + len(source.bases)} "
            f"taxon={' '.join(source.taxon.split())}\n{source.bases}\n"
        )
    return "".join(records)
