"""ASV inference, from simulated FASTQ files with known templates."""

import random
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fyke.core.arrow import make_binary_array
from fyke.core.schemas import COUNTS
from fyke.denoising.inference import infer_asvs
from fyke.reads.fates import CHIMERA, KEPT
from fyke.reads.packed import pack_sequences
from fyke.reads.settings import ReadSettings
from fyke.reads.stage import count_inserts
from fyke.samplesheet.design import Lane, Library, TagPair
from fyke.sequence.joined import JOIN_SPACER
from helpers.fastq import PRIMERS, draw_sequence, substitute_base

RNG = random.Random(7)
FIRST, SECOND, THIRD = (draw_sequence(RNG, 180) for _ in range(3))
SISTER = substitute_base(FIRST, 70)
BIMERA = FIRST[:90] + SECOND[90:]
PCR_ERROR_RATE = 6e-4
# The reported Phred score of a good and of a poor call.
QUALITY_SCALES = {"binned": (37, 11), "constant high": (30, 30), "constant low": (20, 20)}


def simulate_reads(rng, template, read_count, poor_fraction, poor_error_rate, scores):
    """Return FASTQ records of `template` between error-free primers."""
    codes = np.array(["ACGT".index(base) for base in template])
    shape = read_count, len(template)
    is_poor = rng.random(shape) < poor_fraction
    is_wrong = rng.random(shape) < PCR_ERROR_RATE + poor_error_rate * is_poor
    calls = np.frombuffer(b"ACGT", "u1")[(codes + is_wrong * rng.integers(1, 4, shape)) % 4]
    qualities = (33 + np.where(is_poor, scores[1], scores[0])).astype("u1")
    left, right = PRIMERS.forward, PRIMERS.reverse[::-1].translate(str.maketrans("ACGT", "TGCA"))
    good = chr(33 + scores[0])
    return [
        f"@r\n{left}{bases.tobytes().decode()}{right}\n+\n"
        f"{good * len(left)}{quality.tobytes().decode()}{good * len(right)}\n"
        for bases, quality in zip(calls, qualities, strict=True)
    ]


@pytest.fixture
def count_reads(tmp_path):
    """Return a function that sequences PCRs, each a mapping of templates to read counts."""

    def count(pcrs, seed=0, poor_fraction=0.04, poor_error_rate=0.08, scale="binned"):
        rng, libraries = np.random.default_rng(seed), []
        errors = poor_fraction, poor_error_rate, QUALITY_SCALES[scale]
        for index, pcr in enumerate(pcrs):
            records = [read for item in pcr.items() for read in simulate_reads(rng, *item, *errors)]
            (path := tmp_path / f"{index}.fastq").write_text("".join(records))
            libraries.append(Library(str(index), (Lane(path),), (TagPair("pcr", PRIMERS),)))
        outputs = [tmp_path / name for name in ("progress", "counts", "statistics")]
        count_inserts(libraries, ReadSettings(phred_offset=33), 1, *outputs)
        return pq.read_table(outputs[1])

    return count


def denoise(counts, barcodes=(), fate=KEPT, threads=1):
    """Return, for each PCR, the reads of each sequence with `fate`."""
    result, _ = infer_asvs(counts, make_binary_array(*pack_sequences(barcodes)), threads)
    pcrs = [Counter() for _ in range(max(counts["pcr"].to_pylist()) + 1)]
    for sequence, pcr, reads, actual_fate in zip(*result[1:], strict=True):
        if actual_fate == fate:
            pcrs[pcr][result.sequences[sequence]] = int(reads)
    return pcrs


@pytest.mark.parametrize("scale", QUALITY_SCALES)
@pytest.mark.parametrize("seed", range(3))
def test_templates_get_their_reads_with_a_sister_at_3_percent(count_reads, scale, seed):
    expected = {FIRST: 5000, SISTER: 150, SECOND: 800, THIRD: 6}
    [actual] = denoise(count_reads([expected], seed, scale=scale))
    assert actual.keys() == expected.keys()
    assert actual == pytest.approx(expected, rel=0.15)
    assert actual.total() >= 0.999 * sum(expected.values())


@pytest.mark.parametrize("scale", ["binned", "constant low"])
def test_a_consensus_stands_for_reads_of_which_no_two_are_equal(count_reads, scale):
    counts = count_reads(
        [{FIRST: 40, SECOND: 12}], poor_fraction=0.3, poor_error_rate=0.1, scale=scale
    )
    assert max(counts["reads"].to_pylist()) == 1
    assert denoise(counts) == [{FIRST: 40, SECOND: 12}]


def test_a_rare_sister_needs_a_barcode_or_another_pcr_and_is_not_invented_by_them(count_reads):
    rare, absent = {FIRST: 5000, SISTER: 50}, {FIRST: 5000}
    assert SISTER not in denoise(count_reads([rare]))[0]
    assert denoise(count_reads([rare]), [SISTER])[0][SISTER] == pytest.approx(50, rel=0.25)
    with_sister, without_sister, _ = denoise(count_reads([rare, absent, {SISTER: 300}]))
    assert with_sister[SISTER] == pytest.approx(50, rel=0.25)
    assert without_sister == absent
    barcodes = [substitute_base(FIRST, position) for position in range(0, 180, 9)]
    assert denoise(count_reads([absent]), barcodes) == [absent]


