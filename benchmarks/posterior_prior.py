"""Fits the prior of `posterior`, and prints it as workflow/fyke/classifiers/posterior/prior.py.

    python benchmarks/posterior_prior.py

Data sets: wolf, mifish, coi-mock (their references; benchmarks/README.md says where each is
published). `posterior_accuracy.py` scores the method on other references.
"""

import argparse

import numpy as np
from timing import find_data

from fyke.classifiers.posterior.hypotheses import WEIGHTED_RANKS
from fyke.classifiers.posterior.prior import PRIOR
from fyke.classifiers.posterior.reference import PosteriorReference
from fyke.classifiers.posterior.regression import fit_weights
from fyke.classifiers.posterior.settings import PosteriorSettings
from fyke.classifiers.posterior.training_set import build_training_sets
from fyke.reference.prepare import load_reference
from fyke.reference.splits import select_records
from fyke.samplesheet.design import Primers

SOURCES = [  # reference, taxonomy and primers
    (
        "wolf/db_v05_r117_taxo.fasta.gz",
        "wolf/taxo_db_v05_r117_raw.csv.gz",
        Primers("TTAGATACCCCACTATGC", "TAGAACAGGCTCCTCTAG"),
    ),
    ("mifish/12S.fasta.gz", None, Primers("GTCGGTAAAACTCGTGCCAGC", "CATAGTGGGGTATCTAATCCCAGTTTG")),
    (
        "coi-mock/COInr_reduced.fasta.gz",
        "coi-mock/taxonomy_reduced.tsv",
        Primers("TCCACTAATCACAARGATATTGGTAC", "WACTAATCAATTWCCAAATCCTCC"),
    ),
]
SPECIES_FRACTIONS = (1, 0.2, 0.02)  # small references depend on the prior most
L2_PENALTY = 2
MODULE_TEMPLATE = '''\
"""The prior mean of each feature's weights, as printed by benchmarks/posterior_prior.py."""

# For {ranks}.
PRIOR = {{
{rows}
}}'''


def sample_taxa(reference, fraction, rng):
    is_sampled = rng.random(len(reference.taxonomy))[reference.taxa] < fraction
    return select_records(reference, np.flatnonzero(is_sampled).tolist())


def drop_duplicate_records(reference):
    records = zip(reference.sequences, reference.taxa.tolist(), strict=True)
    indices = {record: index for index, record in enumerate(records)}
    return select_records(reference, list(indices.values()))


def fit_prior(references):
    rng, settings = np.random.default_rng(1), PosteriorSettings(trials=1500)
    samples = (
        sample_taxa(variant, fraction, rng)
        for reference in references
        for variant in (reference, drop_duplicate_records(reference))
        for fraction in SPECIES_FRACTIONS
    )
    training_sets = [
        batch
        for sample in map(PosteriorReference.from_reference, samples)
        for batch in build_training_sets(sample, settings, seed=1, threads=1)
    ]
    weights = fit_weights(training_sets, np.zeros((len(WEIGHTED_RANKS), len(PRIOR))), L2_PENALTY)
    return dict(zip(PRIOR, weights.T.round(2).tolist(), strict=True))


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    references = [
        load_reference(find_data(path), taxonomy and find_data(taxonomy), [primers])[0]
        for path, taxonomy, primers in SOURCES
    ]
    rows = [f'    "{name}": {tuple(row)},' for name, row in fit_prior(references).items()]
    print(MODULE_TEMPLATE.format(ranks=", ".join(WEIGHTED_RANKS), rows="\n".join(rows)))


if __name__ == "__main__":
    main()
