"""Settings of the steps from FASTQ files to denoised sequences."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from fyke.core.settings import Settings

MAX_READ_LENGTH = 2000
OBICLEAN_SETTINGS = ("min_count", "ratio", "per_pcr")


class ReadSettings(Settings):
    """Merging, primer search and demultiplexing. Changing one reads the FASTQ files again."""

    min_overlap: int = Field(10, ge=8)
    """Mates merge if their overlap scores as well as this many matching bases."""
    primer_errors: int = Field(2, ge=0, le=8)
    """Substitutions, insertions and deletions allowed in each primer."""
    min_length: int = Field(20, ge=1)
    """The shortest insert that is kept, without primers."""
    max_length: int = Field(1000, ge=1, le=2 * MAX_READ_LENGTH)
    """The longest insert that is kept."""
    join_mates: bool = True
    """Join mates that have both primers but do not overlap, with ten N in place of the gap."""
    trim_primer_copies: bool = True
    """Start the insert after the innermost copy of a primer that a read has more than once."""
    phred_offset: Literal["auto", 33, 64] = "auto"
    """The encoding of qualities. `auto` detects it from the first reads of each file."""
    chunk_reads: int = Field(2048, ge=1, le=100_000)
    """The number of reads that a thread processes at a time. It never changes a result."""

    @model_validator(mode="after")
    def _check_length_order(self) -> Self:
        if self.min_length > self.max_length:
            raise ValueError("min_length is above max_length, so no read could be kept")
        return self


class DenoiseSettings(Settings):
    """Inference of ASVs from the reads. Only `obiclean` reads the keys after `algorithm`."""

    algorithm: Literal["model", "obiclean"] = "model"
    """`model` fits an error model to each batch, and counts reads with errors for their ASV.
    `obiclean` discards rare sequences and errors as obigrep and obiclean do, and is the default
    where one of its keys is set."""
    min_count: int = Field(10, ge=1)
    """The minimum number of reads of a sequence in the whole run."""
    ratio: float = Field(0.01, ge=0, lt=1)
    """A sequence is an error in a PCR if it has at most this fraction of the reads of a sequence
    one edit away. 0 turns this off. It is below obiclean's usual 0.05, which also removes rare
    sister species; curation merges the remaining errors into their parents."""
    per_pcr: bool = True
    """Remove a sequence from each PCR in which it is an error. If false, it is removed only if it
    is an error in all of them, as by `obiclean -H`."""

    @model_validator(mode="before")
    @classmethod
    def _infer_algorithm(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        keys = {str(k).lower().replace("-", "_") for k, v in values.items() if v is not None}
        is_implied = "algorithm" not in keys and not keys.isdisjoint(OBICLEAN_SETTINGS)
        return values | {"algorithm": "obiclean"} if is_implied else values

    @model_validator(mode="after")
    def _reject_unused_settings(self) -> Self:
        for name in OBICLEAN_SETTINGS if self.algorithm == "model" else ():
            if getattr(self, name) != type(self).model_fields[name].default:
                raise ValueError(
                    f"{name} applies to `algorithm: obiclean` only. Remove one of them"
                )
        return self
