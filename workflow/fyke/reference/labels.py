"""Parsers of the taxonomic label in a FASTA header or a lineage string, for each dialect."""

import json
import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any, NamedTuple

from fyke.core.ranks import MAIN_RANKS
from fyke.reference.dialects import (
    BOLD_PACKAGE_HEADER,
    SILVA_HEADER,
    rank_bold_lineage,
    rank_silva_lineage,
)
from fyke.reference.names import (
    ACCESSION,
    BINOMIAL,
    FAMILY,
    MAX_LINEAGE_DEPTH,
    RANKS,
    UNIDENTIFIED_MEMBER,
    build_ranked_lineage,
    infer_ranks_by_spelling,
    make_taxon_step,
    normalise_name,
    normalise_rank,
)
from fyke.reference.taxonomy import Lineage, Taxon

RANK_PREFIXES = dict(zip("dkpcofgs", MAIN_RANKS, strict=True))

# 9606, taxon:9606 [Homo sapiens]@species, and 9606.0 or 1e+05 as pandas and R write numbers
TAXID = re.compile(r"(?:\w{1,20}:)?(-?\d{1,15}(?:\.\d{1,15})?(?:[eE]\+?\d{1,2})?)(?: |$)")
PATH_STEP = re.compile(r"[^[]*\[(.*)\]@(.*)")  # OBITools 4: taxon:9605 [Homo]@genus
ATTRIBUTE = re.compile(r"(?<![^\s;])(\w+)=([^;]*)")  # OBITools 1: key=value;
SINTAX = re.compile(r"(?:^|; ?|\s)tax=([^;]*)")
LEADING_ID = re.compile(r"[^;\d]*\d[^;]*;(?=[^;\d]+(?:;|$))")  # not MIDORI2's root_1;Eukaryota_2
BOLD = re.compile(r"(\w+-\d\d(?:\.[\w-]+)?)\|([A-Z][^|]*)\|[^|]+(?:\|[^|]*)?")  # id|name|marker
PREFIXED_NAME = re.compile(r"([a-z])(?:__|:)(.*)")  # g__Homo or g:Homo
MIDORI_NAME = re.compile(r"(.*)_\d+")  # Homo_9605
MIDORI_RANKED_NAME = re.compile(r"([a-z ]+)_(.+)")  # genus_Homo
# Hominidae_Homo_sapiens
UNDERSCORED = re.compile(r"(?:([A-Z][a-z]+)_)?([A-Z][a-z]+_(?:\([A-Z][a-z]+\)_)?[a-z].*)")
NUMBERED_RECORD = re.compile(r"^([A-Z][a-z]+_(?!aff_|spp_)[a-z]{3,})_(?!x_|or_)\D*\d.*")  # _hap2
GENBANK_DEFINITION = re.compile(
    r"(?:UNVERIFIED\w*: )?([A-Z][a-z]+[ _](?:\([A-Z][a-z]+\) )?(?:(?:cf|aff|nr)\.? )?"
    r"[a-z][\w.-]+(?: x \S+ \S+)?)"
)
NON_EPITHET = re.compile(r" (mitochondri\w+|complete|partial|ribosomal|genes?|clone|sequence)$")


class Label(NamedTuple):
    """What a record itself states about its taxon. Any field may be empty."""

    taxid: str = ""
    lineage: Lineage = ()
    unranked_names: tuple[str, ...] = ()  # ranked later, from the file's other lineages
    doubtful_genus: str = ""  # the name in a final `Name sp.`, if the record does not show its rank


def make_label(taxa: Iterable[Taxon], taxid: str = "") -> Label:
    """Build a label from ranks and raw names."""
    stated = list(taxa)
    lineage = build_ranked_lineage(stated)
    name = _find_unidentified_parent(lineage)
    if name and any(rank in ("family", "genus") and normalise_name(n) for rank, n in stated):
        name = ""
    return Label(taxid, lineage, doubtful_genus=name)


def _find_unidentified_parent(lineage: Lineage) -> str:
    """Return the name in a final `Name sp.`, unless `lineage` has a name spelled as a family."""
    match = UNIDENTIFIED_MEMBER.match(lineage[-1][1]) if lineage else None
    return match[1] if match and not any(FAMILY.fullmatch(name) for _, name in lineage) else ""


