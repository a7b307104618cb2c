"""Settings of the report."""

from fyke.core.settings import Settings


class ReportSettings(Settings):
    title: str = "eDNA survey"
    """The heading of `report.html`."""
