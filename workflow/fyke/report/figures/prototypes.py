"""Draws prototypes aligned under a query, beside their contributions to each logit."""

from fyke.classifiers.explanations import ClassScore, PrototypeExplanation, PrototypeMatch
from fyke.report.figures.svg import DARK_GREY, GREY, LIGHT_GREY, WIDTH, Drawing, shorten_text
from fyke.sequence.alphabet import encode_sequence

ROW_HEIGHT, BASE_WIDTH = 18, 7.4
SIMILARITY_X, WEIGHT_X, CONTRIBUTION_X = 290, 350, 410  # the right edges of these columns
SEQUENCE_X = 428
OWN_FILL, OTHER_FILL, MISMATCH_FILL, MISMATCH_STROKE = "#d9eaf5", "#eceff1", "#fbd9bf", "#a63d00"
MAX_NAME_LENGTH = 30


def draw_explanation(explanation: PrototypeExplanation) -> str:
    table = _AlignmentTable(explanation.sequence)
    for title, score in zip(("Winner", "Runner-up"), explanation.scores, strict=False):
        table.add_heading(f"{title}: {score.taxon}", "Similarity", "Weight", "Points")
        table.add_score(score)
    table.add_heading("Most activated, of any taxon", "Similarity")
    for match in explanation.most_activated:
        table.add_match(match, match.prototype.source.taxon == explanation.scores[0].taxon)
    return table.render()


def find_mismatches(bases: str, other_bases: str) -> list[int]:
    """Return the positions of `bases` at which `other_bases` is incompatible, or has ended."""
    other_codes = encode_sequence(other_bases).ljust(len(bases), b"\0")
    codes = enumerate(encode_sequence(bases))
    return [position for position, code in codes if not code & other_codes[position]]


class _AlignmentTable:
    """An SVG table that grows downwards, with the query in each heading."""

    def __init__(self, sequence: str) -> None:
        self._drawing, self._sequence, self._y = Drawing(), sequence, -ROW_HEIGHT / 2
        self._right = SEQUENCE_X + BASE_WIDTH * len(sequence)

    def add_heading(self, title: str, *column_titles: str) -> None:
        self._y += 1.5 * ROW_HEIGHT
        self._drawing.add_text(
            0, self._y, shorten_text(title, 100), font_weight="bold", font_size="13"
        )
        self._y += ROW_HEIGHT
        self._drawing.add_text(0, self._y, "Prototype", fill=DARK_GREY)
        self._add_cells(*column_titles, fill=DARK_GREY)
        self._add_bases(self._sequence, 0, [], font_weight="bold")
        self._underline_row(0, self._right)
        self._y += 2

    def add_score(self, score: ClassScore) -> None:
        for terms, is_own in ((score.own_terms, True), (score.other_terms, False)):
            for term in terms:
                weight = f"\N{MULTIPLICATION SIGN} {term.weight:z.2f}"
                self.add_match(term.match, is_own, weight, f"= {term.contribution:z.2f}")
        self._y += ROW_HEIGHT
        self._drawing.add_text(0, self._y, "All other prototypes", fill=DARK_GREY)
        self._add_cells("", "", f"{score.remainder:z.2f}")
        self._underline_row(WEIGHT_X + 12, CONTRIBUTION_X)
        self._y += ROW_HEIGHT
        self._drawing.add_text(0, self._y, "Score", font_weight="bold")
        self._add_cells("", "", f"{score.logit:z.2f}", font_weight="bold")

    def add_match(self, match: PrototypeMatch, is_own: bool, *extra_cells: str) -> None:
        self._y += ROW_HEIGHT
        source, y = match.prototype.source, self._y
        positions = f"bases {source.start + 1} to {source.start + len(source.bases)}"
        name = shorten_text(source.taxon, MAX_NAME_LENGTH)
        tooltip = f"{source.taxon}: {source.record}, {positions}"
        self._drawing.add_text(34, y, str(match.prototype.number), "end", fill=DARK_GREY)
        self._drawing.add_text(40, y, name, tooltip=tooltip, font_style="italic")
        self._add_cells(f"{match.similarity:z.3f}", *extra_cells)
        self._drawing.add_line(SEQUENCE_X, y, SEQUENCE_X + BASE_WIDTH * match.start, y, LIGHT_GREY)
        self._add_box(match.start, len(source.bases), OWN_FILL if is_own else OTHER_FILL)
        mismatches = find_mismatches(source.bases, self._sequence[match.start :])
        self._add_bases(source.bases, match.start, mismatches)

    def render(self) -> str:
        return self._drawing.render(max(self._right + 4, WIDTH), self._y + ROW_HEIGHT)

    def _underline_row(self, left: float, right: float) -> None:
        y = self._y + ROW_HEIGHT / 2
        self._drawing.add_line(left, y, right, y, GREY)

    def _add_cells(self, *texts: str, **style: str) -> None:
        for x, text in zip((SIMILARITY_X, WEIGHT_X, CONTRIBUTION_X), texts, strict=False):
            if text:
                self._drawing.add_text(x, self._y, text, "end", 0, "", **style)

    def _add_box(self, start: int, base_count: int, fill: str) -> None:
        left, width = SEQUENCE_X + BASE_WIDTH * start, BASE_WIDTH * base_count
        self._right = max(self._right, left + width)
        self._drawing.add("rect", x=left, y=self._y - 8, width=width, height=16, fill=fill)

    def _add_bases(self, bases: str, start: int, mismatches: list[int], **style: str) -> None:
        left = SEQUENCE_X + BASE_WIDTH * start
        for position in mismatches:
            self._add_box(start + position, 1, MISMATCH_FILL)
            x, y = left + BASE_WIDTH * position, self._y + 7
            self._drawing.add_line(x, y, x + BASE_WIDTH, y, MISMATCH_STROKE)
        style |= {"font_family": "monospace", "textLength": f"{BASE_WIDTH * len(bases):.1f}"}
        self._drawing.add_text(left, self._y, bases, "start", 0, "", **style)
