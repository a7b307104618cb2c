"""The golden tables of the demo survey, and the runs that must reproduce them."""

import json

import pandas as pd

from fyke.classifiers.registry import METHODS
from helpers.commands import list_result_files, read_result_table
from helpers.environment import ROOT

GOLDEN = ROOT / "tests/golden"
RELEASED_MODELS = ROOT / "tests/released/models"
SCENARIOS = ("default", "obitools", "unnamed", "demo", "embedding")
NETWORK_METHODS = {name for name, method in METHODS.items() if method.network}
PROBABILITY_TOLERANCE = 1e-3
RELEASED_DENOISING = {"denoising": {"algorithm": "obiclean"}}  # keeps the tables of version 0.1


def make_scenario_config(scenario, campaign):
    """Return the config of a scenario, without `out`. Networks use the released models."""
    config = {"samples": campaign / "samples.tsv", "reference": campaign / "reference.fasta"}
    config |= {
        "default": {},
        "obitools": {"preset": "obitools"},
        "unnamed": {"reference": None},
        "demo": {
            **RELEASED_DENOISING,
            "methods": "all",
            "checklist": campaign / "checklist.tsv",
            "models": {name: RELEASED_MODELS / name for name in sorted(NETWORK_METHODS)},
        },
        "embedding": {
            **RELEASED_DENOISING,
            "methods": "phylo",
            "phylo": {"model": "embedding"},
            "models": {"phylo": RELEASED_MODELS / "phylo-embedding"},
        },
    }[scenario]
    return json.loads(json.dumps(config, default=str))


def assert_close_table(actual, expected):
    """Assert equal text and counts, and floats within PROBABILITY_TOLERANCE."""
    assert list(actual.columns) == list(expected.columns)
    assert len(actual) == len(expected)
    for name in expected.columns:
        if actual[name].equals(expected[name]):
            continue
        numbers = [
            pd.to_numeric(table[name].replace("", "nan"), errors="coerce")
            for table in (actual, expected)
        ]
        is_close = (numbers[0] - numbers[1]).abs() <= PROBABILITY_TOLERANCE
        differs = (actual[name] != expected[name]) & ~is_close
        examples = list(zip(actual[name][differs], expected[name][differs], strict=True))[:3]
        assert not examples, f"column {name}: {differs.sum()} rows differ, such as {examples}"


def find_golden_differences(output_directory, scenario):
    """Return a description of each table that differs from the golden one, by relative path."""
    golden = GOLDEN / scenario
    expected_paths, actual_paths = (set(list_result_files(d)) for d in (golden, output_directory))
    has_network = any(NETWORK_METHODS & set(path.parts) for path in expected_paths)
    differences = dict.fromkeys(expected_paths - actual_paths, "missing")
    differences |= dict.fromkeys(actual_paths - expected_paths, "unexpected")
    for path in sorted(expected_paths & actual_paths):
        actual, expected = output_directory / path, golden / path
        if actual.read_bytes() == expected.read_bytes():
            continue
        in_comparison = has_network and path.parts[0] == "comparison"
        if path.suffix == ".tsv" and (NETWORK_METHODS & set(path.parts) or in_comparison):
            try:
                assert_close_table(read_result_table(actual), read_result_table(expected))
            except AssertionError as error:
                differences[path] = str(error) or "the columns or the row count differ"
        else:
            differences[path] = "the bytes differ"
    return differences
