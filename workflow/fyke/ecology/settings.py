"""Settings of the comparison between methods."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, NonNegativeInt

from fyke.core.settings import Settings, UserPath

# The comparison's tables use these as columns or values, beside the names of methods.
RESERVED_NAMES = ("checklist", "id", "reads", "kind", "sequence")


def _validate_import_name(name: str) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,19}", name):
        raise ValueError(f"the name {name!r} must be up to 20 lower-case letters, digits, - and _")
    if name in RESERVED_NAMES:
        raise ValueError(f"the name {name!r} is reserved. Choose another")
    return name


ImportName = Annotated[str, AfterValidator(_validate_import_name)]


class ComparisonSettings(Settings):
    obitools: dict[ImportName, UserPath] = Field(default_factory=dict)
    """Results of OBITools to compare as further methods, each under a name of your choice: the
    FASTA file that `ecotag` or `obitag` wrote, or an `obitab` table."""
    min_reads: tuple[NonNegativeInt, ...] = Field((0, 5, 10, 25, 50, 75, 100), min_length=1)
    """The minimum number of reads in one PCR for a species to count as present. Agreement is
    measured at each of these thresholds."""
    abundance: Literal["shares", "reads"] = "shares"
    """The input of Bray-Curtis: relative abundances (`shares`), which do not depend on sequencing
    depth, or read counts (`reads`)."""
