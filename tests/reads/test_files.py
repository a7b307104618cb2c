"""The variants of FASTQ that users have, and invalid files."""

import bz2
import gzip
import hashlib
import os
import random
import re
import subprocess
import sys
from pathlib import Path

import pytest
from xopen import xopen

from fyke.core.errors import DataError
from fyke.samplesheet.design import Lane
from helpers.fastq import (
    INSERT,
    draw_sequence,
    format_fastq,
    make_amplicon,
    make_read_pair,
    process_lane,
    substitute_base,
    write_lane,
)

PAIR = make_read_pair(make_amplicon())


def write_raw_lane(directory, first, second=None):
    paths = [directory / "R1.fastq", directory / "R2.fastq"][: 1 + (second is not None)]
    for path, content in zip(paths, (first, second), strict=False):
        path.write_bytes(content)
    return Lane(*paths)


FASTQ_VARIANTS = {
    "plain": lambda text: text,
    "crlf": lambda text: text.replace(b"\n", b"\r\n"),
    "no last newline": lambda text: text[:-1],
    "blank lines at the end": lambda text: text + b"\n\n",
    "named plus lines": lambda text: text.replace(b"\n+\n", b"\n+again\n"),
    "qualities that start with @": lambda text: text.replace(b"+\nI", b"+\n@"),
    "slashed mate numbers": lambda text: re.sub(rb" (\d):N:0", rb"/\1", text),
    "dotted mate numbers": lambda text: re.sub(rb" (\d):N:0", rb".\1 length=150", text),
    "bare names": lambda text: re.sub(rb" \d:N:0", b"", text),
    "gzip under a plain name": gzip.compress,
    "joined gzip files": lambda text: gzip.compress(text[:700]) + gzip.compress(text[700:]),
    "bzip2": bz2.compress,
}


@pytest.mark.parametrize("variant", FASTQ_VARIANTS)
def test_variants_of_fastq_give_the_same_counts(tmp_path, variant):
    contents = [
        FASTQ_VARIANTS[variant](format_fastq([read] * 25, mate))
        for mate, read in enumerate(PAIR, 1)
    ]
    result = process_lane(write_raw_lane(tmp_path, *contents), threads=2, chunk_reads=4)
    assert result.inserts == {("pcr", INSERT): 25}
    assert list(result.statistics.checksums.values()) == [
        hashlib.sha256(c).hexdigest() for c in contents
    ]


@pytest.mark.parametrize("content", [b"", gzip.compress(b"")])
def test_an_empty_file_is_an_empty_sample(tmp_path, content):
    assert process_lane(write_raw_lane(tmp_path, content, content)).statistics.fates == {
        "pcr": {},
        "": {},
    }


@pytest.mark.parametrize(
    ("qualities", "offset", "binned"),
    [
        ("#,:F", 33, True),
        ("F", 33, True),
        ("@ABCDEFGHIJKLMN", 33, False),
        ("".join(map(chr, range(33, 127))), 33, False),
        ("~", 33, True),
        ("BKTU[\\]^_`abcdefgh", 64, False),
    ],
    ids=["binned", "one value", "above Q41", "Q0 to Q93", "only Q93", "Phred+64"],
)
def test_quality_encodings(tmp_path, qualities, offset, binned):
    rng = random.Random(1)
    pair = [(read, "".join(rng.choices(qualities, k=len(read)))) for read in PAIR]
    result = process_lane(write_lane(tmp_path, [pair] * 3))
    assert result.inserts == {("pcr", INSERT): 3}
    assert (result.statistics.phred_offset, result.statistics.binned_qualities) == (offset, binned)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("missing_size", [1, 8, 900])
