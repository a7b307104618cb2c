"""The one pass over the reads keeps which calls of each distinct sequence were uncertain."""

import gzip
import random

import numpy as np
import pyarrow.parquet as pq
import pytest

from fyke.reads.packed import unpack_sequences
from fyke.reads.settings import ReadSettings
from fyke.reads.stage import count_inserts
from fyke.samplesheet.design import Lane, Library, TagPair
from fyke.sequence.alphabet import reverse_complement
from helpers.fastq import PRIMERS, draw_sequence, make_amplicon

CYCLE_COUNT = 120


def count_uncertain_calls(directory, mates, threads):
    """Return the number of uncertain calls at each position, by sequence."""
    paths = [directory / f"{index}.fastq.gz" for index in range(len(mates))]
    for path, reads in zip(paths, mates, strict=True):
        lines = (
            f"@r\n{bases}\n+\n{bytes(33 + q for q in scores).decode()}\n" for bases, scores in reads
        )
        path.write_bytes(gzip.compress("".join(lines).encode()))
    library = Library("library", (Lane(*paths),), (TagPair("pcr", PRIMERS),))
    outputs = [directory / name for name in ("progress", "counts", "statistics")]
    count_inserts([library], ReadSettings(chunk_reads=7, phred_offset=33), threads, *outputs)
    counts = {}
    for row in pq.read_table(outputs[1]).to_pylist():
        [sequence], summary = (
            unpack_sequences([row["packed"]]),
            np.frombuffer(row["uncertain"], "u1"),
        )
        if row["reads"] == 1:
            counts[sequence] = np.unpackbits(summary, bitorder="little")[: len(sequence)].tolist()
        else:
            counts[sequence] = np.rint(summary / 255 * row["reads"]).astype(int).tolist()
    return counts


@pytest.mark.parametrize("is_paired", [True, False])
@pytest.mark.parametrize("threads", [1, 2])
def test_uncertain_calls_are_counted_on_either_strand(tmp_path, is_paired, threads):
    rng = random.Random(1)
    inserts = [draw_sequence(rng, rng.randint(30, 150)) for _ in range(30)]
    mates, expected = [[], []], {}
    for insert in rng.choices(inserts, range(1, 31), k=200):
        amplicon, is_reversed = make_amplicon(insert), rng.random() < 0.5
        template = reverse_complement(amplicon) if is_reversed else amplicon
        strands = [template[:CYCLE_COUNT], reverse_complement(template)[:CYCLE_COUNT]]
        totals = np.zeros(len(template), int)
        for mate, bases in enumerate(strands if is_paired else [template]):
            scores = rng.choices([8, 14, 37], k=len(bases))
            mates[mate].append((bases, scores))
            totals[:: -1 if mate else 1][: len(bases)] += scores
        flags = totals[:: -1 if is_reversed else 1][amplicon.index(insert) :][: len(insert)] < 25
        expected[insert] = (flags + np.array(expected.get(insert, 0))).tolist()
    assert count_uncertain_calls(tmp_path, mates[: 1 + is_paired], threads) == expected


def test_a_disagreement_is_uncertain_unless_one_call_is_far_better(tmp_path):
    insert = draw_sequence(random.Random(2), 60)
    amplicon = make_amplicon(insert)
    bases, scores, start = list(amplicon), [38] * len(amplicon), amplicon.index(insert)
    for position, score in ((10, 5), (40, 30)):
        bases[start + position] = "C" if insert[position] == "A" else "A"
        scores[start + position] = score
    mates = [("".join(bases), scores)], [(reverse_complement(amplicon), [38] * len(amplicon))]
    assert np.flatnonzero(count_uncertain_calls(tmp_path, mates, 1)[insert]).tolist() == [40]
