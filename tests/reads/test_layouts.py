"""Library layouts: orientations, spacers, tags and primers."""

import random

import pytest

from fyke.samplesheet.design import Primers, TagPair
from fyke.sequence.alphabet import reverse_complement
from helpers.fastq import (
    INSERT,
    PRIMERS,
    draw_sequence,
    make_amplicon,
    make_pairs_of_both_strands,
    make_read_pair,
    process_lane,
    substitute_base,
    write_lane,
)

A, B, C = "ACGTACGA", "TTGACCAT", "GGCATTCA"
TWO_PCRS = [TagPair("a", PRIMERS, A, B), TagPair("c", PRIMERS, C, C)]


def test_mixed_orientation_swaps_the_tags_too(tmp_path):
    result = process_lane(
        write_lane(tmp_path, make_pairs_of_both_strands(make_amplicon(INSERT, A, B))), TWO_PCRS
    )
    assert result.inserts == {("a", INSERT): 2}
    assert result.statistics.reversed_reads == 1


@pytest.mark.parametrize("cycles", [70, 99, 100, 150, 301])
def test_read_through_and_poly_g_tails_leave_only_the_insert(tmp_path, cycles):
    assert process_lane(
        write_lane(tmp_path, make_pairs_of_both_strands(make_amplicon(), cycles))
    ).inserts == {("pcr", INSERT): 2}


def test_dimers_and_poly_g_reads_are_counted_and_give_no_sequence(tmp_path):
    poly_g_pairs = [
        ("G" * 150, "G" * 150),
        (make_read_pair(make_amplicon(INSERT))[0], "GN" + "G" * 148),
    ]
    result = process_lane(
        write_lane(tmp_path, [make_read_pair(make_amplicon("AC")), *poly_g_pairs])
    )
    assert result.fates == {"too_short": 1, "poly_g": 2}
    assert not result.inserts


def test_variable_spacers_and_tag_lengths(tmp_path):
    rng = random.Random(1)
    tags = [(draw_sequence(rng, 8 + n % 3), draw_sequence(rng, 8 + n % 2)) for n in range(12)]
    pairs = [
        pair
        for tag in tags
        for length in (0, 3, 25)
        for pair in make_pairs_of_both_strands(
            make_amplicon(
                INSERT, *tag, spacers=(draw_sequence(rng, length), draw_sequence(rng, length))
            )
        )
    ]
    tag_pairs = [TagPair(str(n), PRIMERS, *tag) for n, tag in enumerate(tags)]
    result = process_lane(write_lane(tmp_path, pairs), tag_pairs)
    assert result.inserts == {(str(n), INSERT): 6 for n in range(12)}


@pytest.mark.parametrize("tags", [[(A, ""), (B, "")], [("", A), ("", B)]])
def test_one_tag(tmp_path, tags):
    pairs = [
        pair
        for tag in tags
        for pair in make_pairs_of_both_strands(make_amplicon(INSERT, *tag, spacers=("AC", "G")))
    ]
    tag_pairs = [TagPair(str(n), PRIMERS, *tag) for n, tag in enumerate(tags)]
    assert process_lane(write_lane(tmp_path, pairs), tag_pairs).inserts == {
        ("0", INSERT): 2,
        ("1", INSERT): 2,
    }


def test_thousands_of_tag_combinations(tmp_path):
    rng = random.Random(2)
    tags = sorted({draw_sequence(rng, 10) for _ in range(70)})
    tag_pairs = [TagPair(f"{one}:{other}", PRIMERS, one, other) for one in tags for other in tags]
    chosen = rng.sample(tag_pairs, 300)
    pairs = [
        make_read_pair(make_amplicon(INSERT, pcr.forward_tag, pcr.reverse_tag)) for pcr in chosen
    ]
    assert process_lane(write_lane(tmp_path, pairs), tag_pairs).inserts == {
        (t.pcr, INSERT): 1 for t in chosen
    }


def test_tag_jumps_and_unknown_tags_have_their_own_fates(tmp_path):
    tags = [(A, C), (C, B), (A, substitute_base(B, 2)), (A, "NNNNNNNN")]
    lane = write_lane(tmp_path, [make_read_pair(make_amplicon(INSERT, *tag)) for tag in tags])
    assert process_lane(lane, TWO_PCRS).fates == {"unused_tag_pair": 2, "unknown_tag": 2}


def test_a_read_that_ends_in_its_second_tag(tmp_path):
    """What was read of the tag must agree, and must leave only one PCR."""
    reads = [
        make_amplicon(INSERT, A, B)[:-5],
        make_amplicon(INSERT, A, C)[:-5],
        make_amplicon(INSERT, A, B)[:-8],
    ]
    lane = write_lane(tmp_path, [(read,) for read in reads])
    assert process_lane(lane, TWO_PCRS).fates == {"kept": 2, "unknown_tag": 1}
    pcrs_with_shared_tag = [TagPair("ab", PRIMERS, A, B), TagPair("ac", PRIMERS, A, C)]
    assert process_lane(lane, pcrs_with_shared_tag).inserts == {
        ("ab", INSERT): 1,
        ("ac", INSERT): 1,
    }


