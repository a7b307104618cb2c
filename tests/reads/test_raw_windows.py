import random
from collections import Counter
from functools import reduce

import pyarrow.parquet as pq
import pytest

from fyke.reads.packed import unpack_sequences
from fyke.reads.raw_windows import count_windows
from fyke.reads.settings import ReadSettings
from fyke.reads.stage import count_inserts
from fyke.reads.statistics import load_statistics
from fyke.samplesheet.design import Library, Primers, TagPair
from fyke.samplesheet.sheet import read_sample_sheet
from fyke.sequence.alphabet import reverse_complement
from helpers.fastq import (
    PRIMERS,
    draw_sequence,
    make_amplicon,
    make_pairs_of_both_strands,
    make_read_pair,
    substitute_base,
    write_lane,
)

TAGS = {"a": ("AACCGGTA", "TTGACACG"), "b": ("CATCATGC", "GTGTCAAT")}
TAG_PAIRS = tuple(TagPair(pcr, PRIMERS, *tags) for pcr, tags in TAGS.items())
INSERT = draw_sequence(random.Random(1), 60)


def make_tagged_amplicon(insert=INSERT, tags=TAGS["a"], spacer="CC", primers=PRIMERS):
    return make_amplicon(insert, *tags, primers, (spacer, spacer))


def substitute_bases(sequence, *indices):
    return reduce(substitute_base, indices, sequence)


def run_stage(directory, library, stage=count_windows, threads=1, **settings):
    """Return the read counts by PCR and window, and by fate."""
    counts_path, statistics_path = directory / "counts.parquet", directory / "statistics.json"
    stage(
        [library],
        ReadSettings(**settings),
        threads,
        directory / "progress",
        counts_path,
        statistics_path,
    )
    table, (entry,) = pq.read_table(counts_path).to_pydict(), load_statistics([statistics_path])
    keys = zip(
        (entry.pcrs[pcr] for pcr in table["pcr"]), unpack_sequences(table["packed"]), strict=True
    )
    fates = sum(map(Counter, entry.fates.values()), Counter())
    return dict(zip(keys, table["reads"], strict=True)), fates


@pytest.fixture
def process_pairs(tmp_path):
    def process(pairs, tag_pairs=TAG_PAIRS, **options):
        return run_stage(
            tmp_path, Library("library", (write_lane(tmp_path, pairs),), tag_pairs), **options
        )

    return process


def test_spacers_strands_and_read_through_leave_one_window(process_pairs):
    amplicons = [make_tagged_amplicon(spacer=spacer) for spacer in ("", "A", "GTCA")]
    inexact = Primers(substitute_bases(PRIMERS.forward, 3, 9), substitute_base(PRIMERS.reverse, 5))
    amplicons.append(make_tagged_amplicon(primers=inexact))
    pairs = [pair for amplicon in amplicons for pair in make_pairs_of_both_strands(amplicon)]
    assert process_pairs(pairs) == ({("a", INSERT): 8}, {"kept": 8})


def test_mates_that_do_not_overlap_give_the_start_of_either_strand(process_pairs):
    insert = draw_sequence(random.Random(2), 400)
    windows, _ = process_pairs(make_pairs_of_both_strands(make_tagged_amplicon(insert, TAGS["b"])))
    assert windows == {("b", insert[:123]): 1, ("b", reverse_complement(insert)[:120]): 1}


@pytest.mark.parametrize("cycles", [70, 100, 107, 111, 115, 150])
def test_a_tag_jump_is_detected_wherever_the_read_ends(process_pairs, cycles):
    jumped = make_tagged_amplicon(tags=(TAGS["a"][0], TAGS["b"][1]))
    windows, fates = process_pairs(
        make_pairs_of_both_strands(jumped, cycles)
        + make_pairs_of_both_strands(make_tagged_amplicon(), cycles)
    )
    assert fates == {"unused_tag_pair": 2, "kept": 2}
    assert {pcr for pcr, _ in windows} == {"a"}


def test_the_mate_corrects_a_miscalled_far_tag(process_pairs):
    miscalled = make_tagged_amplicon(tags=(TAGS["a"][0], substitute_base(TAGS["a"][1], 1)))
    assert process_pairs(
        [(make_read_pair(miscalled)[0], make_read_pair(make_tagged_amplicon())[1])]
    )[0] == {("a", INSERT): 1}


def test_each_unusable_read_has_its_own_fate(process_pairs):
    rng = random.Random(3)
    pairs = {
        "poly_g": ("G" * 150, "G" * 150),
        "no_primer": (draw_sequence(rng, 150), draw_sequence(rng, 150)),
        "one_primer": (make_read_pair(make_tagged_amplicon(), 70)[0], draw_sequence(rng, 70)),
        "unknown_tag": make_read_pair(make_tagged_amplicon(tags=("GGGGAAAA", TAGS["a"][1]))),
        "too_short": make_read_pair(make_tagged_amplicon("AC")),
        "too_long": make_read_pair(make_tagged_amplicon(draw_sequence(rng, 80))),
        "ambiguous_base": make_read_pair(make_tagged_amplicon(INSERT[:9] + "N" + INSERT[10:])),
    }
    for fate, pair in pairs.items():
        assert process_pairs([pair], max_length=70) == ({}, {fate: 1})


def test_single_reads_and_reads_without_primers(process_pairs):
    singles = [
        pair[:1]
        for pair in make_pairs_of_both_strands(make_tagged_amplicon())
        + make_pairs_of_both_strands(make_tagged_amplicon(), 70)[:1]
    ]
    assert process_pairs(singles)[0] == {("a", INSERT): 2, ("a", INSERT[:43]): 1}
    trimmed = (TagPair("a", Primers("", "")),)
    assert process_pairs([(INSERT, reverse_complement(INSERT))], trimmed)[0] == {("a", INSERT): 1}


def test_unusual_reads_are_all_counted_with_any_thread_count(process_pairs):
    rng = random.Random(0)
    pairs = [("", ""), ("N" * 150, "A"), (PRIMERS.forward, PRIMERS.reverse)]
    inserts = [draw_sequence(rng, rng.randrange(120)) for _ in range(400)]
    for index in range(3000):
        amplicon = make_tagged_amplicon(rng.choice(inserts), spacer=draw_sequence(rng, index % 30))
        amplicon = substitute_bases(amplicon, *rng.sample(range(len(amplicon)), index % 4))
        reads = rng.choice(make_pairs_of_both_strands(amplicon))
        pairs.append([read[rng.randrange(12) : rng.randrange(300)] for read in reads])
    windows, fates = process_pairs(pairs)
    assert fates.total() == len(pairs)
    assert sum(windows.values()) == fates["kept"] > 500
    assert process_pairs(pairs, threads=2, chunk_reads=7) == (windows, fates)


@pytest.mark.slow
def test_the_wolf_run_has_the_same_depth_unmerged_as_merged(data, tmp_path):
    directory = data / "wolf"
    reads = [directory / "wolf_F.fastq.gz", directory / "wolf_R.fastq.gz"]
    (library,) = read_sample_sheet(directory / "wolf_diet_ngsfilter.txt", reads).libraries
    raw, merged = (
        run_stage(tmp_path, library, stage)[1] for stage in (count_windows, count_inserts)
    )
    assert raw.total() == merged.total() == 45_276
    assert raw["kept"] == pytest.approx(merged["kept"], rel=0.02)
