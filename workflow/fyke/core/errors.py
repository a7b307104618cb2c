"""Errors that users can correct. They are shown as a message, without a traceback."""

import errno
import sys
from collections.abc import Sequence
from pathlib import Path

MAX_ERRORS_SHOWN = 30
ERROR_PREFIX = "fyke: error: "
DISK_FULL = "The disk is full. Free some space and run the same command again."


class FykeError(Exception):
    """The base class of the errors that users can correct."""

    exit_status = 1


class UsageError(FykeError):
    """An invalid option or setting."""

    exit_status = 2


class DataError(FykeError):
    """An input file that cannot be used."""


def make_input_error(path: Path | str, cause: str, remedy: str, location: str = "") -> DataError:
    """Return a `DataError` with the message `path, location: cause. remedy.`

    Parameters
    ----------
    path
        The file, or the option, that holds the error.
    cause
        What is wrong, starting in lower case and without a full stop.
    remedy
        What the user can do, starting in upper case and without a full stop.
    location
        The part of the file, such as "row 3, column r1".
    """
    source = f"{path}, {location}" if location else str(path)
    return DataError(f"{source}: {cause}. {remedy}.")


def print_error(error: FykeError | OSError) -> int:
    """Print `error` to stderr, with `ERROR_PREFIX` on each line, and return its exit status."""
    message = str(error)
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        message = DISK_FULL
    elif isinstance(error, OSError) and error.filename:
        message = f"{error.filename}: {error.strerror}."
    print(*(ERROR_PREFIX + line for line in message.splitlines()), sep="\n", file=sys.stderr)
    return error.exit_status if isinstance(error, FykeError) else 1


def raise_together(errors: Sequence[DataError]) -> None:
    """Raise one `DataError` with a line for each distinct message of `errors`, if there are any."""
    lines = list(dict.fromkeys(map(str, errors)))
    if len(lines) > MAX_ERRORS_SHOWN:
        lines[MAX_ERRORS_SHOWN:] = [f"... and {len(lines) - MAX_ERRORS_SHOWN} more."]
    if lines:
        raise DataError("\n".join(lines))
