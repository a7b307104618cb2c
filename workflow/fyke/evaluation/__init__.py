"""Measures how accurately each method classifies the barcodes of a reference.

`experiments` lists the trials of each experiment. For each trial, `datasets` (or `zero_shot`)
splits the reference, and `runner` trains a model, adds noise to the queries, classifies them and
writes a table of `outcomes`. The `metrics` modules summarise those tables.
"""
