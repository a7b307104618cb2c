"""An SVG drawing surface, and the colours of every figure."""

import re
import string
from collections.abc import Sequence
from dataclasses import dataclass
from xml.etree import ElementTree

# Okabe and Ito's colours, which stay apart under every common colour blindness.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#000000")
TEXT_COLOUR, DARK_GREY, GREY, LIGHT_GREY = "#1d2830", "#56656f", "#a3adb4", "#e3e8eb"
WIDTH = 1000
FONT_SIZE = 12
MEAN_CHARACTER_WIDTH = 6.6  # pixels
# Upper bounds in em, measured in DejaVu Sans, the widest of the fonts that replace Arial.
CHARACTER_WIDTHS = (
    dict.fromkeys(string.ascii_lowercase + string.digits + "_", 0.64)
    | dict.fromkeys(string.ascii_uppercase, 0.79)
    | dict.fromkeys("fijlrtI .,:;'()[]/-", 0.42)
    | dict.fromkeys("mwMW", 1.0)
)
INVALID_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f]")

SHAPES = (  # as path steps from the centre, for a radius of 1
    "m-{r} 0a{r} {r} 0 1 0 {d} 0a{r} {r} 0 1 0 -{d} 0",
    "m0 -{r}l{r} {d}h-{d}z",
    "m-{r} -{r}h{d}v{d}h-{d}z",
    "m0 -{r}l{r} {r}l-{r} {r}l-{r} -{r}z",
    "m0 {r}l{r} -{d}h-{d}z",
)
CIRCLE, SQUARE = 0, 2


@dataclass(frozen=True)
class LegendEntry:
    label: str
    colour: str
    shape: int = SQUARE


def get_colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def shorten_text(text: str, max_length: int) -> str:
    """Truncate `text` in the middle, since names often differ only at one end."""
    if len(text) <= max_length:
        return text
    return f"{text[: max_length // 2]}…{text[-((max_length - 1) // 2) :]}"


def estimate_text_width(texts: Sequence[str]) -> float:
    ems = (sum(CHARACTER_WIDTHS.get(character, 1.0) for character in text) for text in texts)
    return FONT_SIZE * max(ems, default=0)


class Drawing:
    """An SVG document. In keyword arguments, `_` stands for the `-` of attribute names."""

    def __init__(self) -> None:
        self._root = ElementTree.Element("svg", xmlns="http://www.w3.org/2000/svg")
        self.add("rect", width="100%", height="100%", fill="#fff")

    def add(self, tag: str, text: str = "", tooltip: str = "", **attributes: float | str) -> None:
        element = ElementTree.SubElement(self._root, tag)
        for name, value in attributes.items():
            element.set(name.replace("_", "-"), value if isinstance(value, str) else f"{value:.2f}")
        element.text = INVALID_XML.sub(" ", text)
        if tooltip:
            ElementTree.SubElement(element, "title").text = INVALID_XML.sub(" ", tooltip)

    def add_text(
        self,
        x: float,
        y: float,
        text: str,
        anchor: str = "start",
        rotation: int = 0,
        tooltip: str = "",
        **attributes: float | str,
    ) -> None:
        """Add `text`, centred vertically on `y` and rotated clockwise by `rotation` degrees."""
        transform = f"translate({x:.1f} {y:.1f})" + (f" rotate({rotation})" if rotation else "")
        position = {"transform": transform, "dy": "0.35em", "text_anchor": anchor}
        self.add("text", text, tooltip, **position, **attributes)

    def add_line(
        self, x1: float, y1: float, x2: float, y2: float, stroke: str = LIGHT_GREY
    ) -> None:
        self.add("path", d=f"M{x1:.1f} {y1:.1f}L{x2:.1f} {y2:.1f}", stroke=stroke)

    def add_marker(
        self,
        x: float,
        y: float,
        fill: str,
        shape: int = CIRCLE,
        radius: float = 5,
        tooltip: str = "",
    ) -> None:
        steps = SHAPES[shape].format(r=radius, d=2 * radius)
        outline = {"stroke": TEXT_COLOUR, "stroke_width": f"{radius / 10}"}
        self.add("path", "", tooltip, d=f"M{x:.1f} {y:.1f}{steps}", fill=fill, **outline)

    def add_legend(self, legend_entries: Sequence[LegendEntry], left: float, right: float) -> float:
        """Add a legend along the top edge, and return its height in pixels."""
        x, y = left, 12
        for entry in legend_entries:
            label = shorten_text(entry.label, 40)
            width = estimate_text_width([label]) + 30
            if x + width > right and x > left:
                x, y = left, y + 20
            self.add_marker(x + 5, y, entry.colour, entry.shape)
            self.add_text(x + 15, y, label)
            x += width
        return y + 16 if legend_entries else 0

    def render(self, width: float, height: float) -> str:
        self._root.attrib |= {
            "width": f"{width:.0f}",
            "height": f"{height:.0f}",
            "viewBox": f"0 0 {width:.0f} {height:.0f}",
            "font-family": "Arial, Helvetica, sans-serif",
            "font-size": str(FONT_SIZE),
            "fill": TEXT_COLOUR,
        }
        return ElementTree.tostring(self._root, encoding="unicode")
