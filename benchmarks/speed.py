"""Times the whole default `fyke run` beside a peer pipeline, on two cores.

    python benchmarks/speed.py DIRECTORY [CASE ...] [--fyke EXECUTABLE]... [--repeats 5]

Data sets: mifish and wolf for the cases of those names, fish-12s for `long`, and fish-12s and
mifish for `lake` and `lake-dada2`. External tools: the peers, and simulate.py for simulated cases.

Every time is the median of the repeats, after one untimed run of each `fyke` that compiles its
kernels. The times of Fyke, `unoise` and `dada2` are for the whole command. That of the other peers
is the sum of their steps, without reformatting the reference. On simulated cases, where it takes
minutes, the peer runs once.
"""

import argparse
import csv
import os
import shutil
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd
from timing import (
    CORE_COUNT,
    FYKE_EXECUTABLE,
    Cost,
    add_executable_option,
    describe_machine,
    find_data,
    find_tool,
    get_input_options,
    get_lake_options,
    measure_command,
    measure_fresh_run,
    measure_side_by_side,
    require_programs,
    simulate_campaign,
)

REAL_CASES = ("mifish", "wolf")
PAIR_COUNTS = {
    "river": 10**7,
    "river-full": 10**7,
    "long": 10**7,
    "river-subset": 20_000,
    "lake": 5 * 10**6,
    "lake-dada2": 10**6,
}
CASES = (*REAL_CASES, *PAIR_COUNTS)

# The options of `fyke run`, the peer's name, and a function that runs the peer into a directory.
type Case = tuple[tuple[object, ...], str, Callable[[Path], Cost]]


def measure_denoiser(peer: str, sample_sheet: Path, output_directory: Path) -> Cost:
    shutil.rmtree(output_directory, ignore_errors=True)
    script = find_tool(f"peers/{peer}.sh")
    return measure_command("bash", script, sample_sheet, output_directory, CORE_COUNT)


def measure_stepwise_peer(
    peer: str, files: list[Path], output_directory: Path, **variables
) -> Cost:
    """Run a peer that times its own steps, and delete its large intermediate files."""
    command = "bash", find_tool(f"peers/{peer}.sh"), *files, output_directory, CORE_COUNT
    cost = measure_command(*command, env=os.environ | variables)
    with (output_directory / "timings.tsv").open() as file:
        steps = list(csv.DictReader(file, delimiter="\t"))
    for intermediate in output_directory.glob("[0-9]_*"):
        intermediate.unlink()
    return replace(
        cost,
        wall_seconds=sum(float(step["wall_s"]) for step in steps),
        cpu_seconds=sum(float(step["user_s"]) + float(step["sys_s"]) for step in steps),
    )


def prepare_case(name: str, options: argparse.Namespace) -> Case:
    if name == "mifish":
        sheet = find_data("mifish/samples.tsv")
        inputs = "--samples", sheet, "--reference", find_data("mifish/12S.fasta.gz")
        return inputs, "unoise", partial(measure_denoiser, "unoise", sheet)
    peer = "obitools1" if name == "river-subset" else "cutadapt_vsearch"
    if name == "wolf":
        names = "wolf_F.fastq.gz", "wolf_R.fastq.gz", "wolf_diet_ngsfilter.txt"
        files = [find_data(f"wolf/{file}") for file in (*names, "db_v05_r117_taxo.fasta.gz")]
        taxonomy = find_data("wolf/taxo_db_v05_r117_raw.csv.gz")
        inputs = "--reads", *files[:2], "--samples", files[2], "--reference", files[3]
        run_peer = partial(measure_stepwise_peer, peer, files, TAXONOMY=str(taxonomy), MINLEN="80")
        return (*inputs, "--taxonomy", taxonomy), peer, run_peer
    pair_count = options.pairs or PAIR_COUNTS[name]
    simulation = ["--pairs", pair_count, "--seed", options.seed]
    if name.startswith("lake"):
        directory = options.directory.resolve() / f"lake-{pair_count}-{options.seed}"
        campaign = simulate_campaign(directory, *simulation, *get_lake_options())
        sheet = pd.read_csv(campaign / "samples.tsv", sep="\t")
        sheet.assign(sample=sheet["pcr"]).to_csv(campaign / "pcrs.tsv", sep="\t", index=False)
        peer = "unoise" if name == "lake" else "dada2"
        return (
            get_input_options(campaign),
            peer,
            partial(measure_denoiser, peer, campaign / "pcrs.tsv"),
        )
    if name == "river-full":
        simulation += ["--qualities", "full"]
    if name == "long":
        barcodes = find_data("fish-12s/mifish.tsv.gz")
        simulation += ["--barcodes", barcodes, "--species", 300, "--marker", "mifish"]
    directory = options.directory.resolve() / f"{name}-{pair_count}-{options.seed}"
    campaign = simulate_campaign(directory, *simulation)
    names = "lib1_R1.fastq.gz", "lib1_R2.fastq.gz", "lib1.ngsfilter", "reference.fasta"
    files = [campaign / file for file in names]
    return get_input_options(campaign), peer, partial(measure_stepwise_peer, peer, files)


def compare_case(name: str, options: argparse.Namespace) -> None:
    inputs, peer, run_peer = prepare_case(name, options)
    directory, runs = options.directory.resolve(), {}
    for executable in options.fyke or [FYKE_EXECUTABLE]:
        runs[executable] = partial(
            measure_fresh_run, directory / "fyke", *inputs, executable=executable
        )
        runs[executable]()  # also brings the reads into the page cache
    if name in REAL_CASES and not options.no_peer:
        runs[peer] = partial(run_peer, directory / peer)
    costs = measure_side_by_side(runs, options.repeats)
    if peer not in costs and not options.no_peer:
        costs[peer] = run_peer(directory / peer)
    for program, cost in costs.items():
        line = f"{name}: {program}: {cost}"
        if peer in costs and program != peer:
            line += f"; peer's time / this = {costs[peer].wall_seconds / cost.wall_seconds:.2f}"
        print(line, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("cases", nargs="*", choices=CASES)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--pairs", type=int, help="override the size of the simulated cases")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--no-peer", action="store_true", help="time Fyke only")
    add_executable_option(parser)
    options = parser.parse_args()
    if not options.no_peer:
        require_programs("cutadapt", "vsearch")
    print(describe_machine(), flush=True)
    for name in options.cases or CASES:
        compare_case(name, options)


if __name__ == "__main__":
    main()
