"""Primer mixes, long amplicons, mates in one file, linkers and repeated primers."""

import random
from collections import Counter
from itertools import pairwise

import pytest

from fyke.core.errors import DataError
from fyke.reads.packed import pack_sequences, unpack_sequences
from fyke.samplesheet.design import Lane, PrimerMix, Primers, TagPair
from fyke.sequence.alphabet import reverse_complement
from fyke.sequence.joined import JOIN_SPACER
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

TAGS = {"a": ("ACGTACGA", "TTGACCAT"), "b": ("GGCATTCA", "CATGCAAG"), "c": ("TCAGGTAC", "AGTCCTGT")}
TAG_PAIRS = [TagPair(pcr, PRIMERS, *tags) for pcr, tags in TAGS.items()]
LONG_INSERT = draw_sequence(random.Random(1), 400)
MIFISH_U = Primers("GTCGGTAAAACTCGTGCCAGC", "CATAGTGGGGTATCTAATCCCAGTTTG")
MIFISH_VARIANT = Primers("GCCGGTAAAACTCGTGCCAGC", "CATAGGAGGGTGTCTAATCCCCGTTTG")
TELE02 = Primers("AAACTCGTGCCAGCCACC", "GGGTATCTAATCCCAGTTTG")


def join_ends(insert, left_length, right_length):
    return insert[:left_length] + JOIN_SPACER + insert[-right_length:]


def write_single_file(directory, records):
    path = directory / "SRR1.fastq"
    path.write_text("".join(f"@{name}\n{read}\n+\n{'I' * len(read)}\n" for name, read in records))
    return Lane(path)


@pytest.mark.parametrize("tags", [("", ""), TAGS["a"]])
def test_every_product_of_a_primer_mix_gives_the_same_insert(tmp_path, tags):
    variants = [MIFISH_U, MIFISH_VARIANT, TELE02]
    mix = PrimerMix.from_primers(*zip(*((p.forward, p.reverse) for p in variants), strict=True))
    templates = [
        make_amplicon(
            "CACC" * (one != TELE02) + INSERT,
            *tags,
            Primers(one.forward, other.reverse),
            ("GT", "A"),
        )
        for one in variants
        for other in variants
    ]
    lane = write_lane(tmp_path, [p for each in templates for p in make_pairs_of_both_strands(each)])
    result = process_lane(lane, [TagPair("pcr", mix.first_pair, *tags, mix)])
    assert result.inserts == {("pcr", INSERT): 18}


def test_long_amplicon_is_joined_alike_whatever_the_spacer_and_strand(tmp_path):
    templates = [
        make_amplicon(insert, *TAGS["a"], spacers=("ACG"[:length], "TCA"[length:]))
        for insert in (LONG_INSERT, INSERT)
        for length in range(4)
    ]
    lane = write_lane(tmp_path, [p for each in templates for p in make_pairs_of_both_strands(each)])
    result = process_lane(lane, TAG_PAIRS)
    assert result.inserts == {("a", join_ends(LONG_INSERT, 120, 110)): 8, ("a", INSERT): 8}
    assert "were joined" in result.statistics.notes[0]
    assert process_lane(lane, TAG_PAIRS, join_mates=False).fates == {"kept": 8, "unmerged": 8}


@pytest.mark.parametrize("is_reversed", [False, True])
@pytest.mark.parametrize("read_count", [1, 4])
def test_uncertain_calls_of_joined_mates_keep_their_positions(tmp_path, is_reversed, read_count):
    first, second = make_read_pair(make_amplicon(LONG_INSERT))
    qualities = "I" * 30 + "+" + "I" * 119
    poor_pair = ((first, qualities), (second, qualities))[:: -1 if is_reversed else 1]
    pairs = [poor_pair, *[(first[:-1], second)] * (read_count - 1)]
    result = process_lane(write_lane(tmp_path, pairs))
    summary = result.uncertain["pcr", join_ends(LONG_INSERT, 130, 130)]
    positions = [30 - len(PRIMERS.forward), 269 - (30 - len(PRIMERS.reverse))]
    if read_count == 1:
        assert int.from_bytes(summary, "little") == sum(1 << position for position in positions)
    else:
        assert {i: value for i, value in enumerate(summary) if value} == dict.fromkeys(
            positions, 64
        )