def test_truncated_gzip(tmp_path, threads, missing_size):
    rng = random.Random(2)
    lane = write_lane(
        tmp_path, [make_read_pair(make_amplicon(draw_sequence(rng, 60))) for _ in range(600)]
    )
    lane.r2.write_bytes(lane.r2.read_bytes()[:-missing_size])
    with pytest.raises(DataError, match=r"reads_R2.fastq.gz, record \d+: .*cut off.* again"):
        process_lane(lane, threads=threads, chunk_reads=50)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zst"])
def test_a_damaged_file_of_any_compression_is_reported(tmp_path, suffix, threads):
    path = tmp_path / f"reads.fastq.{suffix}"
    with xopen(path, "wb", threads=0) as file:
        file.write(format_fastq([PAIR[0]] * 50, 1))
    path.write_bytes(path.read_bytes()[:12] + bytes(range(255, 0, -1)))
    with pytest.raises(DataError, match=f"reads.fastq.{suffix}.*damaged"):
        process_lane(Lane(path), threads=threads)


def test_a_flipped_byte_in_a_gzip_file(tmp_path):
    lane = write_lane(tmp_path, [PAIR] * 50)
    content = bytearray(lane.r1.read_bytes())
    content[-6] ^= 1
    lane.r1.write_bytes(content)
    with pytest.raises(DataError, match=r"reads_R1.fastq.gz.*damaged"):
        process_lane(lane)


@pytest.mark.parametrize("threads", [1, 3])
def test_mates_out_of_step(tmp_path, threads):
    second = format_fastq([PAIR[1]] * 601, 2).split(b"@r")
    del second[401]
    lane = write_raw_lane(tmp_path, format_fastq([PAIR[0]] * 600), b"@r".join(second))
    with pytest.raises(DataError, match=r"R1.fastq and .*R2.fastq, record 401: .*'r400'.*'r401'"):
        process_lane(lane, threads=threads, chunk_reads=10)


@pytest.mark.parametrize(("sizes", "shorter"), [((20, 30), "R1"), ((25, 20), "R2"), ((0, 5), "R1")])
def test_one_mate_has_more_reads(tmp_path, sizes, shorter):
    lane = write_raw_lane(
        tmp_path, *(format_fastq([read] * size) for read, size in zip(PAIR, sizes, strict=True))
    )
    with pytest.raises(DataError, match=f"record {min(sizes) + 1}: {shorter}.fastq ends, but"):
        process_lane(lane, chunk_reads=10)


@pytest.mark.parametrize(
    ("invalid_record", "cause"),
    [
        (b">one\nACGT\n", "not FASTQ"),
        (b"@one\nACGT\nACGT\n+\nIIII\nIIII\n", "four lines"),
        (b"@one\nACGT\n+\nIII\n", "differ in number"),
        (b"@one\nAC", "cut off"),
        (format_fastq(["A" * 2001]), "limit of 2,000 bases"),
        (b"@" + b"x" * 100_000, "limit of 10,000 characters"),
    ],
    ids=["fasta", "wrapped", "uneven", "truncated", "long read", "long header"],
)
def test_an_invalid_record_is_reported_with_its_number(tmp_path, invalid_record, cause):
    with pytest.raises(DataError, match=f"R1.fastq, record 4: .*{cause}"):
        process_lane(write_raw_lane(tmp_path, format_fastq([PAIR[0]] * 3) + invalid_record))


def test_the_longest_reads_allowed(tmp_path):
    insert = draw_sequence(random.Random(3), 3900)
    first, second = make_read_pair(make_amplicon(insert), 2000)
    lane = write_lane(tmp_path, [(first, second), (substitute_base(first, 1990), second)])
    assert process_lane(lane, max_length=4000).inserts == {("pcr", insert): 2}


@pytest.mark.slow
def test_corrupted_files_cause_no_out_of_bounds_access(tmp_path):
    command = [sys.executable, Path(__file__).with_name("fuzz_fastq.py"), tmp_path]
    environment = os.environ | {
        "NUMBA_BOUNDSCHECK": "1",
        "PYTHONPATH": str(Path(__file__).parents[1]),
    }
    run = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stderr
