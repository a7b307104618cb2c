"""The kernel cache, tested in fresh processes as jobs use it."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numba.core.errors import NumbaError

from fyke.core.compiled import allocating_kernel, kernel

CALLEE = '''
from typing import NamedTuple

import numpy as np

from fyke.core.compiled import kernel

FACTOR = 2
OFFSETS = np.array([0, 100])
UNUSED = 1


class Pair(NamedTuple):
    left: int
    right: int


@kernel
def increment(value):
    """Add one."""
    return value + 1
'''
CALLER = """
import callee
import numpy as np
from callee import FACTOR, OFFSETS

from fyke.core.compiled import allocating_kernel


@allocating_kernel
def compute(pair):
    return np.full(2, callee.increment(pair.left) * FACTOR + OFFSETS[1])
"""
JOB = """
import json, sys
from callee import Pair
from caller import compute

result = compute(Pair(left=json.loads(sys.argv[1]), right=json.loads(sys.argv[1]) * 10))[0].item()
is_cached = not compute.stats.cache_misses
print(json.dumps([result, is_cached, "numba.np.linalg" in sys.modules]))
"""


@pytest.fixture
def project(tmp_path):
    directory = tmp_path / "project"
    directory.mkdir()
    for name, source in (("callee", CALLEE), ("caller", CALLER), ("job", JOB)):
        (directory / f"{name}.py").write_text(source)
    return directory


def run_job(project, argument=1, **variables):
    """Return the result, whether it came from the cache, and whether the compiler was imported."""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(project.parent / "cache")} | variables
    command = [sys.executable, "-B", project / "job.py", str(argument)]
    return tuple(json.loads(subprocess.check_output(command, env=environment)))


def edit_callee(project, old, new):
    path = project / "callee.py"
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.slow
def test_cache_survives_unrelated_edits_and_a_move_and_loads_without_the_compiler(project):
    assert run_job(project) == (104, False, True)
    edit_callee(project, "UNUSED = 1", "# A comment.\nUNUSED = 2")
    edit_callee(project, "Add one.", "Return the successor.")
    moved = shutil.move(project, project.with_name("moved"))
    assert run_job(moved) == (104, True, False)


@pytest.mark.slow
def test_edits_to_a_dependency_in_another_module_recompile_the_caller(project):
    assert run_job(project)[0] == 104
    for old, new, expected in [
        ("value + 1", "value + 2", 106),
        ("FACTOR = 2", "FACTOR = 3", 109),
        ("[0, 100]", "[0, 200]", 209),
        ("left: int\n    right: int", "right: int\n    left: int", 209),
    ]:
        edit_callee(project, old, new)
        assert run_job(project)[:2] == (expected, False)


@pytest.mark.slow
def test_concurrent_jobs_keep_the_code_of_each_cpu_model_and_signature_apart(project):
    generic_cpu = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    jobs = [(1, {}), (1, {}), (0.25, {}), (1, generic_cpu), (1, {"NUMBA_CPU_FEATURES": ""})]
    expected = [104, 104, 102.5, 104, 104]
    with ThreadPoolExecutor(len(jobs)) as pool:
        first, second = (
            list(pool.map(lambda job: run_job(project, job[0], **job[1]), jobs)) for _ in range(2)
        )
    assert [result for result, *_ in first] == expected
    assert second == [(result, True, False) for result in expected]
    targets = (project.parent / "cache").iterdir()
    assert sorted(len(list(target.glob("caller.*"))) for target in targets) == [1, 1, 2]


@pytest.mark.slow
def test_corrupt_cache_file_is_replaced(project):
    run_job(project)
    [path] = project.parent.glob("cache/*/caller.*")
    path.write_bytes(path.read_bytes()[:-100])
    assert run_job(project)[:2] == (104, False)
    assert run_job(project)[:2] == (104, True)


@pytest.mark.slow
def test_kernels_are_cached_with_a_read_only_home_and_nothing_is_written_to_the_install(project):
    home = project.parent / "home"
    home.touch()  # Unlike permission bits, a file in place of the directory also stops root.
    variables = {"HOME": str(home), "TMPDIR": str(project.parent)}
    variables |= {"NUMBA_CACHE_DIR": "", "XDG_CACHE_HOME": ""}
    assert run_job(project, **variables)[:2] == (104, False)
    assert run_job(project, **variables)[:2] == (104, True)
    assert list(project.parent.glob("fyke-cache-*/kernels/*/caller.*"))
    assert {path.suffix for path in project.iterdir()} == {".py"}


def test_only_allocating_kernels_have_reference_counted_memory():
    def allocate(size):
        return np.empty(size).size

    assert allocating_kernel(allocate)(3) == 3
    with pytest.raises(NumbaError, match="empty"):
        kernel(allocate)(3)
