"""Checks the manual against the code: its commands, examples, names and links."""

import inspect
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer
import yaml

import fyke
from fyke.cli.main import app, split_arguments
from fyke.demo.simulate import simulate_survey
from fyke.pipeline.config import load_config
from helpers.environment import ROOT

MANUAL_PAGES = sorted(ROOT.glob("docs/**/*.md"))
PAGES = [ROOT / "README.md", ROOT / "config/README.md", ROOT / "tests/README.md", *MANUAL_PAGES]
MANUAL = "\n".join(page.read_text() for page in PAGES)
CODE_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def read_page(name):
    return (ROOT / "docs" / name).read_text()


def find_code_blocks(text, language):
    return [code for block_language, code in CODE_BLOCK.findall(text) if block_language == language]


def find_fyke_command_lines():
    code = "".join(code for _, code in CODE_BLOCK.findall(MANUAL)).replace("\\\n", "")
    return [line for line in code.splitlines() if line.startswith("fyke ")]


def parse_command_line(line):
    (name, *arguments), _ = split_arguments(shlex.split(line, comments=True)[1:])
    return typer.main.get_command(app).commands[name], arguments


def get_option_names(command):
    return {name for parameter in command.params for name in parameter.opts}


def find_links(page):
    """Return the target path and the anchor of each relative link in `page`."""
    links = re.findall(r"]\(([^)#:]*)(?:#([^)]+))?\)", page.read_text())
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in links]


def find_anchors(page):
    """Return the anchors that GitHub generates for the headings of `page`."""
    headings = re.findall(r"^#+ (.+)", CODE_BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("line", find_fyke_command_lines())
def test_each_command_line_is_valid(line, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command, arguments = parse_command_line(line)
    if command.name == "init":
        Path(arguments[0]).mkdir(parents=True)
    options = command.make_context(command.name, arguments).params
    settings = {
        "methods": options.get("methods") or options.get("method"),
        "preset": options.get("preset"),
    }
    assert load_config(None, settings).methods


def test_options_in_inline_code_exist():
    lines = re.findall(r"`(fyke [a-z]+ [^`]+)`", MANUAL)
    assert lines
    for line in lines:
        command, arguments = parse_command_line(line)
        options = {argument for argument in arguments if argument.startswith("--")}
        assert options <= get_option_names(command), line


def test_command_reference_lists_every_command_and_every_option_of_run():
    page = read_page("reference/commands.md")
    commands = typer.main.get_command(app).commands
    assert set(re.findall(r"^\| `fyke (\w+)`", page, re.MULTILINE)) == set(commands)
    assert set(re.findall(r"`(--[\w-]+)", page)) == get_option_names(commands["run"])


def test_example_configs_load(tmp_path):
    examples = find_code_blocks(MANUAL, "yaml")
    assert examples
    for example in examples:
        (tmp_path / "config.yaml").write_text(example)
        assert load_config(tmp_path / "config.yaml").model_fields_set


def test_settings_in_inline_code_exist():
    defaults = load_config(None, {}).model_dump()
    groups = {name: values for name, values in defaults.items() if isinstance(values, dict)}
    settings = [
        (group, key)
        for group, key in re.findall(r"`([\w-]+)\.(\w+)(?:: [^`]+)?`", MANUAL)
        if group in groups and key not in ("html", "py", "tsv")
    ]
    assert settings
    assert [(group, key) for group, key in settings if key not in groups[group]] == []


def test_cited_scripts_and_tests_exist():
    scripts = re.findall(r"\b((?:benchmarks|tests)/[\w/]+\.py)", MANUAL)
    assert [script for script in scripts if not (ROOT / script).exists()] == []
    tests = re.findall(r"`([\w/]+\.py)::(\w+)`", MANUAL)
    assert tests
    missing_tests = [
        (path, name)
        for path, name in tests
        if f"def {name}(" not in (ROOT / "tests" / path).read_text()
    ]
    assert missing_tests == []


def test_cited_benchmark_options_exist():
    commands = re.findall(r"`python (benchmarks/\w+\.py)([^`]*)`", MANUAL)
    assert commands
    missing_options = [
        (script, option)
        for script, arguments in commands
        for option in re.findall(r"--[\w-]+", arguments)
        if f'"{option}"' not in (ROOT / script).read_text()
    ]
    assert missing_options == []


def test_settings_page_and_config_schema_are_up_to_date():
    assert subprocess.run([sys.executable, ROOT / "docs/generate.py", "--check"]).returncode == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_link_targets_and_anchors_exist(page):
    broken_links = [
        (target, anchor)
        for target, anchor in find_links(page)
        if not target.exists() or (anchor and anchor not in find_anchors(target))
    ]
    assert broken_links == []


def test_readme_links_to_every_page_of_the_manual():
    targets = {target for target, _ in find_links(ROOT / "README.md")}
    assert set(MANUAL_PAGES) - targets == set()


def test_citation_file_has_the_current_version():
    assert yaml.safe_load((ROOT / "CITATION.cff").read_text())["version"] == fyke.__version__


@pytest.mark.parametrize("function_name", fyke.__all__)
def test_api_reference_matches_the_signatures(function_name):
    section = read_page("reference/api.md").split(f"## `fyke.{function_name}`")[1].split("\n## ")[0]
    documented = re.findall(r"^\| `(\w+)` \| `?(\w+)`? \|", section, re.MULTILINE)
    expected = [
        (name, "required" if parameter.default is parameter.empty else repr(parameter.default))
        for name, parameter in inspect.signature(getattr(fyke, function_name)).parameters.items()
    ]
    assert documented == expected


@pytest.mark.slow
def test_api_example_runs_as_written(tmp_path):
    simulate_survey(tmp_path)
    (example,) = find_code_blocks(read_page("reference/api.md"), "python")
    stdout = subprocess.check_output([sys.executable, "-c", example], cwd=tmp_path, text=True)
    assert "asv1" in stdout


@pytest.mark.slow
def test_tutorial_runs_as_written(tmp_path):
    script = "".join(find_code_blocks(read_page("tutorial.md"), "sh"))
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=environment, check=True)
    for name in ("draft/samples.tsv", "results/posterior/calls.tsv", "classic/ecotag/taxa.tsv"):
        assert (tmp_path / name).exists()
