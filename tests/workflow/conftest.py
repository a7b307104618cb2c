import shutil

import pytest

from fyke.demo.simulate import simulate_survey
from helpers.commands import make_run_arguments, run_fyke


@pytest.fixture(scope="session")
def campaign(tmp_path_factory):
    """The input files of the demo survey. Tests that change them copy them first."""
    directory = tmp_path_factory.mktemp("campaign")
    simulate_survey(directory, seed=1)
    return directory


@pytest.fixture(scope="session")
def baseline_output(campaign, tmp_path_factory):
    """The results of an uninterrupted default run of that survey. Tests do not change them."""
    out = tmp_path_factory.mktemp("baseline")
    run_fyke(*make_run_arguments(campaign, out), "--cores", 2)
    return out


@pytest.fixture
def finished_output(baseline_output, tmp_path):
    """A copy of those results, with their modification times, in which a run may continue."""
    return shutil.copytree(baseline_output, tmp_path / "out")
