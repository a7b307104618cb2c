"""The distributions, their declared dependencies, and the conda environments."""

import ast
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tomllib
import venv
import zipfile
from collections import defaultdict
from importlib import metadata
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from helpers.environment import ROOT, skip_unless

MAX_INSTALL_BYTES = 1.2e9
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
PIP = (sys.executable, "-m", "pip")
# Only these packages may import the library of an extra.
EXTRA_IMPORTERS = {
    "networks": ("fyke/classifiers/neural/", "fyke/classifiers/phylo/"),
    "evaluate": ("fyke/evaluation/",),
}
LAUNCHER_LIBRARIES = ("filelock", "psutil", "snakemake", "typer")  # no job imports them
PINNED_BY_DEPENDENT = {"llvmlite": "numba", "pydantic-core": "pydantic"}
PYPI_NAMES = {"python-isal": "isal"}


def run_command(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def get_output(*command, **options):
    process = run_command(*command, **options)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def parse_requirements(lines):
    """Return the version range of each requirement that applies to this interpreter."""
    return {
        canonicalize_name(requirement.name): requirement.specifier
        for requirement in map(Requirement, lines)
        if not requirement.marker or requirement.marker.evaluate({"extra": ""})
    }


BASE = parse_requirements(PROJECT["dependencies"])
EXTRAS = {
    extra: parse_requirements(PROJECT["optional-dependencies"][extra]) for extra in EXTRA_IMPORTERS
}
RANGES = BASE | EXTRAS["networks"] | EXTRAS["evaluate"]


def read_conda_pins(name):
    """Return the version of each package in envs/<name>.yaml, by its name on PyPI."""
    environment = yaml.safe_load((ROOT / f"envs/{name}.yaml").read_text())
    assert environment["channels"] == ["conda-forge"]
    *conda_lines, pip_section = environment["dependencies"]
    lines = [f"{package}={version}" for package, version in map(str.split, conda_lines)]
    pins = {}
    for package, specifier in parse_requirements(lines + pip_section["pip"]).items():
        match = re.fullmatch(r"==(\d+(?:\.\d+)+)", str(specifier))
        assert match, f"{package} has no exact version"
        pins[PYPI_NAMES.get(package, package)] = match[1]
    return pins


@pytest.fixture(scope="module")
def importers():
    """The source files, relative to workflow/, that import each third-party distribution."""
    distributions, files = metadata.packages_distributions(), defaultdict(set)
    for path in (ROOT / "workflow").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            match node:
                case (
                    ast.ImportFrom(module=name)
                    | ast.Import(names=[ast.alias(name=name), *_])
                    | ast.Call(func=ast.Name(id="import_module"), args=[ast.Constant(value=name)])
                ):
                    module = name.partition(".")[0]
                case _:
                    continue
            if module not in sys.stdlib_module_names and module != "fyke":
                name = canonicalize_name(distributions[module][0])
                relative_path = path.relative_to(ROOT / "workflow").as_posix()
                files[PINNED_BY_DEPENDENT.get(name, name)].add(relative_path)
    return dict(files)


@pytest.fixture(scope="module")
def base_distributions():
    """The installed distributions that Fyke needs without extras, directly or indirectly."""
    distributions, pending = {}, list(BASE)
    while pending:
        if (name := pending.pop()) not in distributions:
            distributions[name] = metadata.distribution(name)
            pending += parse_requirements(distributions[name].requires or ())
    return distributions


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheel")
    get_output(*PIP, "wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", directory, ROOT)
    (path,) = directory.glob("fyke-*.whl")
    return path


@pytest.fixture(scope="module", params=["wheel", "git"])
def base_install(request, tmp_path_factory, base_distributions):
    """The `fyke` of a new environment that has links to the base dependencies and nothing else."""
    if request.param == "git":
        skip_unless((ROOT / ".git").exists(), "this is not a git checkout")
    source = f"git+{ROOT.as_uri()}" if request.param == "git" else request.getfixturevalue("wheel")
    venv.create(prefix := tmp_path_factory.mktemp("environment"))
    (site_packages,) = prefix.glob("lib/python*/site-packages")
    libraries = Path(sysconfig.get_path("purelib"))
    names = {file.parts[0] for each in base_distributions.values() for file in each.files}
    for name in names - {"..", "__pycache__"}:
        (site_packages / name).symlink_to(libraries / name)
    install = "install", "--no-deps", "--no-build-isolation", "--ignore-installed", source
    environment = os.environ | {"PYTHONPATH": str(libraries)}  # for pip and hatchling
    get_output(prefix / "bin/python", "-m", "pip", *install, env=environment)
    return prefix / "bin/fyke"


@pytest.mark.slow
def test_a_base_install_runs_the_demo_outside_the_checkout(base_install, tmp_path):
    script = "from fyke.core.source import bundled; print(*bundled('profiles').glob('*/*.yaml'))"
    profiles = get_output(base_install.with_name("python"), "-c", script, cwd=tmp_path)
    assert "site-packages/fyke/bundle/profiles/slurm/config.yaml" in profiles
    (squeue,) = base_install.parents[1].glob("lib/*/site-packages/fyke/bundle/workflow/*/squeue")
    assert os.access(squeue, os.X_OK)
    assert "Against the truth" in get_output(base_install, "demo", cwd=tmp_path)
    assert (tmp_path / "fyke-demo/report.html").exists()
    methods = {path.parent.name for path in tmp_path.glob("fyke-demo/*/detections.tsv")}
    assert methods >= {"posterior", "ecotag"}
    assert "cnn" not in methods


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments",
    [
        ("demo", "--methods", "cnn"),
        ("train", "--method", "cnn", "--reference", "reference.fasta", "--out", "model"),
    ],
    ids=["demo", "train"],
)
def test_a_missing_extra_stops_with_the_install_command(base_install, tmp_path, arguments):
    (tmp_path / "reference.fasta").write_text(">a Alba una\nACGTTGCAAGCTTCGA\n")
    process = run_command(base_install, *arguments, cwd=tmp_path)
    assert process.returncode == 2
    assert re.search(
        r"cnn needs .* pip install .*(\.whl\[networks]|\[networks] @ git)", process.stderr
    )
    assert "Traceback" not in process.stderr


