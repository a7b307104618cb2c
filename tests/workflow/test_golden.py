"""A local run reproduces the golden tables, and a change to them needs a new stage version."""

import json
import shutil

import pytest

from fyke.pipeline.versions import STAGE_VERSIONS
from helpers.commands import run_fyke
from helpers.golden import SCENARIOS, find_golden_differences, make_scenario_config
from helpers.stage_digests import DIGESTS_FILE, compute_stage_digests, find_unversioned_changes


def test_a_default_run_gives_the_golden_tables(baseline_output):
    assert find_golden_differences(baseline_output, "default") == {}


@pytest.mark.parametrize("scenario", [name for name in SCENARIOS if name != "default"])
def test_a_local_run_gives_the_golden_tables(scenario, campaign, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(make_scenario_config(scenario, campaign)))
    run_fyke("run", "--config", tmp_path / "config.json", "--out", tmp_path / "out")
    assert find_golden_differences(tmp_path / "out", scenario) == {}


def test_no_stage_changes_its_output_without_a_new_version(baseline_output):
    digests = compute_stage_digests(baseline_output)
    assert find_unversioned_changes(digests) == [], "increase these in pipeline/versions.py"
    assert digests == json.loads(DIGESTS_FILE.read_text()), "run tests/update_golden.py"


def test_a_changed_output_is_detected_until_its_version_changes(finished_output, monkeypatch):
    shutil.copy(finished_output / "provenance.json", finished_output / "work/reference.json")
    assert find_unversioned_changes(compute_stage_digests(finished_output)) == ["prepare"]
    monkeypatch.setitem(STAGE_VERSIONS, "prepare", STAGE_VERSIONS["prepare"] + 1)
    assert find_unversioned_changes(compute_stage_digests(finished_output)) == []
