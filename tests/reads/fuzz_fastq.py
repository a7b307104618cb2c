"""Feeds corrupted FASTQ to the kernels. Run it with NUMBA_BOUNDSCHECK=1 in the environment."""

import random
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from fyke.core.errors import DataError
from fyke.reads.bases import write_reverse_complement
from fyke.reads.library import count_library
from fyke.reads.processor import REVERSED, InsertProcessor
from fyke.reads.raw_windows import WindowProcessor
from fyke.reads.settings import ReadSettings
from fyke.samplesheet.design import Lane, Library, TagPair
from helpers.fastq import PRIMERS, draw_sequence, format_fastq, make_amplicon, make_read_pair

TAGS = [("ACGTACGA", "TTGACCAT"), ("GGCATTCAGGCATTCAGGCATTCA", "CA")]


def corrupt_text(rng, text, replacements):
    for _ in range(rng.choice([0, 0, 1, 2, 6])):
        index = rng.randint(0, len(text))
        text = (
            text[:index]
            + rng.choice(replacements)
            + text[index + rng.choice([0, 1, 1, 3, 40, 4000]) :]
        )
    return text


def draw_unusual_pair(rng):
    insert = rng.choice([draw_sequence(rng, rng.randint(0, 300)), "AC" * rng.randint(0, 1900)])
    pair = make_read_pair(
        make_amplicon(insert, *rng.choice(TAGS)), rng.choice([5, 41, 150, 250, 1990])
    )
    return [corrupt_text(rng, read[rng.choice([0, 0, 9]) :], ["", "N", "A"]) for read in pair]


def main(directory):
    with pytest.raises(IndexError):  # the checks are on, for whole words too
        write_reverse_complement(np.zeros(8, np.uint8), 16, np.zeros(64, np.uint8))
    rng, outcomes = random.Random(1), Counter()
    tag_pairs = tuple(TagPair(str(n), PRIMERS, *tags) for n, tags in enumerate(TAGS))
    for _ in range(600):
        paths = [directory / "R1", directory / "R2"][: rng.choice([1, 2, 2])]
        pairs = [draw_unusual_pair(rng) for _ in range(8)]
        for mate, path in enumerate(paths):
            text = format_fastq([pair[mate] for pair in pairs])
            if rng.random() < 0.4:
                text = corrupt_text(
                    rng, text, [b"", b"\n", b"\r", b"@", b"+", b"\0", b"\xff", b" "]
                )
            path.write_bytes(text)
        settings = ReadSettings(chunk_reads=rng.choice([1, 3, 100]), max_length=4000, min_length=1)
        make_processor = rng.choice([InsertProcessor, WindowProcessor])
        try:
            counts = count_library(
                Library("", (Lane(*paths),), tag_pairs), settings, make_processor, 1
            )
            assert counts.fate_counts[:, :REVERSED].sum() <= len(pairs)
            outcomes["counted" if counts.counter.key_count else "empty"] += 1
        except DataError:
            outcomes["rejected"] += 1
    assert min(outcomes["counted"], outcomes["rejected"]) > 50, outcomes


if __name__ == "__main__":
    main(Path(sys.argv[1]))
