"""The denoiser's aligner and neighbour search agree with an independent edit distance."""

import random

import numpy as np
import pytest
from rapidfuzz.distance import Levenshtein

from fyke.core.arrow import make_binary_array
from fyke.denoising.alignment import DELETION, INSERTION, align, make_edits
from fyke.denoising.clustering import cluster_sequences
from fyke.denoising.error_model import PRIOR_RATES, ErrorModel
from fyke.denoising.neighbours import EDIT_COUNT, MEMBER, find_neighbours
from fyke.denoising.sequence_table import make_sequence_table, unpack_sequence
from fyke.reads.packed import pack_sequences
from helpers.fastq import draw_sequence


def mutate(rng, sequence, edit_count):
    for _ in range(edit_count):
        position = rng.randrange(len(sequence) + 1)
        new_bases = rng.choice(["", *"ACGT"])
        sequence = sequence[:position] + new_bases + sequence[position + rng.randint(0, 1) :]
    return sequence


def encode(rng, sequence):
    """Return the codes of `sequence`, followed by random padding."""
    return np.array(["ACGT".index(base) for base in sequence + draw_sequence(rng, 40)], np.uint8)


@pytest.mark.parametrize("seed", range(3))
def test_the_edits_are_the_fewest_that_turn_the_target_into_the_query(seed):
    rng, edits = random.Random(seed), make_edits()
    for _ in range(500):
        target = "".join(
            base * rng.randint(1, 3) for base in draw_sequence(rng, rng.randint(1, 60))
        )
        query, limit = mutate(rng, target, rng.randint(0, 12)), rng.randint(0, 14)
        count = align(
            encode(rng, query), len(query), encode(rng, target), len(target), limit, edits
        )
        distance = Levenshtein.distance(query, target)
        assert count == (distance if distance <= limit else -1)
        for edit in range(count):
            kind, position = edits.kinds[edit], edits.target_positions[edit]
            new_base = "" if kind == DELETION else query[edits.query_positions[edit]]
            target = target[:position] + new_base + target[position + (kind != INSERTION) :]
        assert count < 0 or target == query


def test_the_search_finds_every_centroid_within_its_limit():
    rng = random.Random(0)
    root = draw_sequence(rng, 90)
    sequences = sorted({mutate(rng, root, rng.randint(0, 4)) for _ in range(150)})
    indices = np.arange(len(sequences))
    packed = make_binary_array(*pack_sequences(sequences))
    table = make_sequence_table(packed, indices, indices * 0, indices * 0 + 10)
    table = table._replace(site_errors=np.zeros(200, np.float32), site_offsets=indices * 0)
    model, is_asv = ErrorModel(np.log(PRIOR_RATES), 1.0, 0.02), indices >= 0
    _, search = cluster_sequences(table, indices, model, ~is_asv, is_asv)
    for index, query in enumerate(sequences):
        length = unpack_sequence(table, index, search.query)
        count = find_neighbours(table, index, length, 3, True, model, search)
        distances = enumerate(Levenshtein.distance(query, other) for other in sequences)
        expected = {member: distance for member, distance in distances if 0 < distance <= 3}
        assert dict(search.neighbours[:count, [MEMBER, EDIT_COUNT]]) == expected
