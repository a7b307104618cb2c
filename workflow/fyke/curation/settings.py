"""Settings of curation."""

from typing import Literal

from pydantic import Field

from fyke.core.settings import Fraction, Settings, UserPath


class CurationSettings(Settings):
    """The filters that follow taxonomic assignment. A change reruns curation and later stages."""

    enabled: bool = True
    """If false, no sequence is removed, merged into another or clustered."""
    min_reads: int = Field(5, ge=0)
    """The minimum number of reads of a sequence in a sample, summed over the sample's PCRs."""
    min_pcrs: int = Field(2, ge=1)
    """The minimum number of a sample's PCR replicates that contain a sequence. It applies only
    where the other replicates were sequenced deeply enough to detect that sequence."""
    tag_jump_rate: Fraction | Literal["auto"] = "auto"
    """The fraction of reads that are assigned to a wrong PCR. `auto` estimates it per library."""
    motu_identity: float = Field(0.97, ge=0.8, le=1)
    """The minimum identity at which a sequence without a species name joins a MOTU."""
    coding: bool | None = None
    """Whether the marker codes for a protein, in which case motus.tsv flags stop codons. If not
    set, it is inferred from the sequences."""
    expected: UserPath | None = None
    """A table of `sample` and `taxon` or `sequence` that gives the contents of the positive
    controls. The report compares the controls with it; it never affects filtering."""