@pytest.mark.slow
def test_the_base_dependencies_stay_below_the_size_limit(base_distributions):
    assert not base_distributions.keys() & {*EXTRAS["networks"], *EXTRAS["evaluate"]}
    paths = (file.locate() for each in base_distributions.values() for file in each.files)
    assert sum(path.stat().st_size for path in paths) < MAX_INSTALL_BYTES


@pytest.mark.slow
def test_the_distributions_have_the_whole_workflow_and_no_tests(wheel, tmp_path):
    with zipfile.ZipFile(wheel) as archive:
        wheel_files = set(archive.namelist())
    for directory in ("config", "envs", "profiles", "resources", "workflow"):
        for path in (ROOT / directory).rglob("*"):
            if path.is_file() and "__pycache__" not in path.parts:
                # A Python package is at the top of the wheel; the rest is under fyke/bundle.
                name = path.relative_to(ROOT).as_posix()
                assert {f"fyke/bundle/{name}", name.removeprefix("workflow/")} & wheel_files, name
    get_output(sys.executable, "-m", "hatchling", "build", "-t", "sdist", "-d", tmp_path, cwd=ROOT)
    (sdist,) = tmp_path.glob("*.tar.gz")
    with tarfile.open(sdist) as archive:
        assert not any("tests" in Path(name).parts for name in [*archive.getnames(), *wheel_files])


@pytest.mark.slow
@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_an_installer_under_python_3_15_stops_and_names_3_14(wheel, tmp_path, installer):
    skip_unless(python := shutil.which("python3.15"), "python3.15 is not on PATH")
    get_output(python, "-m", "venv", "--without-pip", tmp_path)
    target = "--python", tmp_path / "bin/python"
    if installer == "pip":
        command = *PIP, *target, "install"
    else:
        skip_unless(uv := shutil.which("uv", path=sysconfig.get_path("scripts")), "uv is missing")
        command = uv, "pip", "install", *target
    # Without an index, this message shows that the installer stops before it needs a download.
    process = run_command(*command, "--no-index", wheel)
    assert process.returncode != 0
    assert re.search(r"(?i)requires.*python.*3\.14", process.stderr), process.stderr


def test_every_imported_library_is_declared_in_the_right_group(importers):
    assert importers.keys() <= RANGES.keys()
    assert RANGES.keys() - importers.keys() <= {"snakemake", "snakemake-executor-plugin-slurm"}
    for extra, libraries in EXTRAS.items():
        paths = {path for library in libraries for path in importers[library]}
        assert {path for path in paths if not path.startswith(EXTRA_IMPORTERS[extra])} == set()


def test_the_constraints_pin_every_dependency_inside_its_range(base_distributions):
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pins = {canonicalize_name(line.partition("==")[0]): line.partition("==")[2] for line in lines}
    assert base_distributions.keys() <= pins.keys()
    assert [name for name, allowed in RANGES.items() if pins[name] not in allowed] == []


@pytest.mark.parametrize("name", ["base", "networks"])
def test_conda_versions_are_exact_and_inside_the_declared_ranges(name):
    ranges = RANGES | {"python": SpecifierSet(PROJECT["requires-python"])}
    pins, base_pins = read_conda_pins(name), read_conda_pins("base")
    assert pins["python"].startswith((ROOT / ".python-version").read_text().strip())
    for package, version in pins.items():
        assert version in ranges.get(package, SpecifierSet()), package
        assert version == base_pins.get(package, version), package


@pytest.mark.parametrize(
    ("name", "unused_packages", "unused_extra"),
    [
        ("base", (), "networks"),
        ("networks", ("fyke/ecology/", "fyke/results/exports/"), "evaluate"),
    ],
)
def test_a_conda_environment_has_every_library_that_its_jobs_import(
    importers, name, unused_packages, unused_extra
):
    required = {
        library
        for library, paths in importers.items()
        if not library.startswith((*LAUNCHER_LIBRARIES, *EXTRAS[unused_extra]))
        and any(not path.startswith(unused_packages) for path in paths)
    }
    assert required - read_conda_pins(name).keys() == set()