@pytest.mark.parametrize("tail", ["random at Q2", "random at Q12", "poly-G", "errors at Q40"])
def test_overlap_that_poor_read_ends_hide_is_not_joined(tmp_path, tail):
    rng = random.Random(2)
    pairs = []
    for _ in range(30):
        first, second = make_read_pair(make_amplicon(draw_sequence(rng, 233)))
        bases, quality = {
            "random at Q2": (draw_sequence(rng, 30), "#"),
            "random at Q12": (draw_sequence(rng, 30), "-"),
            "poly-G": ("G" * 30, "I"),
            "errors at Q40": (second[120:138] + draw_sequence(rng, 12), "I"),
        }[tail]
        pairs.append((first, (second[:120] + bases, "I" * 120 + quality * 30)))
    result = process_lane(write_lane(tmp_path, pairs))
    assert result.fates["unmerged"] > 15
    assert not any("N" in sequence for _, sequence in result.inserts)


def test_trimmed_mates_of_an_amplicon_that_merges_are_not_joined(tmp_path):
    first, second = make_read_pair(make_amplicon(LONG_INSERT[:200]))
    pairs = [(first, second)] * 2 + [(first[:110], second[:length]) for length in (80, 100)]
    result = process_lane(write_lane(tmp_path, pairs))
    assert result.inserts == {("pcr", LONG_INSERT[:200]): 2}
    assert result.fates == {"kept": 2, "unmerged": 2}


def test_mates_without_both_primers_are_not_joined(tmp_path):
    template = PRIMERS.forward + LONG_INSERT
    lane = write_lane(tmp_path, make_pairs_of_both_strands(template))
    assert process_lane(lane).fates == {"unmerged": 2}
    assert process_lane(lane, [TagPair("pcr", Primers("", ""))]).fates == {"unmerged": 2}


def test_joined_sequences_survive_packing():
    sequences = [INSERT, join_ends(LONG_INSERT, 30, 70), "A" * 40]
    offsets, data = pack_sequences(sequences)
    packed = [data[start:end].tobytes() for start, end in pairwise(offsets)]
    assert unpack_sequences(packed) == sequences


def make_tagged_pairs(cycles=(150, 150)):
    inserts = {"a": INSERT, "b": LONG_INSERT[:160], "c": LONG_INSERT}
    return [
        (first[: cycles[0]], second[: cycles[1]])
        for pcr, insert in inserts.items()
        for first, second in make_pairs_of_both_strands(
            make_amplicon(insert, *TAGS[pcr], spacers=("AC", "GT")), max(cycles)
        )
    ] * 3


@pytest.mark.parametrize("name", ["SRR1.{}.{}", "SRR1.{} {}", "r{}/{}", "r{}_{}", "r{} {}:N:0"])
def test_interleaved_mates_give_the_result_of_two_files(tmp_path, name):
    pairs = make_tagged_pairs()
    records = [
        (name.format(number, mate), read)
        for number, pair in enumerate(pairs, 1)
        for mate, read in enumerate(pair, 1)
    ]
    result = process_lane(write_single_file(tmp_path, records), TAG_PAIRS, threads=2, chunk_reads=5)
    assert result.inserts == process_lane(write_lane(tmp_path, pairs), TAG_PAIRS).inserts
    assert result.fates == {"kept": 18}
    for index, location in ((9, 9), (35, 35)):
        with pytest.raises(DataError, match=f"record {location}: the mates alternate"):
            process_lane(write_single_file(tmp_path, records[:index] + records[index + 1 :]))


@pytest.mark.parametrize("cycles", [(150, 150), (170, 130), (151, 149)])
def test_mates_concatenated_by_fastq_dump_give_the_result_of_two_files(tmp_path, cycles):
    pairs = make_tagged_pairs(cycles)
    records = [(f"SRR1.{number}", "".join(pair)) for number, pair in enumerate(pairs, 1)]
    result = process_lane(write_single_file(tmp_path, records), TAG_PAIRS)
    assert result.inserts == process_lane(write_lane(tmp_path, pairs), TAG_PAIRS).inserts
    assert result.fates == {"kept": 18}


