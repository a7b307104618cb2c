"""The reading and denoising steps, compared with the results of OBITools 1.2 on the wolf run."""

import ast
import gzip
import re

import numpy as np
import pytest
from Bio import SeqIO

from fyke.denoising.obiclean import compute_statuses
from fyke.reads.demultiplex import build_demultiplexer
from fyke.reads.fastq import LaneReader
from fyke.reads.packed import unpack_sequences
from fyke.reads.processor import REVERSED, InsertProcessor
from fyke.reads.records import NAME_END, NAME_START
from fyke.reads.settings import ReadSettings
from fyke.samplesheet.sheet import read_sample_sheet
from helpers.fastq import process_library

pytestmark = pytest.mark.slow


def read_wolf_library(data, directory="."):
    reads = [data / "wolf" / directory / f"wolf_{mate}.fastq.gz" for mate in "FR"]
    return read_sample_sheet(data / "wolf/wolf_diet_ngsfilter.txt", reads).libraries[0]


def read_obitools_records(path):
    with gzip.open(path, "rt") as file:
        return list(SeqIO.parse(file, path.suffixes[-2][1:]))


def get_attribute(record, key):
    return re.search(f" {key}=([^;]*);", record.description)[1]


def assign_each_read(library):
    """Return the PCR and insert of every assigned read, by read name."""
    processor = InsertProcessor(
        build_demultiplexer(library.tag_pairs, 2), ReadSettings(min_length=1), 33
    )
    fate_counts = np.zeros((len(library.tag_pairs) + 1, REVERSED + 1), np.int64)
    assignments = {}
    with LaneReader(library.lanes[0]) as reader:
        for first, second in reader.read_chunks(50_000):
            for span, key in zip(first.spans, processor(first, second, fate_counts), strict=True):
                if key[0]:
                    name = first.text[span[NAME_START] : span[NAME_END]].tobytes().decode().strip()
                    [insert] = unpack_sequences([key[2 : key[0]].tobytes()])
                    assignments[name] = (library.tag_pairs[key[1]].pcr, insert)
    return assignments


def test_reads_that_obitools_assigns_get_the_same_sample_and_insert(data):
    actual = assign_each_read(read_wolf_library(data))
    expected = read_obitools_records(data / "wolf/expected_obitools1/phred33/3_assigned.fastq.gz")
    match_count = sum(
        actual.get(read.id.split("_CONS")[0])
        == (get_attribute(read, "sample"), str(read.seq).upper())
        for read in expected
    )
    assert match_count >= 0.99 * len(expected)


def test_phred_64_files_give_the_same_counts(data):
    old, new = (
        process_library(read_wolf_library(data, "phred64")),
        process_library(read_wolf_library(data)),
    )
    assert (old.statistics.phred_offset, new.statistics.phred_offset) == (64, 33)
    assert (old.inserts, old.fates) == (new.inserts, new.fates)


@pytest.mark.parametrize("run", ["phred33", "as_published"])
def test_every_obiclean_status_is_the_same(data, run):
    directory = data / "wolf/expected_obitools1" / run
    filtered = read_obitools_records(directory / "5_filtered.fasta.gz")
    occurrences = [
        (variant, sample, reads)
        for variant, record in enumerate(filtered)
        for sample, reads in ast.literal_eval(get_attribute(record, "merged_sample")).items()
    ]
    variants, samples, reads = map(np.array, zip(*occurrences, strict=True))
    sequences = [str(record.seq).upper() for record in filtered]
    actual = compute_statuses(
        sequences, variants, np.unique(samples, return_inverse=True)[1], reads, 0.05
    )
    expected = {
        (record.id, sample): status
        for record in read_obitools_records(directory / "6_clean_all_statuses.fasta.gz")
        for sample, status in ast.literal_eval(get_attribute(record, "obiclean_status")).items()
    }
    keys = [(filtered[variant].id, sample) for variant, sample, _ in occurrences]
    assert dict(zip(keys, actual, strict=True)) == expected
