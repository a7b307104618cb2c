"""Renders sections as one self-contained HTML page, and writes their figures as SVG files."""

from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from fyke import __version__
from fyke.core.atomic import atomic_path
from fyke.report.blocks import Section, iterate_figures

TEMPLATES = Path(__file__).parent / "templates"


def render_page(title: str, sections: Sequence[Section], figure_files: bool = True) -> str:
    """Return the HTML. With `figure_files`, captions name the files of `write_figures`."""
    environment = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("page.html").render(
        title=title,
        figure_files=figure_files,
        sections=[section for section in sections if section.blocks],
        version=__version__,
        style=(TEMPLATES / "page.css").read_text(encoding="utf-8"),
        script=(TEMPLATES / "page.js").read_text(encoding="utf-8"),
        zip=zip,
    )


def write_figures(directory: Path, sections: Sequence[Section]) -> None:
    """Replace `directory` with one that holds an SVG file for each figure of `sections`."""
    with atomic_path(directory) as temporary:
        temporary.mkdir()
        for section in sections:
            for figure in iterate_figures(section.blocks):
                (temporary / f"{figure.name}.svg").write_text(figure.svg, encoding="utf-8")
