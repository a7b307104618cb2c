"""The tables and the page of `fyke evaluate`, with a module for each kind of experiment."""

from typing import NamedTuple

import pandas as pd

from fyke.report.blocks import Section


class ExperimentReport(NamedTuple):
    """An experiment's sections of the page, and its tables or texts by file name."""

    sections: list[Section]
    files: dict[str, pd.DataFrame | str]
