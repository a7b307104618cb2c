"""Makes reads, and runs the reads stage on them."""

import gzip
import random
from collections import Counter
from dataclasses import dataclass

from fyke.reads.library import count_library
from fyke.reads.packed import unpack_sequences
from fyke.reads.processor import InsertProcessor
from fyke.reads.settings import ReadSettings
from fyke.reads.stage import finish_counts, summarise_counts
from fyke.reads.statistics import ReadStatistics
from fyke.samplesheet.design import Lane, Library, Primers, TagPair
from fyke.sequence.alphabet import reverse_complement

PRIMERS = Primers("ACACCGCCCGTCACTCT", "CTTCCGGTACACTTACCATG")
ADAPTERS = ("AGATCGGAAGAGCACACGTCTGAACTCCAGTCAC", "AGATCGGAAGAGCGTCGTGTAGGGAAAGAGTGT")


def draw_sequence(rng, length):
    return "".join(rng.choices("ACGT", k=length))


def substitute_base(sequence, index):
    return sequence[:index] + "CGTA"["ACGT".index(sequence[index])] + sequence[index + 1 :]


INSERT = draw_sequence(random.Random(0), 62)


def make_amplicon(insert=INSERT, forward_tag="", reverse_tag="", primers=PRIMERS, spacers=("", "")):
    prefix = spacers[0] + forward_tag + primers.forward
    return prefix + insert + reverse_complement(spacers[1] + reverse_tag + primers.reverse)


def make_read_pair(template, cycles=150):
    """Read both ends of `template`, through the adapter and into poly-G."""
    strands = (template, reverse_complement(template))
    return tuple(
        (strand + adapter + "AAAA" + "G" * cycles)[:cycles]
        for strand, adapter in zip(strands, ADAPTERS, strict=True)
    )


def make_pairs_of_both_strands(template, cycles=150):
    return [make_read_pair(strand, cycles) for strand in (template, reverse_complement(template))]


def format_fastq(reads, mate=1):
    """Each of `reads` is a string of bases, or a tuple of bases and qualities."""
    records = [(read, "I" * len(read)) if isinstance(read, str) else read for read in reads]
    return "".join(f"@r{n} {mate}:N:0\n{r[0]}\n+\n{r[1]}\n" for n, r in enumerate(records)).encode()


def write_lane(directory, pairs, name="reads"):
    """Each of `pairs` is a tuple of one read or two."""
    paths = []
    for mate, reads in enumerate(zip(*pairs, strict=True) if pairs else ((), ()), 1):
        paths.append(directory / f"{name}_R{mate}.fastq.gz")
        paths[-1].write_bytes(gzip.compress(format_fastq(reads, mate), 1))
    return Lane(*paths)


@dataclass
class CountResult:
    inserts: Counter  # by PCR and sequence
    fates: Counter
    statistics: ReadStatistics
    uncertain: dict  # the column of that name, by PCR and sequence


def process_lane(lane, tag_pairs=None, threads=1, **settings):
    library = Library("library", (lane,), tuple(tag_pairs or [TagPair("pcr", PRIMERS)]))
    return process_library(library, threads, **settings)


def process_library(library, threads=1, **settings):
    counts = count_library(library, ReadSettings(**settings), InsertProcessor, threads)
    columns = finish_counts(counts).to_pydict()
    pcrs = (library.tag_pairs[index].pcr for index in columns["pcr"])
    keys = list(zip(pcrs, unpack_sequences(columns["packed"]), strict=True))
    inserts = Counter(dict(zip(keys, columns["reads"], strict=True)))
    statistics = summarise_counts(counts)
    return CountResult(
        inserts,
        sum(map(Counter, statistics.fates.values()), Counter()),
        statistics,
        dict(zip(keys, columns["uncertain"], strict=True)),
    )
