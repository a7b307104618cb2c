"""Normalisation of taxon names, and inference of their ranks."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from fyke.core.ranks import MAIN_RANKS
from fyke.reference.taxonomy import NO_RANK, Lineage, Taxon

MAX_LINEAGE_DEPTH = 200
RANKS = (
    *("domain", "kingdom", "phylum", "subphylum", "class", "subclass", "superorder", "order"),
    *("suborder", "infraorder", "superfamily", "family", "subfamily", "tribe", "genus"),
    *("species", "subspecies"),
)
RANK_ALIASES = {"superkingdom": "domain", "division": "phylum", "norank": NO_RANK, "": NO_RANK}
TOP_RANKS = {
    **dict.fromkeys(("Eukaryota", "Bacteria", "Archaea"), "domain"),
    **dict.fromkeys(("Animalia", "Metazoa", "Plantae", "Viridiplantae", "Fungi"), "kingdom"),
}
# NCBI's full lineages have no ranks, and are too deep to be ranked by position.
KNOWN_RANKS = {
    **dict.fromkeys(("Chordata", "Arthropoda", "Mollusca", "Annelida", "Cnidaria"), "phylum"),
    **dict.fromkeys(("Echinodermata", "Porifera", "Nematoda", "Streptophyta"), "phylum"),
    **dict.fromkeys(("Actinopterygii", "Chondrichthyes", "Amphibia", "Aves", "Mammalia"), "class"),
    **dict.fromkeys(("Insecta", "Arachnida", "Malacostraca", "Bivalvia", "Gastropoda"), "class"),
}
MISSING = {"", "-", "?", "###", "na", "n/a", "nan", "none", "null", "root", "unknown", "unassigned"}

FAMILY = re.compile(r"[A-Z][a-z]+(idae|aceae)")
SUFFIXES_BELOW_FAMILY = {"inae": "subfamily", "oideae": "subfamily", "ini": "tribe", "eae": "tribe"}
SUFFIXES_ABOVE_FAMILY = {"formes": "order", "ales": "order", "oidei": "suborder"}
NON_GENUS_SUFFIXES = (*SUFFIXES_BELOW_FAMILY, *SUFFIXES_ABOVE_FAMILY, "idae", "ptera", "oidea")
BINOMIAL = re.compile(r"(Candidatus )?[A-Z][\w-]+ (\(\w+\) )?[a-z]")
SUBGENUS = re.compile(r"^([A-Z][a-z]+) \([A-Z][a-z]+\)(?= [a-z]|$)")
QUALIFIER = re.compile(r"(?<= )(cf|aff|nr)(?:\. ?| )(?=[a-z])")
# INSDC's nucleotide and WGS accessions, and RefSeq's, whose underscore may have become a space
ACCESSION = re.compile(r"(?:[A-Z]\d{5}|[A-Z]{2}[_ ]?\d{6,9}|(?:NZ[_ ])?[A-Z]{4,6}\d{8,})(?:\.\d+)?")
TRINOMIAL = re.compile(r"([A-Z][a-z]+ [a-z-]{3,}) (subsp\. |ssp\. |var\. )?[a-z-]{3,}")
# Annotations that would split one species into two. Others, such as `type A`, are meant to.
ANNOTATED_SPECIES = re.compile(
    r"""([A-Z][a-z]+\ (?!aff\ )[a-z-]{3,}(?:\ [a-z-]{3,})?)\ ?[(\ ]
    (?: L\. | \D{1,200}\ (?:1[789]|20)\d\d  # an authority
      | [A-Z]{1,2}\ ?\d{5,}(?:\.\d)?  # an accession
    )\)?""",
    re.VERBOSE,
)
# A binomial with the code of a specimen or a strain: `QX-2021`, `ATCC 6633` or `voucher 12`.
CODED_SPECIES = re.compile(
    r"""([A-Z][a-z]+\ (?:(?:cf|aff|nr)\.\ )?[a-z-]{3,})[ ]
    (?: (?:voucher|isolate|specimen|strain|str\.|haplotype|clone)\ | [A-Z]{2}[A-Z:\ -]*\d ).*""",
    re.VERBOSE,
)
ARTIFICIAL = re.compile(r"(?i)synthetic construct|artificial sequence|(cloning|expression) vector")
ENVIRONMENTAL = re.compile(r"(?i)\b(uncultured|unidentified|environmental|metagenome)\b")
# `aff.`, `cf.` and `sp2` identify one species, described or not, so they are not placeholders.
PLACEHOLDER = re.compile(
    ENVIRONMENTAL.pattern
    + r"|\b(spp?|indet|unclassified|unknown|incertae|hybrid|complex|bacterium)\b|[ -]or[ -]"
    + r"| gen\.?$| x | \N{MULTIPLICATION SIGN}"
)
# In `Name sp.` and `Name environmental sample`, the name may be of any rank.
UNIDENTIFIED_MEMBER = re.compile(
    r"([A-Z][\w-]+) (?:spp?|gen|indet|unclassified|environmental|metagenome|bacterium)\b"
)


@lru_cache(maxsize=1 << 16)
def normalise_name(name: str) -> str:
    """Replace underscores and runs of whitespace by one space. A missing value becomes ""."""
    name = " ".join(name.replace("_", " ").split())
    return "" if name.casefold() in MISSING else name


def normalise_rank(rank: str) -> str:
    rank = rank.strip().casefold()
    return RANK_ALIASES.get(rank, rank)


@lru_cache(maxsize=1 << 16)
def make_taxon_step(rank: str, name: str) -> Taxon:
    """Return one element of a lineage. A placeholder gets `NO_RANK`, so it is never reported."""
    if PLACEHOLDER.search(name):
        return NO_RANK, name
    rank = normalise_rank(rank)
    return TOP_RANKS.get(name, rank) if rank in ("domain", "kingdom") else rank, name


def build_ranked_lineage(taxa: Iterable[Taxon]) -> Lineage:
    """Build a lineage from ranks and raw names, adding the taxa that a species name implies."""
    lineage: list[Taxon] = []
    for rank, raw_name in taxa:
        name = normalise_name(raw_name)
        if rank in ("genus", "species"):
            name = "" if ACCESSION.fullmatch(name) else SUBGENUS.sub(r"\1", name)
        if name and rank == "species":
            lineage += _expand_species_name(name, lineage)
        elif name and (rank, name) not in lineage[-1:]:
            lineage.append(make_taxon_step(rank, name))
    return tuple(dict.fromkeys(lineage))


def _expand_species_name(name: str, ancestors: list[Taxon]) -> list[Taxon]:
    """Return the species, with its genus or family if `ancestors` lack it, and its subspecies."""
    genus, first_word = dict(ancestors).get("genus"), name.split()[0]
    name, taxa = QUALIFIER.sub(r"\1. ", name), []
    if any(name == other for _, other in ancestors):  # some exports fill down the last name
        return []
    if genus and name[0].islower() and not ENVIRONMENTAL.search(name) and genus not in name:
        name = f"{genus} {name}"
    elif not genus and BINOMIAL.match(name) and not name.startswith("Candidatus"):
        if FAMILY.fullmatch(first_word) and "family" not in dict(ancestors):
            taxa.append(("family", first_word))
        elif first_word in KNOWN_RANKS or first_word in TOP_RANKS:
            return [(NO_RANK, name)]
        elif not PLACEHOLDER.search(name) or _is_genus_name(first_word, ancestors):
            taxa.append(("genus", first_word))
    annotated = ANNOTATED_SPECIES.fullmatch(name) or CODED_SPECIES.fullmatch(name)
    if annotated and not PLACEHOLDER.search(name):
        name = annotated[1]
    if (trinomial := TRINOMIAL.fullmatch(name)) and not PLACEHOLDER.search(name):
        return [*taxa, ("species", trinomial[1]), ("subspecies", name)]
    return [*taxa, make_taxon_step("species", name)]


def _is_genus_name(name: str, ancestors: list[Taxon]) -> bool:
    """Return whether the `name` in `Name sp.` is a genus, judged by its spelling."""
    is_higher_taxon = name.endswith(NON_GENUS_SUFFIXES) or any(name == n for _, n in ancestors)
    return not is_higher_taxon and not PLACEHOLDER.search(name)


def infer_ranks_by_spelling(names: Sequence[str]) -> list[str] | None:
    """Infer the ranks of a lineage from the positions of its species and family names.

    Parameters
    ----------
    names
        Normalised names, from the highest taxon down; "" for a missing one.

    Returns
    -------
    list[str] or None
        One rank for each name, or None if no name is spelled like a species or a family.
    """
    tail_start = len(names)
    while tail_start and (_is_species_name(names[tail_start - 1]) or not names[tail_start - 1]):
        tail_start -= 1
    species_index = next((i for i in range(tail_start, len(names)) if names[i]), None)
    end = len(names) if species_index is None else species_index
    family_index = next((i for i in reversed(range(end)) if FAMILY.fullmatch(names[i])), None)
    if family_index is None and species_index is None:
        return None
    tail_ranks = ["species", *["subspecies"] * len(names)][: len(names) - end]
    if family_index is None:
        if end and _is_other_than_genus(names[end - 1], names[end]):
            return [*infer_ranks_of_known_names(names[:end]), *tail_ranks]
        return [*_infer_ranks_above(names[:end], "species"), *tail_ranks]
    middle_names = names[family_index + 1 : end]
    middle_ranks = [get_rank_by_suffix(name, SUFFIXES_BELOW_FAMILY) for name in middle_names]
    unranked = [index for index, rank in enumerate(middle_ranks) if rank == NO_RANK]
    if species_index is None:
        for index, rank in zip(unranked, ("genus", "species"), strict=False):
            middle_ranks[index] = rank
    elif (genus := names[species_index].split()[0]) in middle_names:
        middle_ranks[middle_names.index(genus)] = "genus"
    elif unranked:
        middle_ranks[unranked[-1]] = "genus"
    higher_ranks = _infer_ranks_above(names[:family_index], "family")
    return [*higher_ranks, "family", *middle_ranks, *tail_ranks]


def infer_ranks_of_known_names(names: Sequence[str]) -> list[str]:
    """Rank only well-known names and those with a rank's suffix, and give no rank twice."""
    ranks: list[str] = []
    for name in names:
        rank = TOP_RANKS.get(name) or KNOWN_RANKS.get(name)
        rank = rank or get_rank_by_suffix(name, SUFFIXES_ABOVE_FAMILY)
        rank = "family" if FAMILY.fullmatch(name) else rank
        ranks.append(NO_RANK if rank in ranks else rank)
    return ranks


