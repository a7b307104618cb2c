import random

import pytest

from fyke.sequence.alphabet import IUPAC_SYMBOLS, normalise_sequence
from fyke.sequence.primer_search import compile_primer, find_primer, to_codes
from helpers.fastq import draw_sequence


def search_primer(text, primer, errors=2):
    return find_primer(to_codes(text), compile_primer(normalise_sequence(primer)), errors)


def is_mismatch(symbol, allowed):
    return IUPAC_SYMBOLS.index(symbol) & ~IUPAC_SYMBOLS.index(allowed) != 0


def compute_prefix_distances(text, primer):
    """Return the edit distance from the primer to each prefix of `text`."""
    row = list(range(len(text) + 1))
    for primer_length, allowed in enumerate(primer, 1):
        above, row = row, [primer_length]
        for position, symbol in enumerate(text):
            row.append(
                min(
                    above[position] + is_mismatch(symbol, allowed),
                    above[position + 1] + 1,
                    row[position] + 1,
                )
            )
    return row


def search_naively(text, primer, max_errors):
    matches = []
    for start in range(len(text) + 1):
        for length, errors in enumerate(compute_prefix_distances(text[start:], primer)):
            part = text[start : start + length]
            is_gapless = (
                length == len(primer)
                and sum(map(is_mismatch, part, primer, strict=False)) == errors
            )
            matches.append((errors, not is_gapless, start + length, -start))
    errors, _, end, start = min(matches)
    return (-start, end, errors) if errors <= max_errors else (-1, -1, -1)


@pytest.mark.parametrize("seed", range(4))
def test_search_equals_trying_every_substring(seed):
    rng = random.Random(seed)
    outcomes = set()
    for _ in range(60):
        site = list(draw_sequence(rng, rng.randint(6, 14)))
        primer = "".join(
            rng.choice(IUPAC_SYMBOLS[1:]) if rng.random() < 0.1 else base for base in site
        )
        for _ in range(rng.randint(0, 3)):
            site[rng.randrange(len(site))] = rng.choice(
                ["", "N", draw_sequence(rng, 1), draw_sequence(rng, 2)]
            )
        text = (
            draw_sequence(rng, rng.randint(0, 12))
            + "".join(site)
            + draw_sequence(rng, rng.randint(0, 12))
        )
        expected = search_naively(text, primer, 2)
        assert search_primer(text, primer) == expected, (text, primer)
        outcomes.add(expected[2])
    assert outcomes == {-1, 0, 1, 2}


def test_inosine_in_a_primer_matches_any_base():
    assert search_primer("TTGGAACAGGATTT", "GGIACIGGIT", 0) == (2, 12, 0)


def test_a_run_of_uncalled_bases_is_no_primer_site():
    assert search_primer("N" * 50, "ACACCGCCCGTCACTCT") == (-1, -1, -1)


def test_a_wrong_last_base_does_not_shift_the_insert():
    assert search_primer("GGACACCGCCCGTCACTCAGG", "ACACCGCCCGTCACTCT") == (2, 19, 1)


def test_a_primer_of_the_maximum_length_is_found():
    primer = draw_sequence(random.Random(1), 63)
    assert search_primer("AC" + primer[:30] + primer[31:] + "AC", primer) == (2, 64, 1)
