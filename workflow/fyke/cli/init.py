"""`fyke init`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer


def init(
    directory: Annotated[
        Path,
        typer.Argument(help="Searched for FASTQ files, recursively.", exists=True, file_okay=False),
    ],
    out: Annotated[
        Path | None, typer.Option(help="Where to write the drafts.", show_default="DIRECTORY")
    ] = None,
) -> None:
    """Draft a sheet and a config from a directory of FASTQ files."""
    from fyke.samplesheet.draft import CONFIG_NAME, SHEET_NAME, draft_sample_sheet

    out = out or directory
    notes = draft_sample_sheet(directory, out)
    print(f"Wrote {out / SHEET_NAME} and {out / CONFIG_NAME}.", *notes, sep="\n")
    print("Then:", shlex.join(["fyke", "run", "--config", str(out / CONFIG_NAME)]))
