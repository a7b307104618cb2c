"""The version of each stage's results.

A rule has its stage's version among its `params`, so Snakemake reruns it, and what follows, when
the version changes. Increase a version whenever the stage's output changes for the same input;
`tests/workflow/test_golden.py` fails otherwise. `train` and `classify` use the version of their
method in `classifiers/registry.py`.
"""

STAGE_VERSIONS = {
    "reads": 2,
    "denoise": 3,
    "sequence_tables": 2,
    "prepare": 2,
    "assign": 2,
    "curate": 2,
    "import_obitools": 1,
    "explain": 1,
    "report": 2,
    "exports": 2,
}