def test_a_chimera_goes_unless_it_occurs_without_its_parents(count_reads):
    mixture = {FIRST: 2000, SECOND: 1500, BIMERA: 40}
    counts = count_reads([mixture, mixture])
    assert denoise(counts) == [{FIRST: 2000, SECOND: 1500}] * 2
    assert denoise(counts, fate=CHIMERA) == [{BIMERA: 40}] * 2
    pcrs = [mixture, {BIMERA: 60, THIRD: 500}]
    assert denoise(count_reads(pcrs)) == pcrs


@pytest.mark.parametrize("poor_error_rate", [0.03, 0.2])
def test_the_rates_of_both_classes_of_call_are_learnt(count_reads, poor_error_rate):
    counts = count_reads([{FIRST: 4000, SECOND: 4000}], poor_error_rate=poor_error_rate)
    _, rows = infer_asvs(counts, make_binary_array(*pack_sequences([])))
    for quality, expected in ("reliable", PCR_ERROR_RATE), ("uncertain", poor_error_rate):
        fitted = [rate for _, row_quality, _, _, rate in rows if row_quality == quality]
        assert np.mean(fitted) == pytest.approx(expected / 3, rel=0.3)


def test_the_result_depends_on_neither_row_order_nor_threads(count_reads):
    pcrs = [{FIRST: 900, SISTER: 90, THIRD: 3}, {SECOND: 9, SISTER: 40, BIMERA: 2}]
    counts = count_reads(pcrs, poor_fraction=0.15)
    shuffled = counts.take(np.random.default_rng(0).permutation(len(counts)))
    assert denoise(shuffled, threads=3) == denoise(counts)


def test_the_result_does_not_depend_on_the_number_of_pcrs_in_other_batches(count_reads):
    sisters = {substitute_base(FIRST, 10 * count): count for count in range(2, 18)}
    counts = count_reads([{FIRST: 3000}, {FIRST: 100} | sisters])
    shifted = counts.set_column(0, "pcr", pa.array(counts["pcr"].to_numpy() + 100_000))
    expected = denoise(counts)
    assert 1 < len(expected[1]) <= len(sisters)
    assert denoise(shifted)[100_000:] == expected


def make_counts(read_counts):
    """Return the counts of one PCR, in which no call is uncertain."""
    masks = [bytes(len(bases)) for bases in read_counts]
    packed = make_binary_array(*pack_sequences(list(read_counts)))
    return pa.table([[0] * len(masks), packed, list(read_counts.values()), masks], schema=COUNTS)


@pytest.mark.parametrize("length", [20, 23, 35, 47, 48])
def test_a_short_marker_gets_no_asvs_from_its_errors(count_reads, length):
    expected = {FIRST[:length]: 20_000, SECOND[:length]: 20}
    [actual] = denoise(count_reads([expected]))
    assert actual == pytest.approx(expected, rel=0.001)


@pytest.mark.parametrize("run_length", [3, 5, 6])
def test_a_real_variant_of_the_only_long_homopolymer_is_not_learnt_as_an_error(run_length):
    longer, shorter = (f"{FIRST[:90]}C{'A' * n}G{FIRST[90:]}" for n in (run_length, run_length - 1))
    expected = {longer: 5000, shorter: 150}
    assert denoise(make_counts(expected)) == [expected]


def test_a_rare_join_with_a_mismatch_is_a_chimera_but_a_length_variant_is_not():
    expected = {FIRST: 100, SECOND: 100, substitute_base(FIRST[:80] + FIRST[92:], 30): 7}
    assert denoise(make_counts(expected | {substitute_base(BIMERA, 30): 7})) == [expected]


def test_joined_mates_keep_their_spacer_and_stay_apart_from_merged_reads():
    joined, merged = (FIRST[:90] + spacer + FIRST[90:] for spacer in (JOIN_SPACER, "A" * 10))
    errors = {substitute_base(joined, position): 1 for position in (5, 50, 89, 100, 150)}
    assert denoise(make_counts(errors | {merged: 900})) == [{joined: 5, merged: 900}]


@pytest.mark.parametrize(
    ("read_counts", "expected"),
    [
        ({FIRST: 1}, {}),
        ({FIRST: 1, SECOND: 1, THIRD: 2}, {THIRD: 2}),
        ({"ACG": 30, "A" * 50: 4}, {"ACG": 30, "A" * 50: 4}),
        ({FIRST * 22: 3}, {FIRST * 22: 3}),
    ],
)
def test_tiny_batches_and_extreme_sequences(read_counts, expected):
    assert denoise(make_counts(read_counts)) == [expected]
