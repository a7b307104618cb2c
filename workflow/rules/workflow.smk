# Paths in the rules are given to `resolve_path`, which puts them in the output directory. The
# wildcard {marker} is empty in a run of one marker, and otherwise a directory with its slash.
# Each `shell` command calls one function of fyke/pipeline/jobs.py.
from snakemake.utils import min_version

min_version("9.27")


include: "common.smk"
include: "state.smk"
include: "setup.smk"
include: "reads.smk"
include: "denoise.smk"
include: "train.smk"
include: "classify.smk"
include: "curate.smk"
include: "report.smk"
include: "provenance.smk"


if not IS_MODULE:

    report: "../report/workflow.rst"


onstart:
    with exit_on_error():
        run_lock.acquire()
    install_slurm_status_wrappers()


onsuccess:
    run_lock.release(has_succeeded=True)


onerror:
    run_lock.release(has_succeeded=False)


ALL_RESULTS = [
    STATE_FILE,
    RECORDS_CHECKED,
    *plan.list_results(),
    resolve_path("provenance.json"),
    resolve_path(FINISHED_FLAG),
]