def _is_other_than_genus(name: str, species: str) -> bool:
    """Return whether the `name` that precedes `species` in a lineage cannot be its genus."""
    is_binomial = BINOMIAL.match(species) and not PLACEHOLDER.match(species)
    is_mismatch = name and is_binomial and not {*name.split()} & {*species.split()}
    return bool(is_mismatch) or name in KNOWN_RANKS or name in TOP_RANKS


def infer_ranks_by_position(names: Sequence[str]) -> list[str]:
    """Count ranks down from a known domain or kingdom, or else up from a final species."""
    if names[0] not in TOP_RANKS:
        return [*_infer_ranks_above(names[:-1], "species"), "species"]
    top_ranks = [TOP_RANKS[name] for name in names[:2] if name in TOP_RANKS]
    fits_main_ranks = len(names) - len(top_ranks) <= len(MAIN_RANKS[2:])
    lower_ranks = MAIN_RANKS[2:] if fits_main_ranks else [NO_RANK] * len(names)
    return [*top_ranks, *lower_ranks][: len(names)]


def _is_species_name(name: str) -> bool:
    return bool(BINOMIAL.match(name)) or (name[:1].islower() and not PLACEHOLDER.search(name))


def _infer_ranks_above(names: Sequence[str], rank: str) -> list[str]:
    """Rank `names` by position if they fit the main ranks above `rank`, otherwise by spelling."""
    ranks = [TOP_RANKS.get(n) or get_rank_by_suffix(n, SUFFIXES_ABOVE_FAMILY) for n in names]
    unused = list(MAIN_RANKS[: MAIN_RANKS.index(rank)])
    if len(names) > len(unused):
        ranks = [KNOWN_RANKS.get(name, default) for name, default in zip(names, ranks, strict=True)]
        return [*ranks[:-1], "genus"] if rank == "species" else ranks
    for index in reversed(range(len(names))):
        if ranks[index] in unused and unused[-1] != "genus":
            del unused[unused.index(ranks[index]) :]
        elif unused and (ranks[index] == NO_RANK or unused[-1] == "genus"):
            ranks[index] = unused.pop()
        if not unused:
            break
    return ranks


def get_rank_by_suffix(name: str, suffixes: dict[str, str]) -> str:
    return next((rank for suffix, rank in suffixes.items() if name.endswith(suffix)), NO_RANK)