def test_concatenated_mates_without_primers_are_split_and_single_reads_are_not(tmp_path):
    insert, trimmed = LONG_INSERT[:253], [TagPair("pcr", Primers("", ""))]
    for read in ("".join(make_read_pair(insert)), insert):
        lane = write_single_file(tmp_path, [(f"SRR1.{number}", read) for number in (1, 2)])
        assert process_lane(lane, trimmed).inserts == {("pcr", insert): 2}


def write_linked_reads(directory, linkers, is_paired=True):
    templates = [
        make_amplicon(
            INSERT, *map(str.__add__, TAGS[pcr], linkers[pcr], strict=True), spacers=("C", "AG")
        )
        for pcr in linkers
    ]
    pairs = [pair for template in templates for pair in make_pairs_of_both_strands(template)]
    return write_lane(directory, [pair[: 1 + is_paired] for pair in pairs] * 10)


@pytest.mark.parametrize("is_paired", [True, False])
@pytest.mark.parametrize(
    ("linkers", "note"),
    [
        (dict.fromkeys(TAGS, ("GT", "CC")), "the linker GT between the forward tag"),
        (dict.fromkeys(TAGS, ("", "CCATGACTGA")), "the linker CCATGACTGA between the reverse tag"),
        ({"a": ("", "T"), "b": ("G", "AC"), "c": ("TGA", "CGGT")}, "linkers of 0 to 3 bases"),
    ],
)
def test_linker_between_tag_and_primer_is_found_and_reported(tmp_path, linkers, note, is_paired):
    result = process_lane(write_linked_reads(tmp_path, linkers, is_paired), TAG_PAIRS)
    assert result.inserts == {(pcr, INSERT): 20 for pcr in TAGS}
    assert note in " ".join(result.statistics.notes)


def test_declared_spacer_needs_no_detection(tmp_path):
    lane = write_lane(tmp_path, [make_read_pair(make_amplicon(INSERT, "ACGTACGAGT", "TTGACCATC"))])
    result = process_lane(lane, [TagPair("a", PRIMERS, *TAGS["a"], linker_lengths=(2, 1))])
    assert result.inserts == {("a", INSERT): 1}


def test_tag_that_is_a_shifted_tag_of_another_library_gives_no_linker(tmp_path):
    lane = write_linked_reads(tmp_path, dict.fromkeys(TAGS, ("", "")))
    tag_pairs = [TagPair("x", PRIMERS, "C" + TAGS["a"][0][:-1]), TagPair("y", PRIMERS, "T" * 8)]
    assert process_lane(lane, tag_pairs).fates == {"unknown_tag": 60}


def test_outer_primer_of_a_nested_marker_is_no_linker_of_the_inner_one(tmp_path):
    pairs = [
        make_read_pair(make_amplicon(insert, *tags, primers))
        for tags in TAGS.values()
        for insert, primers in [*[("CACC" + INSERT, MIFISH_U)] * 20, (INSERT, TELE02)]
    ]
    tag_pairs = [
        TagPair(f"{pcr} {marker}", primers, *tags)
        for pcr, tags in TAGS.items()
        for marker, primers in {"MiFish": MIFISH_U, "Tele02": TELE02}.items()
    ]
    result = process_lane(write_lane(tmp_path, pairs), tag_pairs)
    assert (result.inserts["a MiFish", "CACC" + INSERT], result.inserts["a Tele02", INSERT]) == (
        20,
        1,
    )
    assert not result.statistics.notes


def test_innermost_copy_of_a_primer_bounds_the_insert(tmp_path):
    def list_oligos(tag, primer):
        damaged = [substitute_base(primer, index) for index in (2, len(primer) - 3)]
        copies = [primer, primer * 2, primer * 3, primer + tag + primer, damaged[0] + primer]
        return [tag + each for each in (*copies, *(primer + copy for copy in damaged))]

    templates = [
        forward + INSERT + reverse_complement(reverse)
        for forward in list_oligos(TAGS["a"][0], PRIMERS.forward)
        for reverse in list_oligos(TAGS["a"][1], PRIMERS.reverse)
    ]
    lane = write_lane(tmp_path, [p for each in templates for p in make_pairs_of_both_strands(each)])
    assert process_lane(lane, TAG_PAIRS).inserts == {("a", INSERT): 98}
    untrimmed = Counter(process_lane(lane, TAG_PAIRS, trim_primer_copies=False).inserts)
    assert untrimmed["a", PRIMERS.forward + INSERT]
