"""The paths of a curated run's tables. The Snakefile imports this, so it imports nothing heavy."""

from dataclasses import dataclass
from pathlib import Path

from fyke.samplesheet.design import Primers


@dataclass(frozen=True)
class RunFiles:
    """The files and properties of one marker that do not depend on the method."""

    pcrs: Path
    fates: Path
    variants: Path
    occurrences: Path  # denoised, before curation
    libraries: Path
    provenance: Path  # JSON with the keys `fyke`, `versions`, `settings` and `inputs`
    rejected: Path | None = None  # the unusable records of the reference
    checklist: Path | None = None
    kept: Path | None = None  # the curated occurrences, in a run without a method
    removed: Path | None = None  # the removed occurrences, in a run without a method
    reference: Path | None = None  # the prepared reference
    expected: Path | None = None  # the expected contents of the positive controls
    error_rates: Path | None = None  # observed, and fitted by the denoiser's error model
    notes: Path | None = None  # on the layout of the libraries' reads
    primers: tuple[Primers, ...] = ()  # empty if the reads were already trimmed
    paired: bool = True  # whether any library has paired-end reads
    marker: str = ""  # empty in a run of one marker


@dataclass(frozen=True)
class MethodFiles:
    """The files of one method. Imported results have no `fates` and no `removed`."""

    name: str
    assignments: Path
    detections: Path
    kept: Path  # the curated occurrences
    variants: Path
    fates: Path | None = None
    removed: Path | None = None
    calls: Path | None = None  # the assignments per sample, if they depend on the sample
    model: Path | None = None
    reasons: Path | None = None  # the explanations of a model with prototypes
    raw_reads: bool = False  # whether the sequences are windows of unmerged reads
