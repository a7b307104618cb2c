# Submits every job to SLURM. The account, the partitions and the form of the GPU request are
# not set here but under `cluster:` in the run's config; see docs/cluster.md.
executor: slurm
jobs: 100
# Where environments go with --conda, so that all runs share them. Nodes must see this directory.
conda-prefix: ~/.cache/fyke/conda
scheduler: greedy
rerun-incomplete: true
show-failed-logs: true
# Fyke locks the output directory itself, with a lock that a killed run does not leave behind.
nolock: true
# Rules track the size and time of the user's files, so Snakemake need not read small ones.
max-checksum-file-size: 0
# Each retry requests twice the memory and time.
retries: 2
latency-wait: 60
# The wrappers in workflow/slurm-status make this work with any MinJobAge.
slurm-status-command: squeue
slurm-init-seconds-before-status-checks: 1
