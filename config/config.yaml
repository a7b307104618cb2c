# Configuration of a Fyke run. Copy this file, set the three paths, and run
#   fyke run --config config.yaml
# Paths are relative to this file. If Fyke is a Snakemake module or was deployed with snakedeploy,
# they are relative to the working directory. The values below the paths are the defaults, and
# docs/settings.md lists every setting.

samples: samples.tsv # the sample sheet; or an ngsfilter file, together with `reads: [R1, R2]`
reference: reference.fasta # the reference database; omit it to get ASV and MOTU tables only
out: results # the output directory

# taxonomy: taxdump/        # needed if the reference headers have taxids but no lineages
# checklist: checklist.tsv  # the species that are known from each region
# methods: [ecotag, cnn]    # or `all`; the neural networks need the extra `networks`
# models: {cnn: my-model/}  # use a trained model instead of training one
# preset: obitools          # run only the steps and thresholds of an OBITools analysis

# If the sample sheet has several markers, give each its own reference database. Each can also have
# its own `methods`, `reading`, `denoising` and method settings, which override those below:
# markers:
#   teleo: {reference: teleo.fasta}
#   COI: {reference: coi.fasta, taxonomy: taxdump/, reading: {min_length: 300}}

seed: 0

# After a change to this group, the FASTQ files are read again.
reading:
  primer_errors: 2 # maximum substitutions and indels in each primer
  min_length: 20 # minimum insert length, without primers
  max_length: 1000

denoising:
  algorithm: model # an error model fitted to each batch; or `obiclean`, with `min_count` and `ratio`

ecotag:
  species_identity: 0.98 # below this identity, a genus or a higher taxon is reported

# These settings apply with `--profile slurm`.
cluster:
  # account: my-lab
  # partition: cpu
  # gpu_partition: gpu
  gpu_request: gpus # `gres` if the cluster requires --gres; `none` to run networks on CPUs
