"""Times each command and the Python API, for each method at three sizes.

    python benchmarks/commands.py DIRECTORY [--methods cnn ecotag] [--commands train classify]
                                            [--fyke EXECUTABLE]...

Data sets: fish-12s, and fish-tree for the methods that need a tree.

fish_inputs.py makes the inputs. DIRECTORY keeps them and each executable's models, so `classify`,
`explain` and `python` train a model only if it is missing. The first use of a command on a machine
also compiles kernels, so time a second run.
"""

import argparse
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

from timing import (
    CORE_COUNT,
    FYKE_EXECUTABLE,
    Cost,
    add_executable_option,
    describe_machine,
    find_data,
    measure_command,
    measure_side_by_side,
)

from fyke.classifiers.registry import METHODS

COMMANDS = ("train", "classify", "explain", "python", "evaluate")
SIZES = ("small", "large", "tenfold")
DEFAULT_SPECIES_COUNTS = (20, 700, 7000)
NETWORK_SPECIES_COUNTS = {
    "cnn": (10, 100, 1000),
    "cnn-raw": (10, 100, 1000),
    "protopnet": (5, 15, 150),
    "phylo": (20, 200, 2000),
}
QUERY_COUNTS = {
    "classify": (10, 3000, 30_000),
    "explain": (10, 500, 5000),
    "python": (10, 1000, 10_000),
}
EXPLAINABLE_METHODS = ("cnn", "cnn-raw", "protopnet")

# The usage of a notebook: all queries in one call, then twenty calls with one query.
API_SCRIPT = """
import sys, fyke
queries, model, threads = open(sys.argv[1]).read().split()[1:], sys.argv[2], int(sys.argv[3])
for batch in [queries, *[queries[:1]] * 20]:
    fyke.classify(batch, model, threads=threads)
"""


def list_workloads(command: str, method: str, size: str) -> Iterator[tuple[int, int]]:
    """Yield the species count and the query count of each run of `command` at `size`."""
    index = SIZES.index(size)
    species_counts = NETWORK_SPECIES_COUNTS.get(method, DEFAULT_SPECIES_COUNTS)
    if command == "evaluate" and method in NETWORK_SPECIES_COUNTS and size == "tenfold":
        return  # an evaluation trains several networks
    if command in ("train", "evaluate"):
        yield species_counts[index], 0
    elif command != "explain" or method in EXPLAINABLE_METHODS:
        yield species_counts[1], QUERY_COUNTS[command][index]
    if command == "classify" and size == "tenfold":
        yield species_counts[index], QUERY_COUNTS[command][1]


@dataclass(frozen=True)
class Installation:
    """Runs the commands of one `fyke` executable."""

    executable: Path
    directory: Path  # for its models and outputs; the inputs are in the parent
    core_count: int
    seed: int

    def measure(self, command: str, method: str, species_count: int, query_count: int) -> Cost:
        model = self.directory / f"{method}-{species_count}"
        inputs = ["--reference", self._make_input(species_count)]
        if METHODS[method].uses_auxiliary_inputs:
            inputs += ["--tree", find_data("fish-tree/actinopt_12k_treePL.nwk.gz")]
        if command == "train":
            return self._measure_fyke("train", "--method", method, "--out", model, *inputs)
        output = self.directory / command
        if command == "evaluate":
            shutil.rmtree(output, ignore_errors=True)
            options = "--methods", method, "--splits", 1, "--out", output
            return self._measure_fyke("evaluate", *options, *inputs)
        if not model.exists():
            self.measure("train", method, species_count, 0)
        queries = self._make_input(species_count, query_count)
        if command == "python":
            python = self.executable.with_name("python")
            return measure_command(python, "-c", API_SCRIPT, queries, model, self.core_count)
        return self._measure_fyke(command, queries, "--model", model, "--out", output)

    def _measure_fyke(self, *arguments: object) -> Cost:
        return measure_command(self.executable, *arguments, "--cores", self.core_count)

    def _make_input(self, species_count: int, query_count: int = 0) -> Path:
        """Uses a subprocess, since a child's peak memory starts at its parent's."""
        path = self.directory.parent / f"fish-{species_count}-{query_count}.tsv"
        if not path.exists():
            script = Path(__file__).with_name("fish_inputs.py")
            options = "--queries", query_count, "--seed", self.seed
            measure_command(sys.executable, script, path, species_count, *options)
        return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--commands", nargs="+", choices=COMMANDS, default=COMMANDS)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
    parser.add_argument("--cores", type=int, default=CORE_COUNT)
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--seed", type=int, default=0)
    add_executable_option(parser)
    options = parser.parse_args()
    print(describe_machine())
    installations = {}
    for number, executable in enumerate(options.fyke or [FYKE_EXECUTABLE], 1):
        print(f"Installation {number}: {executable}")
        directory = options.directory / f"seed-{options.seed}" / f"installation-{number}"
        directory.mkdir(parents=True, exist_ok=True)
        installations[number] = Installation(executable, directory, options.cores, options.seed)
    print("\n| Command | Method | Species | Queries | Installation | Seconds | CPU s | Peak MB |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    for command, method, size in product(options.commands, options.methods, options.sizes):
        for species_count, query_count in list_workloads(command, method, size):
            runs = {
                number: partial(installation.measure, command, method, species_count, query_count)
                for number, installation in installations.items()
            }
            for number, cost in measure_side_by_side(runs, options.repeats).items():
                cells = [command, method, f"{species_count:,}", f"{query_count:,}", str(number)]
                cells += [f"{cost.wall_seconds:.1f}", f"{cost.cpu_seconds:.1f}"]
                print(f"| {' | '.join(cells)} | {cost.peak_memory_mb:,.0f} |", flush=True)


if __name__ == "__main__":
    main()