def parse_header(header: str) -> tuple[str, Label]:
    """Return the id ("" if the header is only a lineage) and label of a header without `>`."""
    record_id, description = [*header.split(maxsplit=1), "", ""][:2]
    if description.startswith("{"):
        return record_id, _parse_obitools4(description)
    if silva := SILVA_HEADER.fullmatch(header):
        return silva[1], _parse_dialect(rank_silva_lineage, silva[2])
    if "," in header and (package := BOLD_PACKAGE_HEADER.fullmatch(header)):
        return package[1], _parse_dialect(rank_bold_lineage, package[2])
    if ";" in record_id and all(map(ACCESSION.fullmatch, record_id.rstrip(";").split(";"))):
        return record_id.rstrip(";"), parse_header(f"id {description}")[1]  # MitoFish
    if sintax := SINTAX.search(header):
        return header[: sintax.start()], parse_lineage(sintax[1], ",")
    if "=" in description:
        label = _parse_attributes(dict(ATTRIBUTE.findall(description)))
        if label != Label():
            return record_id, label
    if ";" in record_id and "=" not in record_id:  # DADA2, MIDORI2, UNITE
        record_id, _, lineage = header.replace("###", "|").rpartition("|")
        if leading_id := LEADING_ID.match(lineage):
            record_id, lineage = header.partition(";")[0], lineage[leading_id.end() :]
        return record_id, parse_lineage(lineage)
    if bold := BOLD.fullmatch(header):
        # A name of one word may be of any rank, so it gives no lineage.
        return bold[1], make_label([("species", bold[2])] if " " in bold[2] else [])
    if _is_lineage(description):
        return record_id, parse_lineage(description)
    prefix, last_field = "", record_id
    if UNDERSCORED.search(record_id[:500]):
        prefix, _, last_field = record_id.rpartition("|")
    if underscored := UNDERSCORED.fullmatch(last_field):
        group, species = underscored.groups("")
        family = group if FAMILY.fullmatch(group) else ""
        species = NUMBERED_RECORD.sub(r"\1", species)
        return prefix or last_field, make_label([("family", family), ("species", species)])
    record_id = f"{prefix}|{last_field}" if prefix else last_field
    definition = GENBANK_DEFINITION.match(description)
    if definition and not NON_EPITHET.search(definition[1]):
        return record_id, make_label([("species", definition[1])])
    return record_id, Label()


@lru_cache(maxsize=1 << 16)
def _parse_dialect(rank_lineage: Callable[[str], list[Taxon]], text: str) -> Label:
    return make_label(rank_lineage(text)) if text.count(";") < MAX_LINEAGE_DEPTH else Label()


@lru_cache(maxsize=1 << 16)
def parse_lineage(text: str, separator: str = ";") -> Label:
    """Parse a list of plain names, or of names marked up as in QIIME 2, SINTAX or MIDORI2."""
    parts = [part.strip() for part in text.strip().removesuffix(separator).split(separator)]
    if len(parts) > MAX_LINEAGE_DEPTH:
        return Label()
    midori_names = [MIDORI_NAME.fullmatch(part) for part in parts]
    is_midori = len(parts) > 5 and all(midori_names)
    if is_midori:
        parts = [match[1] for match in midori_names if match and match[1] != "root"]
    if prefixed := [match for part in parts if (match := PREFIXED_NAME.fullmatch(part))]:
        # MIDORI2 fills a missing rank with the name below it, as in o__order_Vannellidae.
        taxa = [(RANK_PREFIXES.get(match[1], ""), match[2]) for match in prefixed]
        return make_label((rank, name) for rank, name in taxa if not name.startswith(f"{rank}_"))
    ranked = [
        match for part in parts if is_midori and (match := MIDORI_RANKED_NAME.fullmatch(part))
    ]
    if parts and len(ranked) == len(parts):
        return make_label((normalise_rank(match[1]), match[2]) for match in ranked)
    names = tuple(
        "" if is_midori and part.partition("_")[0] in RANKS else normalise_name(part)
        for part in parts
        if not ACCESSION.fullmatch(part)
    )
    if ranks := infer_ranks_by_spelling(names):
        lineage = build_ranked_lineage(zip(ranks, names, strict=True))
        return Label(lineage=lineage, doubtful_genus=_find_unidentified_parent(lineage))
    return Label(unranked_names=names if any(names) else ())


def parse_taxid(value: object) -> str:
    """Return the taxid in `value` as decimal digits, or "" if there is none."""
    match = TAXID.match(str(value).strip())
    return str(round(float(match[1]))) if match else ""


def _is_lineage(text: str) -> bool:
    """Tell a lineage from a GenBank definition or attributes, which also contain semicolons."""
    first, semicolon, _ = text.partition(";")
    is_other = len(first.split()) > 3 or BINOMIAL.match(first) or re.search("=|: ", first)
    return bool((semicolon and not is_other) or PREFIXED_NAME.match(text))


def _parse_obitools4(text: str) -> Label:
    try:
        attributes, _ = json.JSONDecoder().raw_decode(text)
    except ValueError, RecursionError:
        return Label()
    path = attributes.get("taxonomic_path")
    steps = path.split("|") if isinstance(path, str) else path
    if isinstance(steps, list) and len(steps) <= MAX_LINEAGE_DEPTH:
        lineage = tuple(filter(None, map(_parse_path_step, map(str, steps))))
        if lineage:
            return Label(parse_taxid(attributes.get("taxid")), lineage)
    return _parse_attributes(attributes)


@lru_cache(maxsize=1 << 16)
def _parse_path_step(text: str) -> Taxon | None:
    """Parse `taxon:9605 [Homo]@genus`, or `9605@Homo@genus` of earlier OBITools 4 versions."""
    match = PATH_STEP.fullmatch(text[:1000])
    name, _, rank = (f"{match[1]}@{match[2]}" if match else text.partition("@")[2]).rpartition("@")
    return make_taxon_step(rank, " ".join(name.split())) if normalise_name(name) else None


def _parse_attributes(attributes: dict[str, Any]) -> Label:
    names = {rank: attributes.get(f"{rank}_name") for rank in RANKS}
    if not names["species"]:
        step = PATH_STEP.fullmatch(str(attributes.get("taxid"))[:1000])
        name = step[1] if step else attributes.get("scientific_name")
        rank = step[2] if step else attributes.get("rank", "species")
        if rank in RANKS:
            names["species" if rank == "subspecies" else rank] = name
    taxa = ((rank, str(name)) for rank, name in names.items() if name)
    return make_label(taxa, parse_taxid(attributes.get("taxid")))
