"""What the Snakemake rules need: the config, paths, resources and the entry point of each rule."""
