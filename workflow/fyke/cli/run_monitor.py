"""Follows a run through Snakemake's log events: its log file, its progress and its failures."""

import logging
import re
from contextlib import ExitStack, suppress
from pathlib import Path
from threading import Event, Thread
from typing import Any, Self, TextIO

from fyke.core.progress import INTERVAL, read_progress
from fyke.pipeline.paths import PROGRESS_DIRECTORY

EVENT_LOGGER = logging.getLogger("fyke.snakemake")  # see snakemake_logger_plugin_fyke
SBATCH_ERROR = re.compile(r"SLURM sbatch failed\. The error message was '(.*)")


class RunMonitor(logging.Handler):
    """Receives Snakemake's events while it is entered as a context manager.

    Parameters
    ----------
    log
        The file to which events are appended, if any. It is opened when the first job starts, so
        that a rejected second run leaves it alone.
    terminal
        Where progress bars are drawn, if it is a terminal.
    """

    def __init__(
        self, output_directory: Path, log: Path | None, terminal: TextIO | None, fastq_mb: float
    ) -> None:
        super().__init__()
        self.slurm_errors: list[str] = []
        self._directory, self._log = output_directory, log
        self._failed_logs: list[str] = []
        self._unwritten_lines: list[str] = []
        self._has_started = self._has_failed_job = False
        self._cleanup = ExitStack()
        self._bars: Any = None
        if terminal and terminal.isatty():
            self._start_progress_bars(terminal, fastq_mb)

    def __enter__(self) -> Self:
        EVENT_LOGGER.propagate = False
        EVENT_LOGGER.addHandler(self)
        return self

    def __exit__(self, *_: object) -> None:
        EVENT_LOGGER.removeHandler(self)
        self._cleanup.close()

    def emit(self, record: logging.LogRecord) -> None:
        event = vars(record)
        match event.get("event"):
            case "job_info" | "group_info":
                self._has_started = True
                self._show_job(event.get("rule_name", "jobs"))
            case "progress" if self._bars:
                self._bars.update(self._job_bar, completed=event["done"], total=event["total"])
            case "job_error":
                self._record_failure(event["log"], event["text"])
            case "group_error":
                logs = [log for job in event["job_error_info"] for log in job["log"]]
                self._record_failure(logs, event["text"])
        self._unwritten_lines.append(f"{event['text']}\n")
        if self._log and self._has_started:
            with suppress(OSError), self._log.open("a", encoding="utf-8") as file:  # a full disk
                file.writelines(self._unwritten_lines)
            self._unwritten_lines.clear()

    def read_failed_logs(self) -> str:
        paths = (self._directory / log for log in self._failed_logs)
        return "".join(path.read_text(errors="replace") for path in paths if path.is_file())

    def _record_failure(self, logs: list[str], text: str) -> None:
        self._failed_logs += logs
        if not (rejection := SBATCH_ERROR.search(text)):
            self._has_failed_job = True
            return
        advice = "Check `cluster` in the config or, if SLURM was busy, run the same command again."
        if self._has_failed_job:
            advice = (
                "A job had failed before, and a retry requests twice the memory and time. "
                f"{self._log} tells why it failed."
            )
        reason = rejection[1].rstrip(".'")
        self.slurm_errors.append(f"SLURM refused a job: {reason}. {advice}")

    def _start_progress_bars(self, terminal: TextIO, fastq_mb: float) -> None:
        from rich.console import Console
        from rich.progress import Progress, TimeElapsedColumn

        self._bars = Progress(
            *Progress.get_default_columns()[:3],
            TimeElapsedColumn(),
            console=Console(file=terminal),
            transient=True,
            refresh_per_second=4,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._job_bar = self._bars.add_task("planning", total=None)
        self._read_bar = self._bars.add_task("FASTQ read", total=fastq_mb * 1e6, visible=False)
        has_ended = Event()

        def poll_read_progress() -> None:
            while not has_ended.wait(INTERVAL):
                byte_count = read_progress(self._directory / PROGRESS_DIRECTORY)
                self._bars.update(self._read_bar, completed=byte_count)

        self._cleanup.enter_context(self._bars)
        self._cleanup.callback(has_ended.set)
        Thread(target=poll_read_progress, daemon=True).start()

    def _show_job(self, rule: str) -> None:
        if self._bars:
            self._bars.update(self._job_bar, description=rule.replace("_", " "))
            if rule == "reads":
                self._bars.update(self._read_bar, visible=True)
