import pickle
import subprocess
import sys

import pyarrow.parquet as pq
import pytest

from fyke.denoising.stage import denoise_shard
from fyke.reads.settings import DenoiseSettings, ReadSettings
from fyke.reads.stage import count_inserts
from fyke.samplesheet.design import Library, TagPair
from helpers.fastq import (
    INSERT,
    PRIMERS,
    make_amplicon,
    make_read_pair,
    substitute_base,
    write_lane,
)

ERROR, SPREAD, RARE = substitute_base(INSERT, 9), INSERT[::-1], INSERT[20:]
OBICLEAN, MODEL = DenoiseSettings(min_count=3), DenoiseSettings()
INSERTS = {
    "a": [INSERT] * 300 + [ERROR] * 3 + [SPREAD] * 2 + [RARE],
    "b": [INSERT] * 100 + [SPREAD],
    "blank": [],
    "other marker": [RARE] * 5,
}


@pytest.fixture
def make_arguments(tmp_path):
    """Run the reads job, and return a function that gives the arguments of `denoise_shard`."""
    libraries = []
    for name, inserts in INSERTS.items():
        lane = write_lane(tmp_path, [make_read_pair(make_amplicon(i)) for i in inserts], name)
        libraries.append(Library(name, (lane,), (TagPair("pcr", PRIMERS),)))
    counts, statistics = tmp_path / "counts.parquet", tmp_path / "statistics.json"
    count_inserts(libraries, ReadSettings(), 1, tmp_path / "progress", counts, statistics)

    def make(names, shard, shard_count, settings=OBICLEAN):
        pcrs = [(name, "pcr", batch) for batch, name in enumerate(names)]
        outputs = [tmp_path / f"{name}.parquet" for name in ("variants", "occurrences", "rates")]
        return [counts], [statistics], pcrs, None, shard, shard_count, settings, 1, *outputs

    return make


@pytest.mark.parametrize("shard_count", [1, 2, 5])
def test_min_count_applies_to_the_markers_total_over_all_shards(make_arguments, shard_count):
    sequences, rows = set(), []
    for shard in range(shard_count):
        arguments = make_arguments(["a", "b", "blank"], shard, shard_count)
        denoise_shard(*arguments)
        variants, occurrences = (pq.ParquetFile(path).read() for path in arguments[-3:-1])
        sequences.update(variants["sequence"].to_pylist())
        rows += [(row["library"], row["reads"], row["fate"]) for row in occurrences.to_pylist()]
    assert sequences == {INSERT, SPREAD}
    expected = [("a", 2, "kept"), ("a", 3, "pcr_error"), ("a", 300, "kept"), ("b", 1, "kept")]
    assert sorted(rows) == [*expected, ("b", 100, "kept")]


@pytest.mark.parametrize("shard_count", [1, 2, 5])
def test_the_model_denoises_each_batch_alone_in_any_number_of_shards(make_arguments, shard_count):
    rows, batches = [], set()
    for shard in range(shard_count):
        arguments = make_arguments(["a", "b", "blank"], shard, shard_count, MODEL)
        denoise_shard(*arguments)
        occurrences, rates = (pq.ParquetFile(path).read() for path in arguments[-2:])
        rows += [(row["library"], row["reads"], row["fate"]) for row in occurrences.to_pylist()]
        batches.update(rates["batch"].to_pylist())
    # The two reads of SPREAD in the first batch do not confirm its single read in the second.
    assert sorted(rows) == [("a", 2, "kept"), ("a", 303, "kept"), ("b", 100, "kept")]
    assert batches == {"1", "2"}


@pytest.mark.parametrize("settings", [OBICLEAN, MODEL])
def test_a_marker_without_reads_gives_empty_tables(make_arguments, settings):
    arguments = make_arguments(["blank"], 0, 1, settings)
    denoise_shard(*arguments)
    assert [pq.read_metadata(path).num_rows for path in arguments[-3:]] == [0, 0, 0]


@pytest.mark.parametrize(("settings", "expected"), [(OBICLEAN, "set()"), (MODEL, "{'numba'}")])
def test_the_job_imports_no_library_that_it_does_not_need(make_arguments, settings, expected):
    code = (
        "import pickle, sys; from fyke.denoising.stage import denoise_shard; "
        "denoise_shard(*pickle.load(sys.stdin.buffer)); "
        "print({'numba', 'pandas'} & set(sys.modules))"
    )
    arguments = pickle.dumps(make_arguments(["a", "b"], 0, 2, settings))
    output = subprocess.check_output([sys.executable, "-c", code], input=arguments)
    assert output.decode().strip() == expected
