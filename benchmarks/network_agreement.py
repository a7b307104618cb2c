"""The agreement of `cnn` and `cnn-raw` with `ecotag`, by sample and at a minimum of 50 reads.

    python benchmarks/network_agreement.py OUT CAMPAIGN...

A campaign is a directory with samples.tsv and reference.fasta.

Data sets: any campaign. The manual's are simulated from guiana-teleo by the external simulate.py;
see benchmarks/README.md.
"""

import argparse
from pathlib import Path

import pandas as pd
from timing import FYKE_EXECUTABLE, get_input_options, measure_command


def measure_agreement(campaign: Path, output_directory: Path, cores: int) -> pd.DataFrame:
    options = "--methods", "ecotag,cnn,cnn-raw", "--out", output_directory, "--cores", cores
    measure_command(FYKE_EXECUTABLE, "run", *get_input_options(campaign), *options)
    table = pd.read_csv(output_directory / "comparison" / "agreement.tsv", sep="\t")
    rows = table.query("method_a == 'ecotag' and level == 'sample' and min_reads == 50")
    return rows.groupby("method_b")[["kappa", "kendall_tau"]].median()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("campaigns", type=Path, nargs="+")
    parser.add_argument("--cores", type=int, default=2)
    options = parser.parse_args()
    medians = pd.concat(
        {
            campaign.name: measure_agreement(campaign, options.out / campaign.name, options.cores)
            for campaign in options.campaigns
        }
    )
    print(medians.round(3), medians.groupby("method_b").mean().round(3), sep="\n\n")


if __name__ == "__main__":
    main()
