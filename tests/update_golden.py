"""Rewrite the golden tables after an intended change of results: `python tests/update_golden.py`.

It records the new digests only if the version of each changed stage has been increased.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from fyke.demo.simulate import simulate_survey
from helpers.commands import run_fyke
from helpers.golden import GOLDEN, SCENARIOS, find_golden_differences, make_scenario_config
from helpers.stage_digests import DIGESTS_FILE, compute_stage_digests, find_unversioned_changes


def update_scenario(scenario, campaign, out):
    config = out.with_suffix(".json")
    config.write_text(json.dumps(make_scenario_config(scenario, campaign)))
    run_fyke("run", "--config", config, "--out", out)
    for path, difference in find_golden_differences(out, scenario).items():
        print(f"{scenario}/{path}: {difference}")
        golden = GOLDEN / scenario / path
        golden.unlink(missing_ok=True)
        if (out / path).exists():
            golden.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(out / path, golden)


def main():
    with tempfile.TemporaryDirectory() as directory:
        (campaign := Path(directory, "campaign")).mkdir()
        simulate_survey(campaign, seed=1)
        for scenario in SCENARIOS:
            update_scenario(scenario, campaign, Path(directory, scenario))
        digests = compute_stage_digests(Path(directory, "default"))
    if stages := find_unversioned_changes(digests):
        sys.exit(f"Increase the version of: {', '.join(stages)}. Then run this again.")
    DIGESTS_FILE.write_text(json.dumps(digests, indent=1) + "\n")


if __name__ == "__main__":
    main()
