"""The benchmark harness: resource measurement, side-by-side runs, data sets and external tools.

benchmarks/README.md lists the data sets and tools. This module imports only the standard library,
because the peak memory that Linux reports for a child process is at least that of its parent.
"""

import argparse
import os
import platform
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

SHARED_DIRECTORY = Path(__file__).resolve().parents[2] / "shared"
DATA_DIRECTORY = Path(os.environ.get("FYKE_TEST_DATA", SHARED_DIRECTORY / "data"))
TOOL_DIRECTORY = Path(os.environ.get("FYKE_BENCHMARK_TOOLS", SHARED_DIRECTORY / "tools"))
FYKE_EXECUTABLE = Path(sys.executable).with_name("fyke")
CORE_COUNT = 2


@dataclass(frozen=True)
class Cost:
    """The resources that one command or call used.

    `cpu_seconds` is user plus system time, child processes included. `peak_memory_mb` is the peak
    resident set size of the largest process, not the sum over processes.
    """

    wall_seconds: float
    cpu_seconds: float
    peak_memory_mb: float

    def __str__(self) -> str:
        return (
            f"{self.wall_seconds:.2f} s "
            f"({self.cpu_seconds:.2f} CPU s, {self.peak_memory_mb:,.0f} MB)"
        )


def find_data(relative_path: str) -> Path:
    """Return the path of a data set or its file, such as `fish-12s/teleo.tsv.gz`, or exit."""
    return _require_path(DATA_DIRECTORY / relative_path, "FYKE_TEST_DATA")


def find_tool(relative_path: str) -> Path:
    """Return the path of an external script, such as `simulate.py`, or exit."""
    return _require_path(TOOL_DIRECTORY / relative_path, "FYKE_BENCHMARK_TOOLS")


def require_programs(*names: str) -> None:
    """Exit unless each of `names` is an executable on PATH."""
    if missing := [name for name in names if not shutil.which(name)]:
        sys.exit(f"Not on PATH: {', '.join(missing)}. See benchmarks/README.md.")


def _require_path(path: Path, variable: str) -> Path:
    if not path.exists():
        sys.exit(
            f"{path} does not exist. benchmarks/README.md says how to get it; "
            f"set {variable} if it is in another directory."
        )
    return path.resolve()


def measure_command(*command: object, **popen_options) -> Cost:
    """Run `command` with its standard output discarded, and exit if it fails."""
    arguments = [str(argument) for argument in command]
    start = time.perf_counter()
    with subprocess.Popen(arguments, stdout=subprocess.DEVNULL, **popen_options) as process:
        _, status, usage = os.wait4(process.pid, 0)
    wall_seconds = time.perf_counter() - start
    if exit_code := os.waitstatus_to_exitcode(status):
        sys.exit(f"Exit code {exit_code} from: {' '.join(arguments)}")
    return Cost(wall_seconds, usage.ru_utime + usage.ru_stime, _get_peak_memory_mb(usage))


def measure_call[T](function: Callable[..., T], *arguments, **keywords) -> tuple[T, Cost]:
    """Call `function` in this process. The peak memory is the process's since it started."""
    start, start_cpu = time.perf_counter(), sum(os.times()[:4])
    result = function(*arguments, **keywords)
    wall_seconds, cpu_seconds = time.perf_counter() - start, sum(os.times()[:4]) - start_cpu
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return result, Cost(wall_seconds, cpu_seconds, _get_peak_memory_mb(usage))


def _get_peak_memory_mb(usage: resource.struct_rusage) -> float:
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return usage.ru_maxrss * bytes_per_unit / 1e6


def measure_side_by_side[K](
    runs: Mapping[K, Callable[[], Cost]], repeat_count: int = 5
) -> dict[K, Cost]:
    """Call each of `runs` `repeat_count` times, and return its cost of median wall time.

    The runs alternate, so that a drift in the machine's speed affects all of them equally.
    """
    costs = {name: [] for name in runs}
    for _ in range(repeat_count):
        for name, run in runs.items():
            costs[name].append(run())
    return {
        name: sorted(repeats, key=lambda cost: cost.wall_seconds)[repeat_count // 2]
        for name, repeats in costs.items()
    }


def describe_machine() -> str:
    """Return the date, processor, core count, memory, system and Python version, on one line."""
    processor, cpu_info = platform.machine(), Path("/proc/cpuinfo")
    for line in cpu_info.read_text().splitlines() if cpu_info.exists() else ():
        if line.startswith("model name"):
            processor = line.partition(":")[2].strip()
    memory_gb = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 1e9
    return (
        f"{time.strftime('%Y-%m-%d')}, {processor}, {os.process_cpu_count()} cores, "
        f"{memory_gb:.0f} GB, {platform.system()}, Python {platform.python_version()}"
    )


def add_executable_option(parser: argparse.ArgumentParser) -> None:
    """Add `--fyke`, which may be repeated. Read it as `options.fyke or [FYKE_EXECUTABLE]`."""
    parser.add_argument(
        "--fyke",
        type=lambda text: Path(shutil.which(text) or text).absolute(),
        action="append",
        metavar="EXECUTABLE",
        help="the fyke to time (default: this environment's); repeat it to compare installations",
    )


def measure_fresh_run(
    output_directory: Path, *arguments: object, executable: Path = FYKE_EXECUTABLE
) -> Cost:
    """Delete `output_directory`, then measure a whole `fyke run` into it on CORE_COUNT cores."""
    shutil.rmtree(output_directory, ignore_errors=True)
    options = "--out", output_directory, "--cores", CORE_COUNT
    return measure_command(executable, "run", *options, *arguments)


def simulate_campaign(directory: Path, *options: object) -> Path:
    """Run the external `simulate.py` into `directory`, unless it has already finished there."""
    if not (directory / "checklist.tsv").exists():
        measure_command(sys.executable, find_tool("simulate.py"), directory, *options)
    return directory


def get_lake_options() -> tuple[object, ...]:
    """Return the options of `simulate.py` for `lake`, apart from its size and seed."""
    qualities = [find_data(f"mifish/sample-01_R{mate}_001.fastq.gz") for mate in (1, 2)]
    return (
        *("--barcodes", find_data("fish-12s/mifish.tsv.gz"), "--species", 300),
        *("--marker", "mifish", "--sites", 8, "--replicates", 3, "--per-pcr-files"),
        *("--qualities-from", *qualities),
    )


def get_input_options(campaign: Path) -> tuple[object, ...]:
    """Return the options that give `fyke run` the inputs of a simulated campaign."""
    return "--samples", campaign / "samples.tsv", "--reference", campaign / "reference.fasta"
