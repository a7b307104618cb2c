import os
from pathlib import Path

import pytest

from helpers.environment import ROOT, skip_unless

QUICK_WORKFLOW_FILES = ("test_planning.py", "test_run_lock.py")


def pytest_xdist_auto_num_workers(config):
    has_slurm_tests = "not slow" not in config.option.markexpr
    return os.process_cpu_count() + has_slurm_tests  # that worker mostly waits for SLURM


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark whole runs as slow, and start them first, so that none runs alone at the end."""
    for item in items:
        if item.path.parent.name == "workflow" and item.path.name not in QUICK_WORKFLOW_FILES:
            item.add_marker(pytest.mark.slow)
    items.sort(key=lambda t: (t.path.name != "test_slurm.py", t.path.parent.name != "workflow"))


@pytest.fixture(scope="session")
def data():
    """The directory of real public data sets."""
    directory = Path(os.environ.get("FYKE_TEST_DATA", ROOT.parent / "shared" / "data")).resolve()
    skip_unless(directory.is_dir(), f"no real data at {directory}; set FYKE_TEST_DATA")
    return directory
