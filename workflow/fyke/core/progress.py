"""Progress files, through which jobs report to the command that started them."""

import time
from contextlib import suppress
from pathlib import Path
from threading import Lock

INTERVAL = 0.2  # seconds between updates


class ProgressFile:
    """A thread-safe counter that writes its value to `path` at most once in each `INTERVAL`."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._path = path
        self._total = 0
        self._lock = Lock()
        self._next_write_time = time.monotonic() + INTERVAL

    def advance(self, amount: int) -> None:
        with self._lock:
            self._total += amount
            if time.monotonic() > self._next_write_time:
                self.flush()

    def flush(self) -> None:
        self._path.write_text(str(self._total))
        self._next_write_time = time.monotonic() + INTERVAL


def read_progress(directory: Path) -> int:
    """Return the sum of the progress files in `directory`."""
    total = 0
    for path in directory.glob("*"):
        with suppress(OSError, ValueError):  # the file is being rewritten
            total += int(path.read_text())
    return total
