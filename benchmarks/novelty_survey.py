"""The errors in the species lists of `cnn` and `cnn-raw` on the simulated campaign `river`.

    python benchmarks/novelty_survey.py DIRECTORY [--seeds 1 2 3 4 5] [--config YAML]

Campaigns and results stay in DIRECTORY, so a rerun with other novelty settings trains nothing.

Data sets: guiana-teleo, through the external simulate.py and score.py; see benchmarks/README.md.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
from timing import FYKE_EXECUTABLE, find_tool, get_input_options, measure_command, simulate_campaign

METHODS = ("cnn", "cnn-raw")


def score_methods(seed: int, options: argparse.Namespace):
    """Run one campaign, and yield the scores of each method."""
    directory = options.directory.resolve()
    campaign = simulate_campaign(directory / f"river-{seed}", "--seed", seed)
    output_directory = directory / f"out-{seed}"
    arguments = ["--methods", ",".join(["ecotag", *METHODS]), "--cores", options.cores]
    arguments += ["--config", options.config] if options.config else []
    inputs = get_input_options(campaign)
    measure_command(FYKE_EXECUTABLE, "run", *inputs, *arguments, "--out", output_directory)
    for method in METHODS:
        files = output_directory / method / "detections.tsv", campaign / "truth.tsv"
        scores = json.loads(
            subprocess.check_output([sys.executable, find_tool("score.py"), *files])
        )
        yield {"method": method, "seed": seed, **scores}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3, 4, 5])
    parser.add_argument("--config", type=Path)
    parser.add_argument("--cores", type=int, default=2)
    options = parser.parse_args()
    rows = [row for seed in options.seeds for row in score_methods(seed, options)]
    table = pd.DataFrame(rows).set_index(["method", "seed"]).sort_index()
    print(table.to_string(), table.groupby("method").mean().round(2).to_string(), sep="\n\n")


if __name__ == "__main__":
    main()
