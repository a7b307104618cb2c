"""Times `fyke run --methods cnn-raw` with a trained model, and each of its jobs.

    python benchmarks/raw_speed.py CAMPAIGN MODEL DIRECTORY

CAMPAIGN is any directory with a samples.tsv. The results replace DIRECTORY/cnn-raw-run. The first
run on a machine also compiles Fyke's kernels, so time a second.
"""

import argparse
import csv
from pathlib import Path

from timing import describe_machine, measure_fresh_run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("campaign", "model", "directory"):
        parser.add_argument(name, type=Path)
    options = parser.parse_args()
    output_directory = options.directory / "cnn-raw-run"
    arguments = "--samples", options.campaign / "samples.tsv", "--methods", "cnn-raw"
    print(describe_machine())
    print(measure_fresh_run(output_directory, *arguments, "--model", f"cnn-raw={options.model}"))
    for path in sorted(output_directory.glob("logs/*.benchmark.tsv")):
        (job,) = csv.DictReader(path.read_text().splitlines(), delimiter="\t")
        print(f"{float(job['s']):6.1f} s  {path.name.removesuffix('.benchmark.tsv')}")


if __name__ == "__main__":
    main()
