"""Atomic writes: an interrupted write leaves no partial file at the destination."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a temporary path with the same name, which replaces `path` if the block succeeds.

    The block creates a file or a directory at the temporary path. A directory replaces an existing
    directory with all its contents, so the caller must know that `path` holds nothing else.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=path.parent) as directory:
        temporary_path = Path(directory, path.name)
        yield temporary_path
        if temporary_path.is_dir() and path.is_dir():
            shutil.rmtree(path)
        temporary_path.replace(path)


def write_text(path: Path, text: str) -> None:
    """Write `text` atomically, as UTF-8 with Unix line endings."""
    with atomic_path(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", newline="\n")
