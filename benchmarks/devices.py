"""Times each network on the CPU and on a GPU, and compares its assignments on the two.

    python benchmarks/devices.py DIRECTORY [--cases cnn-guiana phylo] [--devices cuda] [--threads 4]

Times are wall times of the Python API, after a warm-up. The model of the last device classifies on
all devices. The queries are distinct copies of the reference's barcodes with 2% substitutions.

Data sets: guiana-teleo, fish-12s, fish-tree, reef-transects. benchmarks/README.md says where they
are published.
"""

import argparse
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch
from fish_inputs import make_noised_copies
from phylo_accuracy import find_fish_inputs
from timing import describe_machine, find_data, measure_call

import fyke
from fyke.reference.prepare import load_reference

GUIANA, FISH = "guiana-teleo/train.fasta", "fish-12s/teleo.tsv.gz"
# The method, the reference and the settings.
CASES = {
    "cnn-guiana": ("cnn", GUIANA, {}),
    "waggoner-guiana": ("cnn", GUIANA, {"architecture": "waggoner"}),
    "cnn-fish": ("cnn", FISH, {}),
    "protopnet-guiana": ("protopnet", GUIANA, {}),
    "phylo": ("phylo", FISH, {}),
    "embedding": ("phylo", FISH, {"model": "embedding"}),
}


def simulate_queries(reference: Path, count: int) -> list[str]:
    rng = np.random.default_rng(1)
    barcodes = rng.choice(load_reference(reference)[0].sequences, 4 * count).tolist()
    return make_noised_copies(barcodes, 0.02, rng)[:count]


def compare_devices(name: str, options: argparse.Namespace) -> None:
    method, reference_name, settings = CASES[name]
    reference, training_costs = find_data(reference_name), {}
    inputs = asdict(find_fish_inputs()[1]) if method == "phylo" else {}
    for device in options.devices:
        model, training_costs[device] = measure_call(
            fyke.train, method, reference, options.directory / f"{name}-{device}",
            settings=settings | {"device": device}, threads=options.threads, **inputs,
        )  # fmt: skip
    queries, tables = simulate_queries(reference, options.queries), []
    for device in options.devices:
        keywords = {"settings": {"device": device}, "threads": options.threads}
        fyke.classify(queries[:100], model, **keywords)
        table, cost = measure_call(fyke.classify, queries, model, **keywords)
        tables.append(table)
        agreement = (table["best_species"] == tables[0]["best_species"]).mean()
        difference = (table["best_probability"] - tables[0]["best_probability"]).abs().max()
        times = f"{training_costs[device].wall_seconds:.1f}", f"{cost.wall_seconds:.2f}"
        print(name, device, *times, f"{agreement:.2%}", f"{difference:.1e}", sep="\t", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--devices", nargs="+", choices=["cpu", "cuda"], default=["cpu", "cuda"])
    parser.add_argument("--queries", type=int, default=10_000)
    parser.add_argument("--threads", type=int, default=4)
    options = parser.parse_args()
    gpu_name = torch.cuda.get_device_name() if "cuda" in options.devices else "no GPU"
    print(f"{describe_machine()}, {gpu_name}, PyTorch {torch.__version__}")
    for device in options.devices:
        settings = {"device": device, "epochs": 1}
        fyke.train("cnn", find_data(GUIANA), options.directory / "warm-up", settings=settings)
    columns = "train_s", "classify_s", "same_best_species", "max_probability_difference"
    print("case", "device", *columns, sep="\t")
    for name in options.cases:
        compare_devices(name, options)


if __name__ == "__main__":
    main()
