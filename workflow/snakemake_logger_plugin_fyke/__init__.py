"""The Snakemake logger plugin through which the `fyke` command follows a run."""

import logging

from snakemake_interface_logger_plugins.base import LogHandlerBase


class LogHandler(LogHandlerBase):
    """Forwards each event, with its formatted `text`, to the standard logger `fyke.snakemake`."""

    writes_to_stream = False
    writes_to_file = False
    has_filter = False
    has_formatter = False
    needs_rulegraph = False

    def emit(self, record: logging.LogRecord) -> None:
        record.text = self.format(record)
        logging.getLogger("fyke.snakemake").handle(record)
