"""The explanation of each species that a method with prototypes detected."""

from fyke.classifiers.explanations import (
    EXPLAINED_ASSIGNMENTS,
    ExplainedAssignment,
    PrototypeNeighbour,
)
from fyke.ecology.comparison import Comparison
from fyke.report.blocks import (
    Block,
    Collapsible,
    Dna,
    Figure,
    Notice,
    ScientificName,
    Section,
    Table,
    Text,
)
from fyke.report.figures.prototypes import draw_explanation, find_mismatches
from fyke.results.run_results import RunResults

FIGURE_GUIDE = (
    "A prototype is a segment of a reference barcode, drawn here under the part of the sequence "
    "that it matches best, with mismatches in orange. Its similarity also depends on the bases on "
    "either side, so it can be below 1 with no mismatch. Similarity times weight gives points, and "
    "the points add up to a taxon's score (its logit). A lead of 2.3 makes a taxon ten times as "
    "probable as another."
)


def build_prototypes_section(results: RunResults, _: Comparison) -> Section:
    blocks: list[Block] = []
    for files in (method.files for method in results.methods):
        if not files.reasons:
            continue
        explained = EXPLAINED_ASSIGNMENTS.validate_json(files.reasons.read_bytes())
        if explained:
            text = f"Why {files.name} assigned the most abundant sequence of each species."
            blocks.append(Text(f"{text} {FIGURE_GUIDE}"))
        for assignment in explained:
            figure_name = f"prototypes-{len(blocks)}"
            blocks.append(
                Collapsible(assignment.taxon, build_explanation_blocks(assignment, figure_name))
            )
    return Section("Prototypes", blocks)


def build_explanation_blocks(assignment: ExplainedAssignment, figure_name: str) -> list[Block]:
    explanation, sequence = assignment.explanation, assignment.sequence
    caption = f"Sequence {assignment.query_id}"
    if not sequence.startswith(explanation.sequence):
        caption += ", reverse-complemented"
    if len(sequence) > len(explanation.sequence):
        caption += f", of which the network reads the first {len(explanation.sequence)} bases"
    blocks: list[Block] = [Figure(figure_name, draw_explanation(explanation), f"{caption}.")]
    if assignment.taxon != explanation.scores[0].taxon:
        text = (
            f"It is {assignment.taxon}. After scoring, a sequence is compared with the barcodes "
            "themselves and with any checklist. A species needs a high identity, no other species "
            "that matches as well, and enough probability."
        )
        blocks.insert(0, Notice("The assigned taxon is not the winner", text, serious=False))
    if explanation.neighbours:
        title = "The nearest sequences to the winner's prototypes"
        blocks.append(Collapsible(title, [_build_neighbour_table(explanation.neighbours)]))
    return blocks


def _build_neighbour_table(neighbours: list[PrototypeNeighbour]) -> Table:
    sources = [neighbour.prototype.source for neighbour in neighbours]
    segments = [neighbour.segment for neighbour in neighbours]
    columns = {
        "Prototype": [str(neighbour.prototype.number) for neighbour in neighbours],
        "Source": [f"{source.record}:{source.start + 1}" for source in sources],
        "Bases": [Dna(source.bases) for source in sources],
        "Nearest": [
            Dna(_lower_mismatches(segment.bases, source.bases))
            for segment, source in zip(segments, sources, strict=True)
        ],
        "Similarity": [neighbour.similarity for neighbour in neighbours],
        "Taxon": [ScientificName(segment.taxon) for segment in segments],
        "Record": [f"{segment.record}:{segment.start + 1}" for segment in segments],
    }
    caption = "Among the reference's other barcodes. Mismatches are in lower case."
    return Table(caption, columns, {"Similarity": ".3f"})


def _lower_mismatches(bases: str, other_bases: str) -> str:
    mismatches = find_mismatches(bases, other_bases)
    return "".join(
        base.lower() if index in mismatches else base for index, base in enumerate(bases)
    )
