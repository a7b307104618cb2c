"""The settings of `ecotag`."""

from typing import Any

from fyke.classifiers.settings import MethodSettings
from fyke.core.settings import Fraction


class EcotagSettings(MethodSettings):
    species_identity: Fraction = 0.98
    """The identity to the nearest reference that a species needs."""
    genus_identity: Fraction = 0.95
    """The identity to the nearest reference that a genus needs."""
    family_identity: Fraction = 0.85
    """The identity to the nearest reference that a family, subfamily or tribe needs."""
    any_identity: Fraction = 0.8
    """Below this identity to the nearest reference, a sequence is `unknown`."""
    both_strands: bool = True
    """Try the reverse complement of a sequence that has no reference within 80% identity."""
    exhaustive: bool = False
    """Never use a shortlist. By default one is used below 70% identity or above 20,000 barcodes."""


# With these settings, `taxon` is the answer of OBITools' ecotag.
OBITOOLS_SETTINGS: dict[str, Any] = {
    "species_identity": 0,
    "genus_identity": 0,
    "family_identity": 0,
    "any_identity": 0,
    "every_rank": True,
    "both_strands": False,
    "exhaustive": True,
}
