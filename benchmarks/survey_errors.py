"""Scores the default `fyke run` against the truth of simulated campaigns.

    python benchmarks/survey_errors.py DIRECTORY [river reef lake] [--seeds 1 2 3 4 5] [--checklist]

Data sets: guiana-teleo for `river`, fish-12s for `reef`, and fish-12s and mifish for `lake`.
External tools: simulate.py, score.py.

It also gives the ratio of each sample's MOTU count to its count of species with distinct barcodes.
The external peers/errors.py scores a peer on the same campaigns.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
from timing import (
    FYKE_EXECUTABLE,
    find_data,
    find_tool,
    get_input_options,
    get_lake_options,
    measure_command,
    simulate_campaign,
)

BARCODE_FILES = {
    "river": "guiana-teleo/sequences.tsv",
    "reef": "fish-12s/teleo.tsv.gz",
    "lake": "fish-12s/mifish.tsv.gz",
}
REEF_OPTIONS = "--species", 1000, "--unreferenced", 0.3, "--qualities", "full"


def get_simulation_options(case: str) -> tuple[object, ...]:
    if case == "lake":
        return get_lake_options()
    return "--barcodes", find_data(BARCODE_FILES[case]), *(REEF_OPTIONS if case == "reef" else ())


def read_tsv(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, sep="\t")


def count_distinguishable_species(species: pd.Series, barcodes: pd.DataFrame) -> int:
    """Count `species`, taking those that share a barcode as one."""
    rows = barcodes[barcodes["species"].isin(species)]
    is_duplicate = rows["species"] != rows.groupby("sequence")["species"].transform("min")
    return len(set(species) - set(rows["species"][is_duplicate]))


def score_run(campaign: Path, results: Path, barcodes: pd.DataFrame) -> dict[str, float]:
    files = results / "posterior/detections.tsv", campaign / "truth.tsv"
    scores = json.loads(subprocess.check_output([sys.executable, find_tool("score.py"), *files]))
    detections, truth = map(read_tsv, files)
    sheet, motus = read_tsv(campaign / "samples.tsv"), read_tsv(results / "motus.tsv")
    is_blank = sheet["control"] == "negative"
    blanks = sheet["sample"][is_blank]
    motu_ratios = pd.Series(
        (motus[sample] > 0).sum()
        / count_distinguishable_species(truth["species"][truth["sample"] == sample], barcodes)
        for sample in sheet["sample"][~is_blank].unique()
    )
    # The reagent contaminant is the species with the most reads in blanks that is in no truth.
    removed = read_tsv(results / "posterior/removed.tsv")
    is_candidate = removed["sample"].isin(blanks) & (removed["rank"] == "species")
    is_candidate &= ~removed["taxon"].isin(truth["species"])
    contaminant = removed[is_candidate].groupby("taxon")["reads"].sum().idxmax()
    return scores | {
        "read_fraction": detections["reads"].sum() / truth["reads"].sum(),
        "reagent_reads": detections["reads"][detections["taxon"] == contaminant].sum(),
        "blank_reads": detections["reads"][detections["sample"].isin(blanks)].sum(),
        "min_motu_ratio": motu_ratios.min(),
        "max_motu_ratio": motu_ratios.max(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("cases", nargs="*", choices=BARCODE_FILES)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3, 4, 5])
    parser.add_argument("--checklist", action="store_true")
    options = parser.parse_args()
    for case in options.cases or BARCODE_FILES:
        barcode_path, rows = find_data(BARCODE_FILES[case]), {}
        for seed in options.seeds:
            simulation = *get_simulation_options(case), "--seed", seed
            campaign = simulate_campaign(options.directory / f"{case}-{seed}", *simulation)
            arguments = [*get_input_options(campaign), "--out", campaign / "fyke"]
            if options.checklist:
                arguments += ["--checklist", campaign / "checklist.tsv"]
            measure_command(FYKE_EXECUTABLE, "run", *arguments)
            rows[seed] = score_run(campaign, campaign / "fyke", read_tsv(barcode_path))
        scores = pd.DataFrame(rows).T
        scores.loc["mean"] = scores.mean()
        print(case, scores.round(3).to_string(), sep="\n", flush=True)


if __name__ == "__main__":
    main()
