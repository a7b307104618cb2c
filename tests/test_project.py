"""The layering of the package is as its manual says."""

import ast
import re
import subprocess
import sys

from helpers.environment import ROOT

PACKAGE = ROOT / "workflow/fyke"
LAYERS = ["core", "sequence", "samplesheet", "reference", "reads", "denoising", "classifiers"]
LAYERS += [
    "assignment",
    "curation",
    "results",
    "ecology",
    "evaluation",
    "report",
    "pipeline",
    "demo",
    "cli",
]


def test_each_directory_imports_only_from_those_above_it():
    upwards = []
    for level, directory in enumerate(LAYERS):
        for file in (PACKAGE / directory).rglob("*.py"):
            nodes = ast.walk(ast.parse(file.read_text()))
            for module in (node.module for node in nodes if isinstance(node, ast.ImportFrom)):
                target = re.match(r"fyke\.(\w+)", module.replace("fyke.api", "fyke.pipeline"))
                if target and LAYERS.index(target[1]) > level:
                    upwards.append((file.name, module))
    assert upwards == []


def test_help_and_planning_import_nothing_heavy():
    code = "import sys, fyke.cli.main, fyke.cli.snakemake, fyke.pipeline.plan; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not {"numpy", "pandas", "numba", "torch"} & set(loaded.stdout.split())
