"""Scores the ASVs of a default `fyke run` without a reference on real mock communities.

    python benchmarks/mock_errors.py DIRECTORY [--peers unoise dada2]

Data set: mocks. External tools: score_mock.py, and the peers if asked for.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
from timing import CORE_COUNT, FYKE_EXECUTABLE, find_data, find_tool, measure_command


def score_mock(program: str, mock: Path, output_directory: Path) -> dict[str, int]:
    sheet = mock / "samples.tsv"
    if program == "fyke":
        measure_command(FYKE_EXECUTABLE, "run", "--samples", sheet, "--out", output_directory)
    else:
        measure_command(
            "bash", find_tool(f"peers/{program}.sh"), sheet, output_directory, CORE_COUNT
        )
    table = output_directory / ("asvs.tsv" if program == "fyke" else "asv_table.tsv")
    command = sys.executable, find_tool("score_mock.py"), table, mock / "truth.tsv"
    return json.loads(subprocess.check_output(command))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--peers", nargs="*", choices=["unoise", "dada2"], default=[])
    options = parser.parse_args()
    mocks = [truth.parent for truth in sorted(find_data("mocks").glob("*/truth.tsv"))]
    for program in ("fyke", *options.peers):
        directory = options.directory / program
        scores = pd.DataFrame({m.name: score_mock(program, m, directory / m.name) for m in mocks})
        print(program, scores.assign(all=scores.sum(axis=1)).T.to_string(), sep="\n", flush=True)


if __name__ == "__main__":
    main()
