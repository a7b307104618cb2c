"""A run that is killed, or meets a restricted machine, ends with the same tables as any other."""

import os
import signal
import subprocess
from functools import partial
from pathlib import Path

import psutil
import pytest

from helpers.commands import (
    FYKE,
    assert_same_tables,
    make_run_arguments,
    run_command,
    run_fyke,
    take_snapshot,
    wait_until,
)
from helpers.environment import make_unshare_command


def start_fyke(arguments, **options):
    # Tests that were started in the background would pass on an ignored SIGINT.
    restore_sigint = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL} | options
    command = [*FYKE, *arguments]
    return subprocess.Popen(command, start_new_session=True, preexec_fn=restore_sigint, **options)


def test_kill_9_at_several_moments(campaign, baseline_output, tmp_path):
    arguments = make_run_arguments(campaign, tmp_path)
    patterns = "work/run.lease", "logs/reads.*.log", "logs/classify.*.log", "ecotag/*.tsv"
    for pattern in (*patterns, "logs/exports.log"):
        with start_fyke(arguments) as run:
            wait_until(lambda pattern=pattern: any(tmp_path.glob(pattern)), run)
            os.killpg(run.pid, signal.SIGKILL)
    assert (tmp_path / "UNFINISHED.txt").exists()
    run_fyke(*arguments)
    assert_same_tables(tmp_path, baseline_output)
    assert not [*tmp_path.glob("UNFINISHED.txt"), *tmp_path.rglob(".draft-*")]


def find_job(run, name):
    for process in psutil.Process(run.pid).children(recursive=True):
        try:
            if name in process.cmdline():
                return process
        except psutil.Error:  # it has just ended
            continue
    return None


@pytest.mark.parametrize("target", ["Ctrl-C", "the command alone", "a job"])
def test_a_stopped_run_is_finished_by_the_same_command(campaign, baseline_output, tmp_path, target):
    arguments = make_run_arguments(campaign, tmp_path)
    with start_fyke(arguments, stderr=subprocess.PIPE, text=True) as run:
        job = wait_until(lambda: find_job(run, "denoise"), run)
        if target == "Ctrl-C":
            os.killpg(run.pid, signal.SIGINT)
            assert run.wait(60) == 130
        elif target == "a job":
            job.kill()
            assert "Error in rule denoise" in run.communicate(timeout=120)[1]
            assert run.returncode == 1
        else:
            job.suspend()  # it outlives its run, and must not write later
            run.kill()
    assert (tmp_path / "UNFINISHED.txt").exists()
    run_fyke(*arguments)
    assert not job.is_running() or job.status() == psutil.STATUS_ZOMBIE
    assert_same_tables(tmp_path, baseline_output)


FAILING_LOCKS = """
import errno, fcntl
def fail(*arguments):
    raise OSError(errno.ENOSYS, "Function not implemented")
fcntl.flock = fcntl.lockf = fail
"""


def test_a_live_run_is_not_disturbed_on_a_file_system_without_locks(
    campaign, baseline_output, tmp_path
):
    (tmp_path / "sitecustomize.py").write_text(FAILING_LOCKS)
    environment, out = os.environ | {"PYTHONPATH": str(tmp_path)}, tmp_path / "out"
    arguments = make_run_arguments(campaign, out)
    with start_fyke(arguments, env=environment) as first:
        wait_until(lambda: find_job(first, "reads"), first)
        os.killpg(first.pid, signal.SIGSTOP)
        try:
            before = take_snapshot(out)
            run_fyke(*arguments, "--preset", "obitools", "--dry-run", env=environment)
            assert take_snapshot(out) == before
            second = run_fyke(*arguments, "--preset", "obitools", status=2, env=environment)
        finally:
            os.killpg(first.pid, signal.SIGCONT)
    assert second.stderr.startswith(f"fyke: error: {out} is in use by another run")
    assert first.returncode == 0
    assert_same_tables(out, baseline_output)


def test_a_machine_with_no_network_and_a_read_only_home(campaign, baseline_output, tmp_path):
    (home := tmp_path / "home").mkdir()
    environment = {name: value for name, value in os.environ.items() if "XDG" not in name}
    # The kernels have their own test of a read-only home. Compiling them again would be slow.
    environment.setdefault("NUMBA_CACHE_DIR", str(Path.home() / ".cache/fyke/kernels"))
    environment |= {"HOME": str(home), "TMPDIR": str(tmp_path)}
    script = 'mount -t tmpfs -o ro tmpfs "$HOME" && exec "$@"'
    isolation = [*make_unshare_command("--net"), "--mount", "bash", "-c", script, "-"]
    out = tmp_path / "out"
    run_command([*isolation, *FYKE, *make_run_arguments(campaign, out)], env=environment)
    assert_same_tables(out, baseline_output)


RUN_ON_A_SMALL_DISK = """
disk=$1 copy=$2; shift 2
mount -t tmpfs -o size=$SIZE tmpfs "$disk" || exit 1
"$@" 2> "$copy/stderr"; echo $? > "$copy/status"
cp -r "$disk" "$copy/full"
mount -o remount,size=100m "$disk" && "$@" && cp -r "$disk" "$copy/resumed"
"""


@pytest.mark.parametrize(
    "size",
    ["12k", "40k", *(pytest.param(size, marks=pytest.mark.extended) for size in ("300k", "700k"))],
)
def test_a_full_disk(campaign, baseline_output, tmp_path, size):
    (disk := tmp_path / "disk").mkdir()
    command = [*FYKE, *make_run_arguments(campaign, disk)]
    script = ["bash", "-c", RUN_ON_A_SMALL_DISK, "-", disk, tmp_path, *command]
    run_command([*make_unshare_command("--mount"), *script], env=os.environ | {"SIZE": size})
    assert (tmp_path / "status").read_text() == "1\n"
    assert (tmp_path / "stderr").read_text().startswith("fyke: error: The disk is full.")
    for path in [*tmp_path.glob("full/*.tsv"), *tmp_path.glob("full/ecotag/*.tsv")]:
        expected = baseline_output / path.relative_to(tmp_path / "full")
        assert path.read_bytes() == expected.read_bytes()
    assert not (tmp_path / "full/work/finished").exists()
    assert_same_tables(tmp_path / "resumed", baseline_output)
