# Snakemake reruns a job whose params differ from its record of that job, which it keeps in its
# working directory. Without that record it would keep results of other settings. These rules, which
# both workflows include, prevent that. They need `resolve_path`, STATE_FILE and PLAN_DIGEST.
from fyke.core.errors import ERROR_PREFIX
from fyke.pipeline.output_directory import MISSING_RECORDS_MESSAGE, STATE_DIRECTORY

RECORDS_CHECKED = resolve_path(f"{STATE_DIRECTORY}/checked-{PLAN_DIGEST}")


rule initialize:
    """Write the file on which every job depends. It is named after the working directory, so a
    run from another one repeats every job."""
    output:
        STATE_FILE,
    log:
        resolve_path("logs/initialize.log"),
    benchmark:
        resolve_path("logs/initialize.benchmark.tsv")
    localrule: True
    conda:
        "../../envs/base.yaml"
    params:
        directory=subpath(output[0], parent=True),
    shell:
        "(rm -f {params.directory:q}/* && date >{output:q}) 2>{log:q}"


rule store_digest:
    """Store a digest of all settings, versions and inputs. Only its params can rerun this rule."""
    input:
        STATE_FILE,
    output:
        resolve_path(f"{STATE_DIRECTORY}/digest"),
    log:
        resolve_path("logs/store_digest.log"),
    benchmark:
        resolve_path("logs/store_digest.benchmark.tsv")
    priority: 2
    localrule: True
    conda:
        "../../envs/base.yaml"
    params:
        digest=PLAN_DIGEST,
    shell:
        "echo {params.digest} >{output:q} 2>{log:q}"


rule check_records:
    """Stop if Snakemake has missed a new digest, and have the next run repeat every job."""
    input:
        state=STATE_FILE,
        digest=resolve_path(f"{STATE_DIRECTORY}/digest"),
    output:
        RECORDS_CHECKED,
    log:
        resolve_path("logs/check_records.log"),
    benchmark:
        resolve_path("logs/check_records.benchmark.tsv")
    priority: 2
    retries: 0
    localrule: True
    conda:
        "../../envs/base.yaml"
    params:
        digest=PLAN_DIGEST,
        directory=subpath(output[0], parent=True),
        message=ERROR_PREFIX + MISSING_RECORDS_MESSAGE,
    shell:
        "rm -f {params.directory:q}/checked-* && grep -qx {params.digest} {input.digest:q}"
        " && touch {output:q} || (rm {input.state:q}; echo {params.message:q} | tee {log:q} >&2; false)"
