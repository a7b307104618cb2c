"""Checks, plans and runs a campaign of many libraries, and the same reads as per-sample files.

    python benchmarks/campaign_scale.py DIRECTORY [--libraries 20] [--pairs 500000]

External tools: simulate.py.

Each library has 250 PCRs, and is also split into 100 pairs of files. Run it with 2 libraries and
with 20 to see how time and memory grow.
"""

import argparse
import shutil
from itertools import islice
from pathlib import Path

import pandas as pd
from timing import (
    FYKE_EXECUTABLE,
    describe_machine,
    get_input_options,
    measure_command,
    measure_fresh_run,
    simulate_campaign,
)
from xopen import xopen

SAMPLES_PER_LIBRARY = 100
DESIGN_OPTIONS = ("--sites", 12, "--replicates", 10)


def split_into_samples(campaign: Path, directory: Path, pair_count: int) -> Path:
    """Write each library's `pair_count` read pairs to `directory` as untagged samples."""
    if (directory / "samples.tsv").exists():
        return directory
    directory.mkdir(exist_ok=True)
    shutil.copy(campaign / "reference.fasta", directory)
    sheet = pd.read_csv(campaign / "samples.tsv", sep="\t").drop_duplicates("r1")
    rows, line_count = [], pair_count // SAMPLES_PER_LIBRARY * 4
    for library in sheet.itertuples():
        names = [f"{library.r1.partition('_')[0]}-{n:03}" for n in range(SAMPLES_PER_LIBRARY)]
        for mate, file_name in (("R1", library.r1), ("R2", library.r2)):
            with xopen(campaign / file_name, "rb", threads=0) as source:
                for name in names:
                    with xopen(directory / f"{name}_{mate}.fastq.gz", "wb", threads=0) as target:
                        target.write(b"".join(islice(source, line_count)))
        primers = library.forward_primer, library.reverse_primer
        rows += [(name, f"{name}_R1.fastq.gz", f"{name}_R2.fastq.gz", *primers) for name in names]
    columns = ["sample", "r1", "r2", "forward_primer", "reverse_primer"]
    pd.DataFrame(rows, columns=columns).to_csv(directory / "samples.tsv", sep="\t", index=False)
    return directory


def print_costs(campaign: Path, output_directory: Path) -> None:
    inputs = get_input_options(campaign)
    print(f"{campaign.name}: check {measure_command(FYKE_EXECUTABLE, 'check', *inputs)}")
    print(f"{campaign.name}: dry run {measure_fresh_run(output_directory, *inputs, '--dry-run')}")
    cost = measure_fresh_run(output_directory, *inputs)
    jobs = pd.concat(
        pd.read_csv(path, sep="\t").assign(rule=path.name.partition(".")[0])
        for path in output_directory.glob("logs/*.benchmark.tsv")
    )
    print(f"{campaign.name}: run of {len(jobs)} jobs {cost}")
    by_rule = jobs.groupby("rule").agg(jobs=("s", "size"), s=("s", "max"), mb=("max_rss", "max"))
    print(by_rule.round(1).to_string(), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--libraries", type=int, default=20)
    parser.add_argument("--pairs", type=int, default=500_000, help="in each library")
    options = parser.parse_args()
    print(describe_machine())
    directory, size = options.directory.resolve(), f"{options.libraries}x{options.pairs}"
    size_options = "--libraries", options.libraries, "--pairs", options.pairs
    tagged = simulate_campaign(directory / f"tagged-{size}", *DESIGN_OPTIONS, *size_options)
    print_costs(tagged, directory / "out")
    per_sample = split_into_samples(tagged, directory / f"per-sample-{size}", options.pairs)
    print_costs(per_sample, directory / "out")


if __name__ == "__main__":
    main()
