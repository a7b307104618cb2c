"""Measures the comparison, the report and the exports on a large simulated survey.

    python benchmarks/large_report.py DIRECTORY [--samples 2000] [--taxa 2000] [--methods 6]

Data sets: none.
"""

import argparse
import multiprocessing
import sys
from pathlib import Path

import numpy as np
from timing import describe_machine, measure_call

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from fyke.pipeline.paths import EXPORT_RESULTS
from fyke.results.exports.stage import write_exports
from helpers.results import make_lineage, make_pcr, write_run, write_test_report

METHODS = ["ecotag", "cnn", "cnn-raw", "posterior", "protopnet", "phylo"]
REGION_COUNT = 8


def simulate_run(options):
    """Species have Gaussian niches on a gradient. Each method misses some and misassigns some."""
    rng = np.random.default_rng(options.seed)
    gradient, optima = np.sort(rng.random(options.samples)), rng.random(options.taxa)
    prevalence = rng.lognormal(0, 1, options.taxa)
    occupancy = prevalence[:, None] * np.exp(-(((optima[:, None] - gradient) / 0.2) ** 2)) + 1e-9
    occupancy *= options.richness / occupancy.sum(axis=0)
    is_present = np.repeat(rng.random(occupancy.shape) < occupancy, options.replicates, axis=1)
    abundance = rng.lognormal(4, 1.5, is_present.shape) * prevalence[:, None]
    reads = is_present * (rng.random(is_present.shape) < 0.9) * np.ceil(abundance)
    pcrs = [
        make_pcr(
            f"S{sample:04}_{replicate}",
            f"S{sample:04}",
            library=f"lib{sample // 100}",
            region=f"river {int(position * REGION_COUNT) + 1}",
            latitude=40 + 5 * position + np.sin(sample),
            longitude=9 * position + np.cos(sample / 7),
        )
        for sample, position in enumerate(gradient)
        for replicate in range(options.replicates)
    ]
    lineages = [
        make_lineage(f"n{taxon}", f"Fictus{taxon // 4}", f"Fictidae{taxon // 24}")
        for taxon in range(options.taxa)
    ]
    methods = {}
    for name in METHODS[: options.methods]:
        observed = np.ceil(reads * rng.uniform(-0.05, 1, reads.shape)).astype(int)
        is_misassigned = rng.random(options.taxa) < 0.05
        methods[name] = {
            (str(taxon), lineages[taxon - int(is_misassigned[taxon])]): {
                pcrs[column]["pcr"]: int(row[column]) for column in np.flatnonzero(row > 0)
            }
            for taxon, row in enumerate(observed)
        }
    options.directory.mkdir(parents=True, exist_ok=True)
    checklist = options.directory / "checklist.tsv"
    checklist.write_text("\n".join(["species", *(name.split(";")[2] for name in lineages[::2])]))
    return write_run(options.directory / "tables", pcrs, methods, checklist)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    defaults = {"samples": 2000, "taxa": 2000, "methods": 6, "replicates": 3, "richness": 100}
    for name, default in (defaults | {"seed": 1}).items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    directory = options.directory
    print(describe_machine())
    # One process per step, so that each has its own peak memory.
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        run, methods = pool.apply(simulate_run, [options])
        page, cost = pool.apply(measure_call, [write_test_report, directory, run, methods])
        print(
            f"comparison and report: {cost}\npage: {page.stat().st_size / 1e6:.1f} MB", flush=True
        )
        outputs = [directory / name for name in EXPORT_RESULTS]
        print("exports:", pool.apply(measure_call, [write_exports, run, methods, *outputs])[1])


if __name__ == "__main__":
    main()
