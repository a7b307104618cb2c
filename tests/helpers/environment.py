"""What tests need of the machine."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def skip_unless(is_available, reason):
    """Skip a test whose data or tools are missing. In CI, fail it."""
    if not is_available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def make_unshare_command(namespace):
    """Return the words that run a command in a new namespace, such as `--net`."""
    command = ["unshare", "--map-root-user", namespace]
    is_possible = shutil.which("unshare") and not subprocess.run([*command, "true"]).returncode
    skip_unless(is_possible, f"`unshare {namespace}` does not work here")
    return command
