import random

import numpy as np
import pytest

from fyke.reads.merge import make_merge_buffers, merge_pair
from fyke.reads.records import Records, index_records
from fyke.sequence.alphabet import IUPAC_SYMBOLS, reverse_complement
from helpers.fastq import draw_sequence, format_fastq, make_read_pair, substitute_base

BUFFERS = make_merge_buffers()


def make_records(read):
    text = format_fastq([read])
    records = Records(
        np.frombuffer(bytearray(text + bytes(8)), np.uint8), np.empty((1, 5), np.int32)
    )
    assert index_records(records.text, 0, len(text), records.spans)[0] == 1
    return records


def merge_reads(first, second):
    length = merge_pair(make_records(first), make_records(second), 0, 33, 10, BUFFERS)
    return "".join(IUPAC_SYMBOLS[code] for code in BUFFERS.merged[:length])


def merge_exhaustively(first, second):
    """Score every shift, and take the better call in each column of the best."""
    first_calls = [(base, ord(quality) - 33) for base, quality in zip(*first, strict=True)]
    backwards = zip(reverse_complement(second[0]), second[1][::-1], strict=True)
    second_calls = [(base, ord(quality) - 33) for base, quality in backwards]

    def score_shift(shift):
        columns = zip(first_calls[max(shift, 0) :], second_calls[max(-shift, 0) :], strict=False)
        return sum(2 if a == b else -2 - min(p, q, 30) // 5 for (a, p), (b, q) in columns)

    shift = max(range(1 - len(second_calls), len(first_calls)), key=score_shift)
    if score_shift(shift) < 20:
        return ""
    columns = (
        ([second_calls[index - shift]] if index >= shift else []) + first_calls[index : index + 1]
        for index in range(shift + len(second_calls))
    )
    return "".join(max(calls, key=lambda call: call[1])[0] for calls in columns)


def add_errors(rng, read, rate):
    qualities = [rng.randint(20, 93) for _ in read]
    for index in range(len(read)):
        if rng.random() < rate:
            read, qualities[index] = substitute_base(read, index), rng.randint(0, 30)
    return read, "".join(chr(33 + quality) for quality in qualities)


@pytest.mark.parametrize("rate", [0, 0.01, 0.04])
def test_merging_equals_trying_every_shift(rate):
    rng = random.Random(7)
    lengths = []
    for _ in range(150):
        cycles = rng.randint(40, 130)
        length = rng.choice(
            [rng.randint(30, 2 * cycles - 25), 2 * cycles + 20],
        )
        first, second = make_read_pair(draw_sequence(rng, length), cycles)
        pair = add_errors(rng, first, rate), add_errors(rng, second[: -rng.randint(1, 3)], rate)
        expected = merge_exhaustively(*pair)
        assert merge_reads(*pair) == expected
        lengths.append(len(expected) / cycles)
    assert 0 in lengths
    assert any(0 < length < 1 for length in lengths)
    assert any(length > 1 for length in lengths)


@pytest.mark.parametrize("mate_with_indel", [0, 1])
@pytest.mark.parametrize("inserted", [False, True])
def test_an_indel_in_the_lower_quality_mate_is_corrected(mate_with_indel, inserted):
    rng = random.Random(3)
    for _ in range(100):
        template = draw_sequence(rng, rng.randint(110, 200))
        pair = [(read, "I" * len(read)) for read in make_read_pair(template)]
        read, index = pair[mate_with_indel][0], rng.randint(70, 95)
        read = read[:index] + (
            draw_sequence(rng, 1) + read[index:] if inserted else read[index + 1 :]
        )
        pair[mate_with_indel] = (read, "5" * len(read))
        assert merge_reads(*pair) == template


def test_a_called_base_is_preferred_to_an_n_of_any_quality():
    template = draw_sequence(random.Random(5), 100)
    first, second = make_read_pair(template, 100)
    assert merge_reads(first[:50] + "N" + first[51:], (second, "!" * 100)) == template


@pytest.mark.parametrize(("overlap", "merges"), [(9, False), (10, True)])
def test_the_minimum_overlap(overlap, merges):
    template = draw_sequence(random.Random(6), 200 - overlap)
    assert merge_reads(*make_read_pair(template, 100)) == (template if merges else "")


def test_a_tandem_repeat_keeps_its_length():
    rng = random.Random(8)
    for copies in range(2, 6):
        template = draw_sequence(rng, 45) + draw_sequence(rng, 17) * copies + draw_sequence(rng, 45)
        assert merge_reads(*make_read_pair(template)) == template