def test_primer_errors_up_to_the_limit(tmp_path):
    forward = PRIMERS.forward
    primers_with_errors = [
        substitute_base(forward, 0),
        substitute_base(forward, 16),
        forward[:8] + forward[9:],
        substitute_base(forward[:5] + "T" + forward[5:], 12),
        substitute_base(substitute_base(substitute_base(forward, 3), 8), 13),
    ]
    templates = [
        make_amplicon(INSERT, A, B, Primers(primer, PRIMERS.reverse))
        for primer in primers_with_errors
    ]
    result = process_lane(
        write_lane(tmp_path, [p for t in templates for p in make_pairs_of_both_strands(t)]),
        TWO_PCRS,
    )
    assert result.inserts == {("a", INSERT): 8}
    assert result.fates == {"kept": 8, "no_primer": 1, "one_primer": 1}


def test_two_markers_with_the_same_tags_and_forward_primer(tmp_path):
    other = Primers(PRIMERS.forward, "GGGTATCTAATCCCAGTTTG")
    pairs = make_pairs_of_both_strands(make_amplicon(INSERT, A, B)) + make_pairs_of_both_strands(
        make_amplicon(INSERT[9:], A, B, other)
    )
    tag_pairs = [TagPair("one", PRIMERS, A, B), TagPair("two", other, A, B)]
    result = process_lane(write_lane(tmp_path, pairs), tag_pairs)
    assert result.inserts == {("one", INSERT): 2, ("two", INSERT[9:]): 2}


@pytest.mark.parametrize("spacers", [("", ""), ("CCTCAA", "TCCAGA")])
def test_a_read_with_nested_primer_pairs_goes_to_the_outer_one(tmp_path, spacers):
    mifish = Primers("GTCGGTAAAACTCGTGCCAGC", "CATAGTGGGGTATCTAATCCCAGTTTG")
    tele02 = Primers("AAACTCGTGCCAGCCACC", "GGGTATCTAATCCCAGTTTG")
    outer = make_amplicon("CACC" + INSERT, primers=mifish, spacers=spacers)
    inner = make_amplicon(primers=tele02, spacers=spacers)
    pairs = (
        make_pairs_of_both_strands(outer)
        + make_pairs_of_both_strands(substitute_base(outer, len(spacers[0]) + 2))
        + make_pairs_of_both_strands(inner)
    )
    tag_pairs = [TagPair("mifish", mifish), TagPair("tele02", tele02)]
    result = process_lane(write_lane(tmp_path, pairs), tag_pairs)
    assert result.inserts == {("mifish", "CACC" + INSERT): 4, ("tele02", INSERT): 2}


def test_primers_that_are_already_trimmed(tmp_path):
    lane = write_lane(tmp_path, [(INSERT[:45], reverse_complement(INSERT)[:45])])
    assert process_lane(lane, [TagPair("pcr", Primers("", ""))]).inserts == {("pcr", INSERT): 1}


def test_single_end_reads_in_lower_case(tmp_path):
    reads = [(read.lower(),) for read in make_read_pair(make_amplicon(INSERT, A, B))]
    assert process_lane(write_lane(tmp_path, reads), TWO_PCRS).inserts == {("a", INSERT): 2}


@pytest.mark.parametrize("paired", [True, False])
def test_unusual_reads_are_counted_and_skipped(tmp_path, paired):
    unusual_reads = [
        "",
        "A",
        "N" * 150,
        "." * 30,
        PRIMERS.forward,
        PRIMERS.forward[3:],
        make_amplicon(""),
    ]
    pairs = [(read, reverse_complement(read))[: 1 + paired] for read in unusual_reads]
    result = process_lane(write_lane(tmp_path, pairs), TWO_PCRS)
    assert result.fates.total() == len(unusual_reads)
    assert not result.inserts


def test_length_limits_and_uncalled_bases(tmp_path):
    rng = random.Random(4)
    inserts = [draw_sequence(rng, length) for length in (31, 32, 33, 64, 65)] + [
        INSERT[:40] + "N" + INSERT[41:]
    ]
    lane = write_lane(tmp_path, [make_read_pair(make_amplicon(insert)) for insert in inserts])
    result = process_lane(lane, min_length=32, max_length=64)
    assert result.inserts == {("pcr", insert): 1 for insert in inserts[1:4]}
    assert result.fates == {"kept": 3, "too_short": 1, "too_long": 1, "ambiguous_base": 1}


@pytest.mark.parametrize(("threads", "chunk_reads"), [(1, 8192), (1, 1), (3, 7)])
def test_counts_are_independent_of_threads_and_chunk_size(tmp_path, threads, chunk_reads):
    rng = random.Random(5)
    inserts = [draw_sequence(rng, rng.randint(20, 200)) for _ in range(400)]
    drawn = rng.choices(inserts, k=1500)
    lane = write_lane(tmp_path, [make_read_pair(make_amplicon(insert)) for insert in drawn])
    result = process_lane(lane, threads=threads, chunk_reads=chunk_reads)
    assert result.inserts == {("pcr", insert): drawn.count(insert) for insert in drawn}
