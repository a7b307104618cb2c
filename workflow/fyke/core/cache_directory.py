"""The per-user directory for files that can be rebuilt, such as compiled kernels."""

import os
import stat
import tempfile
from contextlib import suppress
from pathlib import Path


def get_cache_directory() -> Path:
    """Return a writable cache directory, which is created if necessary.

    It is `$XDG_CACHE_HOME/fyke`, by default `~/.cache/fyke`. Where that is read-only, as on the
    compute nodes of some clusters, it is `fyke-cache-<user id>` in the temporary directory.
    """
    with suppress(RuntimeError):  # the user has no home directory
        directory = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "fyke")
        if ensure_writable_directory(directory):
            return directory
    directory = Path(tempfile.gettempdir(), f"fyke-cache-{os.getuid()}")
    if ensure_writable_directory(directory, mode=0o700) and _is_private(directory):
        return directory
    return Path(tempfile.mkdtemp(prefix="fyke-cache-"))


def ensure_writable_directory(directory: Path, mode: int = 0o777) -> bool:
    """Create `directory` if necessary, and return whether files can be written in it."""
    try:
        directory.mkdir(mode, parents=True, exist_ok=True)
    except OSError:
        return False
    return os.access(directory, os.W_OK | os.X_OK)


def _is_private(directory: Path) -> bool:
    """The cache holds executable code, so no other user may own it or write to it."""
    status = directory.lstat()
    is_shared = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    return stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid() and not is_shared
