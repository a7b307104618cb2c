# Runs every job on this machine.
cores: all
conda-prefix: ~/.cache/fyke/conda
scheduler: greedy
rerun-incomplete: true
show-failed-logs: true
# Fyke locks the output directory itself, with a lock that a killed run does not leave behind.
nolock: true
# Rules track the size and time of the user's files, so Snakemake need not read small ones.
max-checksum-file-size: 0
