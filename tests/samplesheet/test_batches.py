import pytest

from fyke.samplesheet.batches import index_denoising_batches
from fyke.samplesheet.design import Pcr


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("f1:a: f2:b: f3:c:", [0, 0, 0]),
        ("f1:a:2025 f2:b:2024 f3:c:2025", [1, 0, 1]),
        ("x:a:1 x:b:2 y:c:1 y:d:1 f1:e:1", [1, 1, 2, 2, 0]),
        ("z:a: z:b: y:b: y:c: x:c: x:d: w:e: w:f:", [1, 1, 1, 1, 1, 1, 0, 0]),
        ("f1:a:1 f2:a:2 f3:b:2 f4:c:3", [0, 0, 0, 1]),
    ],
    ids=["per-sample files", "batch column", "tagged", "chained replicates", "resequenced"],
)
def test_pcrs_are_denoised_with_what_was_sequenced_with_their_sample(rows, expected):
    """Each row is `library:sample:batch`."""
    cells = [row.split(":") for row in rows.split()]
    pcrs = [Pcr(library, sample, sample, others={"Batch": b}) for library, sample, b in cells]
    assert index_denoising_batches(pcrs) == expected
    assert index_denoising_batches(pcrs[::-1]) == expected[::-1]
