"""The schema of each Parquet table. Text columns are never null: a missing value is empty."""

import pyarrow as pa

from fyke.core.ranks import MAIN_RANKS


def _make_text_fields(*names: str) -> list[pa.Field]:
    return [pa.field(name, pa.string()) for name in names]


_READS = pa.field("reads", pa.int64())
PCR_KEY = ["library", "pcr"]
PCR_COLUMNS = [*PCR_KEY, "sample"]
TAXON_KEY = ["taxon", "rank", "lineage"]

# One row for each PCR of a library. `label` is the PCR's name where that is unique in the run.
# `control` is "negative", "positive" or empty. The sheet's other columns follow, as text.
PCRS = pa.schema(
    [
        *_make_text_fields("library", "pcr", "label", "sample", "control", "site", "region"),
        ("latitude", pa.float64()),
        ("longitude", pa.float64()),
    ]
)

# Read tracking. `pcr` is empty for reads of no PCR. Every PCR has a row of the fate "kept".
FATES = pa.schema([*_make_text_fields("library", "pcr", "fate"), _READS])

LIBRARIES = pa.schema(
    [
        *_make_text_fields("library"),
        _READS,
        ("reversed_reads", pa.int64()),
        ("phred_offset", pa.int64()),
        ("binned_qualities", pa.bool_()),
    ]
)

# One row for each distinct sequence of a PCR. `pcr` is an index into the PCRs of all libraries in
# the job's read statistics, and `packed` is the sequence in the format of `reads.packed`.
# `uncertain` marks the uncertain base calls: for one read a bit for each position, and for several
# a byte with the fraction of the reads, in 255ths. It is empty for raw windows.
COUNTS = pa.schema(
    [("pcr", pa.int64()), ("packed", pa.large_binary()), _READS, ("uncertain", pa.large_binary())]
)

# Error rates for each read of an abundant ASV `id`. `quality` is "reliable", "uncertain" or empty.
ERROR_RATES = pa.schema(
    [
        *_make_text_fields("batch", "error", "quality", "id"),
        ("observed_rate", pa.float64()),
        ("fitted_rate", pa.float64()),
    ]
)

VARIANTS = pa.schema([*_make_text_fields("id", "sequence"), _READS])

OCCURRENCES = pa.schema([*_make_text_fields("id", "library", "pcr"), _READS])

DENOISED = OCCURRENCES.append(*_make_text_fields("fate"))

# `lineage` identifies a taxon; it and `rank` are empty for "unknown". Other columns follow.
ASSIGNMENTS = pa.schema(
    [
        *_make_text_fields("id", "taxon", "rank", "lineage"),
        ("confidence", pa.float64()),
        *_make_text_fields("best_species"),
        ("best_probability", pa.float64()),
        ("novel", pa.bool_()),
        ("inferred", pa.bool_()),
        *_make_text_fields("candidates", *MAIN_RANKS),
    ]
)

DETECTIONS = pa.schema(
    [
        *_make_text_fields(*PCR_COLUMNS, *TAXON_KEY),
        _READS,
        ("inferred", pa.bool_()),
        *_make_text_fields(*MAIN_RANKS),
    ]
)

# `reads` were discarded. `folded_reads` were merged into the sequence `folded_into`.
REMOVED = pa.schema(
    [
        *_make_text_fields(*PCR_COLUMNS, *TAXON_KEY),
        _READS,
        *_make_text_fields("reason", "id", "folded_into"),
        ("folded_reads", pa.int64()),
        ("inferred", pa.bool_()),
    ]
)
