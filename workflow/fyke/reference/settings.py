"""The settings of reference preparation."""

from pydantic import Field

from fyke.core.settings import Fraction, Settings


class ReferenceSettings(Settings):
    cut: bool = True
    """Trim records to the amplicon of the run's primers. If false, they are used unchanged."""
    primer_errors: int = Field(4, ge=0, le=10)
    """The maximum number of substitutions and indels in a record's primer site."""
    coverage: Fraction = 0.9
    """The fraction of the amplicon that a record without both primer sites must cover."""
    ambiguous: Fraction = 0.4
    """The maximum fraction of a barcode's bases that are other than A, C, G and T."""
    merge_qualified_names: bool = True
    """Count a name such as `Rana cf. arvalis` as the plain species, if they share barcodes."""
