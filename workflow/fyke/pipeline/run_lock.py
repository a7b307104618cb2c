"""The lock that keeps a second run out of an output directory, and recovery after a killed run.

Snakemake's own lock cannot do this. It covers a working directory, so two runs started from
different directories could write the same results, and it stays in place after `kill -9`. This
lock is a lease file that names its process and is renewed while that process lives. It uses no
`fcntl` lock, which cluster file systems may lack or keep local to a node.
"""

import os
import shutil
import socket
import subprocess
import time
import uuid
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from fyke.core.atomic import write_text
from fyke.core.errors import UsageError, print_error
from fyke.pipeline.output_directory import RUNS_DIRECTORY
from fyke.pipeline.paths import FINISHED_FLAG, PROGRESS_DIRECTORY, UNFINISHED_NOTICE

LEASE_FILE = "work/run.lease"
LEASE_SECONDS = 120.0  # twice the default attribute cache time of NFS
HEARTBEAT_SECONDS = 10.0
EMPTY_LEASE_TIMEOUT_SECONDS = 5.0
CANCEL_TIMEOUT_SECONDS = 600
RUN_ID_VARIABLE = "FYKE_RUN_ID"
UNFINISHED_TEXT = (
    "A run in this directory is in progress, or stopped early. Its tables may be missing or\n"
    "out of date. Run the same command again to finish it, which removes this file.\n"
)


class RunLock:
    """Holds an output directory from a workflow's `onstart` to its `onsuccess` or `onerror`."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def acquire(self) -> None:
        """Lock the directory, stop the jobs of killed runs, and mark the results unfinished."""
        runs = self._directory / RUNS_DIRECTORY
        runs.mkdir(parents=True, exist_ok=True)
        self._acquire_lease()
        for killed_run in list(runs.iterdir()):
            _cancel_slurm_jobs(killed_run.name)
            _kill_local_jobs(killed_run.name)
            for partial_output in list(self._directory.rglob(".draft-*")):
                shutil.rmtree(partial_output, ignore_errors=True)
            killed_run.unlink()
        self._run_file = runs / uuid.uuid4().hex
        self._run_file.touch()
        _label_jobs(self._run_file)
        shutil.rmtree(self._directory / PROGRESS_DIRECTORY, ignore_errors=True)
        (self._directory / FINISHED_FLAG).unlink(missing_ok=True)
        write_text(self._directory / UNFINISHED_NOTICE, UNFINISHED_TEXT)

    def release(self, has_succeeded: bool) -> None:
        """Unlock the directory. After a failure, the next run checks for jobs left running."""
        if has_succeeded:
            self._run_file.unlink(missing_ok=True)
        self._lease.release()

    def _acquire_lease(self) -> None:
        from filelock import SoftFileLease, Timeout

        path = self._directory / LEASE_FILE
        self._lease = SoftFileLease(
            path,
            lease_duration=LEASE_SECONDS,
            heartbeat_interval=HEARTBEAT_SECONDS,
            on_compromise=self._abort,
            thread_local=False,
        )
        # The lease of a dead process on this host is taken at once. That of another host must
        # first be seen unrenewed for its duration.
        timeout, advice = 0.0, "Wait for it to end, or choose another directory."
        with suppress(FileNotFoundError):
            owner = self._lease.owner
            if owner is None and path.exists():
                # A run was killed, or ran out of space, before it could write its name.
                time.sleep(EMPTY_LEASE_TIMEOUT_SECONDS)
                if self._lease.owner is None:
                    path.unlink()
            elif owner and owner.hostname != socket.gethostname():
                advice += f" If it was killed, try again in {LEASE_SECONDS:.0f} seconds."
                if time.time() - path.stat().st_mtime > LEASE_SECONDS:
                    timeout = LEASE_SECONDS + HEARTBEAT_SECONDS
        try:
            self._lease.acquire(timeout=timeout)
        except Timeout:
            directory = self._directory.resolve()
            raise UsageError(f"{directory} is in use by another run. {advice}") from None

    def _abort(self, _: object) -> NoReturn:
        """End this process without Snakemake's cleanup, which would delete another run's files."""
        message = f"This run has lost its lock on {self._directory.resolve()}, and has stopped."
        os._exit(print_error(UsageError(message)))


def _label_jobs(run_file: Path) -> None:
    """Make the jobs that this process starts identifiable after it has been killed."""
    os.environ[RUN_ID_VARIABLE] = run_file.name
    # The executor sets a job's name, comment and output itself. Its standard input is the field
    # left that `squeue` shows. SLURM would interpret these characters in a file name.
    if not {"%", "\\"} & set(str(run_file.absolute())):
        os.environ["SBATCH_INPUT"] = str(run_file)


def _cancel_slurm_jobs(run_id: str) -> None:
    def list_jobs() -> list[str]:
        query = ["squeue", "--noheader", f"--user={os.getuid()}", "--Format=JobID:30,STDIN:4096"]
        queue = subprocess.run(query, capture_output=True, text=True, check=False).stdout
        return [line.split()[0] for line in queue.splitlines() if run_id in line]

    if not shutil.which("squeue"):
        return
    deadline = time.monotonic() + CANCEL_TIMEOUT_SECONDS
    while jobs := list_jobs():
        if time.monotonic() > deadline:
            raise UsageError(f"SLURM has not cancelled a killed run's jobs: {', '.join(jobs)}.")
        subprocess.run(["scancel", *jobs], capture_output=True, check=False)
        time.sleep(1)


def _kill_local_jobs(run_id: str) -> None:
    import psutil

    jobs = [
        process
        for process in psutil.process_iter(["environ"])
        if (process.info["environ"] or {}).get(RUN_ID_VARIABLE) == run_id
    ]
    for job in jobs:
        with suppress(psutil.NoSuchProcess):
            job.kill()
    psutil.wait_procs(jobs, timeout=2)  # a job could still write until the signal takes effect
