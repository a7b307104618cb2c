"""The ranks of the lineages in the FASTA headers of SILVA and of BOLD's data packages."""

import re
from collections.abc import Sequence

from fyke.core.ranks import MAIN_RANKS
from fyke.reference.names import (
    PLACEHOLDER,
    SUFFIXES_BELOW_FAMILY,
    get_rank_by_suffix,
    infer_ranks_of_known_names,
    normalise_name,
)
from fyke.reference.taxonomy import NO_RANK, Taxon

# accession.start.stop, then SILVA's own taxa and the submitter's name for the organism
SILVA_HEADER = re.compile(r"([A-Z]+\d+\.\d+\.\d+)\s+((?:Archaea|Bacteria|Eukaryota);.+)")
SILVA_SPECIES = re.compile(r"((?:Candidatus )?[A-Z][a-z]+) (?:\(\w+\) )?((?:\w+\. )?[a-z-]{3,})\b")
PROKARYOTE_KINGDOM_SUFFIX = "ati"

# process id|marker|country|taxa
BOLD_PACKAGE_HEADER = re.compile(r"(\w+-\d\d)\|[^|]+\|[^|]*\|((?:[^|,]*,){8}[^|]*)")
BOLD_RANKS = (*MAIN_RANKS[1:6], "subfamily", "tribe", "genus", "species", "subspecies")


def rank_silva_lineage(text: str) -> list[Taxon]:
    """Return the taxa of a SILVA lineage, with the organism's species only if it fits them.

    SILVA classifies the sequence, whereas the organism may be the host of an organelle, a symbiont
    or a contaminant.
    """
    *names, organism = (normalise_name(name) for name in text.split(";"))
    ranks = _rank_silva_names(names)
    species = SILVA_SPECIES.match(organism)
    if not species or PLACEHOLDER.search(organism):
        return list(zip(ranks, names, strict=True))
    # A genus may be a compound, such as `Escherichia-Shigella` or `Clostridium sensu stricto 1`.
    is_in_genus = bool(re.search(rf"\b{species[1]}\b", names[-1]))
    if is_in_genus and ranks[-1] == NO_RANK:
        ranks[-1] = "genus"
    # The lineages of animals end above the genus.
    ends_above_genus = names[0] == "Eukaryota" and ("Metazoa" in names or ranks[-1] in MAIN_RANKS)
    taxa = list(zip(ranks, names, strict=True))
    if (is_in_genus and ranks[-1] == "genus") or ends_above_genus:
        taxa.append(("species", f"{species[1]} {species[2]}"))
    return taxa


def _rank_silva_names(names: Sequence[str]) -> list[str]:
    """Prokaryotes have one name for each main rank. Eukaryotes have any number of clades."""
    has_kingdom = "".join(names[1:2]).endswith(PROKARYOTE_KINGDOM_SUFFIX)
    ranks = [rank for rank in MAIN_RANKS[:-1] if has_kingdom or rank != "kingdom"]
    if names[0] == "Eukaryota" or len(names) > len(ranks):
        return infer_ranks_of_known_names(names)
    return ranks[: len(names)]


def rank_bold_lineage(text: str) -> list[Taxon]:
    """Return the taxa of a BOLD lineage, in which a missing name is `None`."""
    names = text.split(",", len(BOLD_RANKS) - 1)
    if len(names) == len(BOLD_RANKS):
        return list(zip(BOLD_RANKS, names, strict=True))
    # A lineage of nine names omits one rank below family, and does not say which.
    taxa = list(zip(BOLD_RANKS[:5], names, strict=False))
    for name in filter(normalise_name, names[5:]):
        if " " in name:
            taxa.append(("subspecies" if taxa[-1][0] == "species" else "species", name))
        else:
            rank = get_rank_by_suffix(name, SUFFIXES_BELOW_FAMILY)
            taxa.append(("genus" if rank == NO_RANK else rank, name))
    return taxa
