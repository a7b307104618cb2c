# Fyke's workflow. Run it with `fyke run`, use it as a `module`, or run
#   snakemake --configfile config/config.yaml --profile profiles/local
include: "workflow/rules/workflow.smk"


rule all:
    input:
        ALL_RESULTS,
