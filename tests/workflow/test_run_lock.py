"""The lock on an output directory, between processes and between hosts."""

import os
import subprocess
import sys
import time

import psutil
import pytest

from fyke.core.errors import UsageError
from fyke.pipeline import run_lock
from fyke.pipeline.run_lock import LEASE_FILE, RunLock

LEASE_SECONDS = 1.0
HOLDER = f"""
import pathlib, socket, subprocess, sys
if sys.argv[2]:
    socket.gethostname = lambda: sys.argv[2]
from fyke.pipeline import run_lock
run_lock.LEASE_SECONDS, run_lock.HEARTBEAT_SECONDS = {LEASE_SECONDS}, 0.1
lock = run_lock.RunLock(pathlib.Path(sys.argv[1]))
lock.acquire()
print(subprocess.Popen(["sleep", "60"], stdout=subprocess.DEVNULL).pid, flush=True)
sys.stdin.read()
"""


@pytest.fixture
def start_holder(tmp_path, monkeypatch):
    """Start a process that holds the lock and has a job. Return both processes."""
    monkeypatch.setattr(run_lock, "LEASE_SECONDS", LEASE_SECONDS)
    monkeypatch.setattr(run_lock, "HEARTBEAT_SECONDS", 0.5)
    monkeypatch.setattr(run_lock, "EMPTY_LEASE_TIMEOUT_SECONDS", 0.1)
    for name in (run_lock.RUN_ID_VARIABLE, "SBATCH_INPUT"):  # restored after the test
        monkeypatch.setenv(name, "")
    processes = []

    def start(hostname=""):
        command = [sys.executable, "-c", HOLDER, tmp_path, hostname]
        holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        processes.append((holder, psutil.Process(int(holder.stdout.readline()))))
        return processes[-1]

    yield start
    for holder, job in processes:
        if is_alive(job):
            job.kill()
        holder.communicate()


def is_alive(process):
    return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


@pytest.mark.parametrize("hostname", ["", "other-node"])
def test_a_live_run_keeps_its_lock_and_its_jobs(start_holder, tmp_path, hostname):
    holder, job = start_holder(hostname)
    os.utime(tmp_path / LEASE_FILE, (0, 0))  # as if the hosts' clocks differed
    with pytest.raises(UsageError, match="in use by another run"):
        RunLock(tmp_path).acquire()
    assert holder.poll() is None
    assert is_alive(job)


@pytest.mark.parametrize("hostname", ["", "other-node"])
def test_a_killed_run_loses_its_lock_its_jobs_and_its_partial_files(
    start_holder, tmp_path, hostname
):
    holder, job = start_holder(hostname)
    (partial_output := tmp_path / "work/.draft-1").mkdir()
    holder.kill()
    holder.wait()
    lock = RunLock(tmp_path)
    if hostname:
        os.utime(tmp_path / LEASE_FILE, (time.time() + 60,) * 2)
        with pytest.raises(UsageError, match="If it was killed, try again"):
            lock.acquire()
        os.utime(tmp_path / LEASE_FILE, (0, 0))
    lock.acquire()
    lock.release(has_succeeded=True)
    assert not is_alive(job)
    assert not partial_output.exists()


def test_a_lock_that_was_killed_before_it_named_its_process_expires(start_holder, tmp_path):
    (tmp_path / "work").mkdir()
    (tmp_path / LEASE_FILE).touch()
    lock = RunLock(tmp_path)
    lock.acquire()
    assert str(os.getpid()) in (tmp_path / LEASE_FILE).read_text()
    lock.release(has_succeeded=True)
